"""DATASHEET.md: a release's contents and provenance. It has no date, so that it is reproducible byte for byte."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import batched
from typing import Any, cast

import orjson
from django.utils import translation

from corpus.models import Dialogue, Flag, Verdict, Waiver
from corpus.releases.contents import ReleaseEntry
from corpus.reports.dialogue_selection import datasheet_built
from corpus.reports.exports import escape_markdown, render_markdown
from corpus.reports.tables import build_report_tables
from duologue.accounts.models import Project
from duologue.database import InArray
from duologue.text.minhash import SAME_STORY_THRESHOLD

_CITATIONS_NOTE = (
    "An utterance's `citations` are spans of its article's text, in code points. A program found those whose "
    "`citation_source` is `automatic`, and every `support_score` and conflict; they have errors. The others "
    "were given by the `author`, by a `reviewer`, or by the imported corpus (`source`)."
)
_EXCLUSION_REASONS = {
    "joins_two_splits": "their article is the same story as articles in two splits",
    "story_in_another_split": "their article is the same story as one in another split",
    "duplicate_in_another_split": "the same dialogue is in another split",
    "unread_in_held_out_split": "their article is in dev or test, and no reviewer read them",
}


def build_datasheet(
    project: Project, entries: Sequence[ReleaseEntry], manifest: dict[str, Any], report: dict[str, Any]
) -> str:
    with translation.override("en"):
        tables = render_markdown(build_report_tables("This release", report))
    sections = {
        "Statistics": [tables],
        "Splits": _describe_splits(manifest),
        "Collection and review": _describe_collection(project, entries),
        "Protocol": [*_describe_protocols(manifest), *describe_writers(manifest)],
        "Citations": [_CITATIONS_NOTE],
        "Metadata, ratings and labels": _describe_annotations(manifest),
        "Sources and licence": describe_licences(manifest),
    }
    dialogue_ids = [entry.dialogue_id for entry in entries]
    for _receiver, extra_sections in datasheet_built.send(Project, project=project, dialogue_ids=dialogue_ids):
        sections |= cast(dict[str, list[str]], extra_sections)
    header = "# Datasheet\n\nDialogues grounded in articles. Check the files with `sha256sum -c SHA256SUMS`.\n"
    return header + "".join(
        f"\n## {title}\n\n" + "\n\n".join(paragraphs).strip() + "\n" for title, paragraphs in sections.items()
    )


def _describe_splits(manifest: dict[str, Any]) -> Iterator[str]:
    yield (
        f"A story is a group of articles with a Jaccard overlap of {SAME_STORY_THRESHOLD} or more. This release is of "
        f"lineage {manifest['lineage']}: an article has the same split in all releases of a lineage."
    )
    if manifest["is_subset"]:  # its name may be a team's
        yield "It holds a subset of the project's accepted dialogues."
    if manifest["require_reviewed"]:
        yield "A reviewer read every dialogue in dev and test."
    for group in manifest["splitting"]:
        if group["official"]:
            yield f"Articles split as in their own corpus: {group['articles']:,}."
        else:
            seed = "an unrecorded seed" if group["seed"] is None else f"seed {group['seed']}"
            share = f" and {group['held_out_percent']:g}% for each of dev and test" if group["held_out_percent"] else ""
            yield f"Articles split by story within each topic, with {seed}{share}: {group['articles']:,}."
    for reason, count in Counter(entry["reason"] for entry in manifest["left_out"]).items():
        yield f"Dialogues left out because {_EXCLUSION_REASONS[reason]}: {count}. `manifest.json` lists them."
    if overlaps := manifest["official_overlaps"]:
        yield f"The official splits are kept exactly. Their overlaps, listed in `manifest.json`: {len(overlaps)}."
    else:
        yield "No article, story or dialogue stands in two splits; this was checked on the written files."


def _describe_collection(project: Project, entries: Sequence[ReleaseEntry]) -> Iterator[str]:
    settings_counts: Counter[bytes] = Counter()
    basis_counts: Counter[str] = Counter()
    origin_counts: Counter[str] = Counter()
    imported_ids = set(project.dialogues.filter(origin=Dialogue.Origin.CORPUS).values_list("id", flat=True))
    for batch in batched((entry for entry in entries if entry.dialogue_id not in imported_ids), 5000):
        dialogues = Dialogue.objects.filter(id__in=[entry.dialogue_id for entry in batch])
        for origin, rule_settings in dialogues.values_list("origin", "rule_settings"):
            origin_counts[origin] += 1
            settings_counts[orjson.dumps(rule_settings, option=orjson.OPT_SORT_KEYS)] += 1
        verdicts = Verdict.objects.filter(
            revision__dialogue__in=dialogues, in_force=True, decision=Verdict.Decision.ACCEPT
        )
        rows = verdicts.exclude(basis=Verdict.Basis.EDIT).values_list("revision__dialogue", "basis", "agreed")
        basis_by_dialogue = {
            dialogue_id: "two" if basis == "settlement" or agreed is not None else basis
            for dialogue_id, basis, agreed in rows
        }
        basis_counts.update(basis_by_dialogue.values())
    if imported_count := len(entries) - settings_counts.total():
        yield f"Imported as a finished corpus, and not checked by the rules here: {imported_count:,}."
    if delivered_count := origin_counts[Dialogue.Origin.DELIVERY]:
        yield f"Written elsewhere and delivered by a supplier: {delivered_count:,}."
    for settings_json, count in sorted(settings_counts.items()):
        yield f"Held to these rule settings: {count:,}.\n\n    {settings_json.decode()}"
    if basis_counts:
        yield f"Read by one reviewer: {basis_counts['reading']:,}. Read by two: {basis_counts['two']:,}."
        yield f"Accepted unread, on their batch's sample: {basis_counts['batch']:,}."
        reviewed = project.dialogues.exclude(first_pass=None)
        reviewed_count = reviewed.count()
        first_pass_count = reviewed.filter(first_pass=True).count()
        accepted_count = reviewed.filter(state=Dialogue.State.ACCEPTED).count()
        yield f"Dialogues reviewed in the project: {reviewed_count:,}."
        yield (
            f"{first_pass_count / reviewed_count:.1%} were accepted at the first try "
            f"and {accepted_count / reviewed_count:.1%} in the end."
        )
        yield "Authors and teams appear as pseudonyms."
    revision_ids = [entry.revision_id for entry in entries]
    if edited_count := project.verdicts.filter(InArray("revision", revision_ids), basis=Verdict.Basis.EDIT).count():
        yield f"Dialogues whose text a reviewer edited: {edited_count:,}."
    waivers = Waiver.objects.filter(InArray("dialogue", [entry.dialogue_id for entry in entries]))
    for rule, count in sorted(Counter(waivers.values_list("rule", flat=True)).items()):
        yield f"Dialogues for which an admin waived the rule `{rule}`: {count:,}."
    masks = Flag.objects.filter(InArray("revision", revision_ids), cleared_by=None)
    yield f"Spans of personal data masked as `***`: {masks.filter(kind=Flag.Kind.PERSONAL_DATA).count():,}."


def _describe_protocols(manifest: dict[str, Any]) -> Iterator[str]:
    total_count = sum(counts["dialogues"] for counts in manifest["splits"].values())
    if default_count := total_count - sum(row["dialogues"] for row in manifest["protocols"]):
        yield (
            f"Dialogues without a `protocol`: {default_count:,}. Any from a room followed NaturalConv's: both "
            "speakers saw the article, and agreed on a scenario."
        )
    for row in manifest["protocols"]:
        yield f"Collected with this protocol: {row['dialogues']:,}.\n\n    {orjson.dumps(row['protocol']).decode()}"


def describe_writers(manifest: Mapping[str, Any]) -> Iterator[str]:
    counts = manifest.get("written_by", {})
    if counts.get("model") or counts.get("model_edited"):
        yield (
            f"Utterances by people: {counts['human']:,}. By a model: {counts['model']:,}. By a model, and edited by a "
            f"person: {counts['model_edited']:,}. Each utterance's `written_by` says which."
        )
    if pair_count := manifest.get("preference_pairs"):
        yield f"Choices by people between two replies of a model, in `preference/`: {pair_count:,}."


def _describe_annotations(manifest: dict[str, Any]) -> Iterator[str]:
    for key, label in (("metadata_keys", "included"), ("omitted_metadata_keys", "omitted")):
        yield f"Metadata keys {label}: {escape_markdown(', '.join(manifest[key])) or 'none'}."
    if agreement := manifest["agreement"]:
        alphas = {f"the rating {escape_markdown(name)}": alpha for name, alpha in agreement["ratings"].items()}
        for subject, alpha in (alphas | {"utterance labels": agreement["labels"]}).items():
            yield f"Krippendorff's alpha of {subject}: {'not available' if alpha is None else f'{alpha:.2f}'}."


def describe_licences(manifest: Mapping[str, Any]) -> Iterator[str]:
    yield f"Licence of this release: {escape_markdown(manifest['licence']) or 'not stated'}."
    for source in manifest["sources"]:
        name, licence = (escape_markdown(source[key]) for key in ("source", "licence"))
        yield f"Includes {name}. Its licence: {licence or 'not stated'}."
    for row in manifest.get("article_licences", ()):
        licence = f"the licence {escape_markdown(row['licence'])}" if row["licence"] else "no stated licence"
        texts = "with their texts" if row["text_included"] else "without their texts"
        yield f"Articles with {licence}: {row['articles']:,}, {texts}."
    yield "Article texts belong to their publishers" + ("." if manifest["article_text"] else ", and are left out.")
