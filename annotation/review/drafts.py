"""Conversion between `Draft` and `DialogueContent`."""

import uuid

from django.db.models import F

from annotation.models import Draft
from annotation.review.analysis import DialogueContent
from corpus.dialogues.citation_labels import remove_citations, set_citations
from corpus.models import CitationSource, Dialogue
from duologue.accounts.models import Project, User


def get_draft(dialogue: Dialogue) -> Draft:
    """Returns the stored draft, or an unsaved copy of the current revision."""
    stored_draft = Draft.objects.filter(revision__dialogue=dialogue, revision__number=dialogue.revision_number).first()
    return stored_draft or create_initial_draft(dialogue)


def count_confirmed_drafts(project: Project, user: User) -> int:
    """The returned dialogues that `user` has confirmed, and that wait for the other author."""
    return Draft.objects.filter(
        revision__dialogue__project=project,
        revision__dialogue__state=Dialogue.State.RETURNED,
        revision__number=F("revision__dialogue__revision_number"),
        revision__dialogue__authorships__user=user,
        revision__dialogue__authorships__speaker=F("confirmed_by"),
        confirmed_by__gt="",
    ).count()


def create_initial_draft(dialogue: Dialogue) -> Draft:
    revision = dialogue.revision
    content = DialogueContent(revision.scenario, revision.records, revision.mention_claim)
    return _populate_draft(Draft(revision=revision), content)


def save_draft(dialogue: Dialogue, content: DialogueContent) -> DialogueContent:
    """Saves a reopened room's `content` as the draft, and returns it with the draft's keys.

    A room changes only the end of a transcript, so keys are assigned by index: an utterance that is retracted and
    retyped keeps its key, and with it the reviewer's comment. It loses its citations, unless its text is the same.
    """
    draft = get_draft(dialogue)
    utterance_count = len(content.utterances)
    keys = [utterance["key"] for utterance in draft.utterances] + draft.retracted_keys
    keys += [uuid.uuid4().hex[:12] for _index in range(len(keys), utterance_count)]
    draft.retracted_keys = keys[utterance_count:]
    draft.version += 1
    draft.confirmed_by = ""
    records = [record | {"key": key} for record, key in zip(content.utterances, keys, strict=False)]
    texts_by_key = {record["key"]: record["text"] for record in records}
    remove_citations(dialogue, {row["key"] for row in draft.utterances if texts_by_key.get(row["key"]) != row["text"]})
    citations_by_key = {record["key"]: record.pop("citations") for record in records if "citations" in record}
    set_citations(dialogue, citations_by_key, CitationSource.AUTHOR)
    is_unchanged = records == draft.utterances and not draft._state.adding  # a long transcript is slow to write
    _populate_draft(draft, content._replace(utterances=records))
    draft.save(
        update_fields=["retracted_keys", "version", "confirmed_by", "scenario", "claim"] if is_unchanged else None
    )
    return get_draft_content(draft)


def _populate_draft(draft: Draft, content: DialogueContent) -> Draft:
    draft.scenario = content.scenario
    draft.utterances = [record.copy() for record in content.utterances]
    draft.claim = content.get_keyed_claim()
    return draft


def get_draft_content(draft: Draft) -> DialogueContent:
    """Returns a copy, which later changes to `draft` leave alone."""
    keys = [utterance["key"] for utterance in draft.utterances]
    claim = None
    if draft.claim and draft.claim["key"] in keys:
        claim = {"utterance": keys.index(draft.claim["key"]), "sentence": draft.claim["sentence"]}
    return DialogueContent(draft.scenario, [record.copy() for record in draft.utterances], claim)
