"""Converts stored revisions to records of the native format, with masks and pseudonyms."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import batched
from typing import Any, NamedTuple

import orjson
from django.db.models import Min

from corpus.dialogues import provenance
from corpus.dialogues.grounding import load_groundings
from corpus.dialogues.masking import get_flagged_text
from corpus.models import Article, Authorship, Dialogue, ExternalAuthorship, Flag, Revision
from corpus.models.dialogues import get_utterance_index
from corpus.releases.collection_fields import CollectionFieldLoader
from corpus.releases.contents import ReleaseEntry, get_public_id, load_masked_transcripts
from corpus.releases.judgements import JudgementLoader
from corpus.releases.licences import LicenceFilter
from corpus.releases.metadata import MetadataFilter
from corpus.releases.options import ReleaseOptions
from duologue.accounts.models import Project
from duologue.database import InArray
from duologue.text.turns import HUMAN

type Record = dict[str, Any]

BATCH_SIZE = 500


def _omit_empty(**fields: Any) -> Record:
    return {key: value for key, value in fields.items() if value}


class RecordBatch(NamedTuple):
    """Records without their texts. A record's `utterances` maps an index to the fields to add to that utterance."""

    entries: Sequence[ReleaseEntry]
    records: list[Record]


def complete_records(batch: RecordBatch) -> list[Record]:
    """Adds the masked texts and their citations. It has no state, so that other processes can share this work."""
    groundings = load_groundings([entry.revision_id for entry in batch.entries])
    for entry, record, texts in zip(*batch, load_masked_transcripts(batch.entries), strict=True):
        utterances = _build_utterances(texts["utterances"], groundings.get(entry.revision_id, []))
        for index, fields in record["utterances"].items():
            utterances[index] |= fields
        record |= {"scenario": texts["scenario"], "utterances": utterances}
    return batch.records


def _build_utterances(transcript: str, groundings: Sequence[Any]) -> list[Record]:
    utterances = orjson.loads(transcript)
    for utterance in utterances:
        utterance["written_by"] = HUMAN
    for utterance, grounding in zip(utterances, groundings, strict=False):
        utterance |= grounding
        if grounding["conflicts"]:  # a masked value must not be published here
            utterance["conflicts"] = [
                row for row in grounding["conflicts"] if row["utterance_value"] in utterance["text"]
            ]
    return utterances


class _MaskedTexts:
    """The texts that are masked in each revision, loaded on first use."""

    def __init__(self, revision_ids: list[int]) -> None:
        self._revision_ids = revision_ids

    @cached_property
    def by_revision(self) -> dict[int, list[str]]:
        texts = defaultdict(list)
        masks = Flag.objects.filter(
            InArray("revision", self._revision_ids), kind=Flag.Kind.PERSONAL_DATA, cleared_by=None
        )
        for flag in masks.select_related("revision"):
            texts[flag.revision_id].append(get_flagged_text(flag))
        return texts

    def get(self, revision_id: int) -> list[str]:
        return self.by_revision[revision_id]


class RecordLoader:
    def __init__(self, project: Project, options: ReleaseOptions) -> None:
        # Numbered by first appearance, so that a person has the same pseudonym in every release.
        users = (
            Authorship.objects.filter(project=project).values_list("user").annotate(first=Min("id")).order_by("first")
        )
        self._user_names = provenance.assign_pseudonyms("annotator", (user_id for user_id, _first in users))
        external_ids = project.external_authors.order_by("id").values_list("id", flat=True)
        self._external_names = provenance.assign_pseudonyms("author", external_ids)
        self._team_names = provenance.get_team_pseudonyms(project)
        self._metadata = MetadataFilter(options.metadata_keys)
        self._licences = LicenceFilter(project, options)
        self._judgements = JudgementLoader(project)
        self._collection_fields = CollectionFieldLoader()

    def iter_batches(self, entries: Sequence[ReleaseEntry]) -> Iterator[RecordBatch]:
        for batch in batched(entries, BATCH_SIZE):
            articles = self._load_articles(batch)
            provenance_fields = self._load_provenance([entry.dialogue_id for entry in batch])
            records = [
                {
                    "id": entry.name,
                    "article": articles[entry.article_id] | {"topic": entry.topic},
                    "scenario": "",
                    "utterances": defaultdict(dict),
                    **provenance_fields[entry.dialogue_id],
                }
                for entry in batch
            ]
            masks = _MaskedTexts([entry.revision_id for entry in batch])
            self._add_metadata({entry.revision_id: record for entry, record in zip(batch, records, strict=True)}, masks)
            self._collection_fields.add_fields(batch, records, masks.get)
            self._judgements.add_judgements(batch, records)
            yield RecordBatch(batch, records)

    def summarize(self) -> dict[str, Any]:
        """The manifest's fields on the records so far."""
        return {
            "article_licences": self._licences.summarize(),
            **self._metadata.summarize(),
            "agreement": self._judgements.summarize(),
            **self._collection_fields.summarize(),
        }

    def _load_articles(self, entries: Sequence[ReleaseEntry]) -> dict[int, Record]:
        columns = ("id", "source_id", "digest", "title", "text", "url", "external_id", "licence", "corpus", "metadata")
        rows = Article.objects.filter(InArray("id", list({entry.article_id for entry in entries})))
        articles = {}
        for row in rows.values_list(*columns, "document_id", named=True):
            public_id = get_public_id(row.source_id, row.digest)
            articles[row.id] = {
                "id": public_id,
                "title": row.title,
                "text": row.text if self._licences.includes_text(row.id, row.licence, row.corpus) else "",
                "url": row.url,
                **_omit_empty(source_id=row.external_id != public_id and row.external_id, licence=row.licence),
                **_omit_empty(document_id=row.document_id),
                **_omit_empty(metadata=row.metadata),  # until `_add_metadata` selects from it
            }
        return articles

    def _load_provenance(self, dialogue_ids: list[int]) -> dict[int, Record]:
        users = Authorship.objects.filter(InArray("dialogue", dialogue_ids)).exclude(speaker="")
        external = ExternalAuthorship.objects.filter(InArray("dialogue", dialogue_ids))
        authors = provenance.group_by_dialogue(
            (dialogue_id, speaker, names.get(author_id, ""))
            for names, rows in (
                (self._user_names, users.values_list("dialogue", "speaker", "user")),
                (self._external_names, external.values_list("dialogue", "speaker", "author")),
            )
            for dialogue_id, speaker, author_id in rows
        )
        bases = provenance.get_review_bases(dialogue_ids)
        dialogues = Dialogue.objects.filter(InArray("id", dialogue_ids))
        fields: dict[int, Record] = defaultdict(dict)  # an import may have been undone, which the caller detects
        for dialogue_id, origin, *team_ids in dialogues.values_list("id", "origin", "team", "partner_team"):
            teams = provenance.get_speaker_teams(origin, *team_ids)
            fields[dialogue_id] = _omit_empty(
                annotators=authors.get(dialogue_id),
                teams={speaker: self._team_names.get(team_id, "") for speaker, team_id in teams.items()},
                origin=origin,
                review_basis=bases[dialogue_id],
            )
        return fields

    def _add_metadata(self, records_by_revision: dict[int, Record], masks: _MaskedTexts) -> None:
        revisions = Revision.objects.filter(InArray("id", list(records_by_revision)), metadata__isnull=False)
        masked_texts = masks.by_revision if self._metadata.keys else defaultdict(list)
        for revision_id, record in records_by_revision.items():
            record["article"] |= self._metadata.select(
                record["article"].pop("metadata", None), masked_texts[revision_id]
            )
        rows: Iterable[tuple[int, Any, Any]] = revisions.values_list("id", "utterance_keys", "metadata")
        for revision_id, keys, metadata in rows:
            record = records_by_revision[revision_id]
            record |= self._metadata.select(metadata.get("dialogue"), masked_texts[revision_id])
            for key, values in metadata.get("utterances", {}).items():
                if not keys or key in keys:
                    index = get_utterance_index(keys, key)
                    record["utterances"][index] |= self._metadata.select(values, masked_texts[revision_id])
