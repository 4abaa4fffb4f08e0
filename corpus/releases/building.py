"""Builds a release: freeze, plan, write, check, and only then publish it with one row."""

from collections import Counter
from contextlib import closing, suppress
from hashlib import sha256
from itertools import batched, chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson
from django.core.files.storage import default_storage
from django.db.models import Max
from django.utils.translation import gettext as _
from django.utils.translation import gettext_noop

from corpus.dialogues.grounding import ground_missing_revisions
from corpus.dialogues.masking import flag_personal_data
from corpus.dialogues.official_splits import get_official_splits
from corpus.dialogues.provenance import REVIEWED, get_review_bases
from corpus.dialogues.transcripts import hash_utterances
from corpus.formats.native import MANIFEST_FILE_NAME
from corpus.models import DatasetCard, PendingRelease, Release, Revision, Split, SplitAssignment
from corpus.releases import directories
from corpus.releases.cards import build_card
from corpus.releases.contents import ReleaseEntry, select_entries, snapshot_entries
from corpus.releases.datasheet import build_datasheet
from corpus.releases.exporting import convert_release
from corpus.releases.options import ReleaseOptions
from corpus.releases.planning import LeakCheck, ReleasePlan, plan_release
from corpus.releases.records import BATCH_SIZE, RecordBatch, RecordLoader, complete_records
from corpus.releases.story_pairs import StoryMatcher
from corpus.releases.writers import EXTRA_WRITERS, PreferenceWriter, dump_lines
from corpus.reports.authors import Owners, summarize_authors
from corpus.reports.collection_figures import summarize_collection
from corpus.reports.count_cache import CountsLoader
from corpus.reports.figures import build_report, get_own_topics_field
from corpus.subsets import find_subset, get_subset_dialogues
from duologue.accounts.locks import lock_project
from duologue.accounts.models import Project
from duologue.database import InArray, insert_rows, map_in_database_processes
from duologue.errors import BadInput
from duologue.files.storage import create_storage_key, store_directory
from duologue.jobs.models import Job
from duologue.process_locks import hold_process_lock
from duologue.text.grounding import get_grounding_signature
from duologue.tracker import Tracker


def create_release(
    *,
    project: Project,
    options: ReleaseOptions,
    tracker: Tracker,
    job: Job | None = None,
    output_directory: Path | None = None,
) -> Release:
    """If `output_directory` is set, it must be new or empty, and the files are also moved there atomically."""
    busy_message = _("Another release is being made. Try again when it has finished.")
    with hold_process_lock(f"release {project.pk}", busy_message=busy_message):
        _delete_pending_file(project)
        number = project.releases.aggregate(last=Max("number", default=0))["last"] + 1
        release = Release(project=project, number=number, job=job, key=create_storage_key("releases"))
        try:
            return _build_release(release, options, tracker, output_directory)
        except BaseException:
            with suppress(Exception):  # if the database or the storage is the cause, the next release deletes it
                _delete_pending_file(project)
            raise


def _delete_pending_file(project: Project) -> None:
    for pending in PendingRelease.objects.filter(project=project):
        default_storage.delete(pending.key)
        pending.delete()


def _build_release(
    release: Release, options: ReleaseOptions, tracker: Tracker, output_directory: Path | None
) -> Release:
    project = release.project
    subset_dialogues = get_subset_dialogues(find_subset(project, options.subset)) if options.subset else None
    entries = snapshot_entries(
        project, None if subset_dialogues is None else list(subset_dialogues.values_list("id", flat=True))
    )
    if not entries:
        raise BadInput(_("There is no accepted dialogue to release yet."))
    records = RecordLoader(project, options)
    with directories.stage_directory(output_directory) as directory:
        tracker.report(gettext_noop("Splitting"))
        # Articles of earlier releases count too, even when they have no dialogue in this one.
        assignments = SplitAssignment.objects.filter(article__project=project)
        state = _get_split_state(project)
        kept_assignments = assignments.filter(official=True) if options.resplit else assignments
        placements = {
            row[0]: row[1:] for row in kept_assignments.values_list("article", "official", "seed", "held_out_percent")
        }
        lineage = max(state.lineage + options.resplit, 1)
        flag_personal_data([entry.revision_id for entry in entries], project.pk, tracker)
        revisions = Revision.objects.filter(InArray("id", [entry.revision_id for entry in entries]))
        ground_missing_revisions(revisions, project.pk, tracker)
        stories = StoryMatcher(placements.keys() | {entry.article_id for entry in entries}, resplit=options.resplit)
        bases = get_review_bases([entry.dialogue_id for entry in entries]) if options.require_reviewed else {}
        unread_ids = {dialogue_id for dialogue_id, basis in bases.items() if basis != REVIEWED}
        plan = plan_release(entries, stories, options, get_official_splits(project), unread_ids)
        new_placements = {
            article_id: (True, None, None)
            if stories.articles[article_id].official
            else (False, options.seed, float(options.held_out_percent))
            for article_id in plan.split_by_article
            if article_id not in placements
        }
        splitting = _summarize_placements(plan, placements | new_placements)
        written = _write_splits(plan, records, directory, LeakCheck(stories), tracker)
        counts = CountsLoader(project, select_entries(plan.entries)).get_counts(tracker)
        articles_by_split = {
            split: [article_id for article_id, article_split in plan.split_by_article.items() if article_split == split]
            for split in Split.values
        }
        report = build_report(counts, articles_by_split, plan.official_splits, project.language)
        report["authors"] = summarize_authors(Owners(project, counts))
        report |= summarize_collection(project, counts)
        report |= get_own_topics_field(project)
        manifest = {
            "format_version": directories.FORMAT_VERSION,
            "language": project.language,
            "seed": _get_applied_seed(splitting, options),
            "lineage": lineage,
            "splitting": splitting,
            "formats": sorted(set(options.formats)),
            "article_text": options.article_text,
            "grounding_signature": get_grounding_signature(),
            "licence": options.licence,
            "sources": list(project.imported_corpora.order_by("source").values("source", "licence")),
            **records.summarize(),
            **stories.summarize_documents(entry.article_id for entry in plan.entries),
            **get_own_topics_field(project),
            "is_subset": bool(options.subset),
            "require_reviewed": options.require_reviewed,
            "splits": written["splits"],
            "left_out": plan.exclusions,
            "official_overlaps": plan.overlaps,
            "sha256": written["sha256"],
        }
        (directory / MANIFEST_FILE_NAME).write_bytes(
            orjson.dumps(manifest, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)
        )
        (directory / "DATASHEET.md").write_bytes(build_datasheet(project, plan.entries, manifest, report).encode())
        _add_formats_and_card(project, directory, manifest, tracker)

        tracker.report(gettext_noop("Storing"))
        PendingRelease.objects.create(project=project, key=release.key)
        store_directory(release.key, directory)
        with tracker.write_transaction():
            lock_project(project.pk)
            if _get_split_state(project) != state:
                raise BadInput(_("An import changed the splits at the same moment. Try again."))
            dialogue_ids = [entry.dialogue_id for entry in entries]
            if project.dialogues.filter(InArray("id", dialogue_ids)).count() != len(dialogue_ids):
                raise BadInput(_("An import was undone at the same moment. Try again."))
            if options.resplit:
                assignments.filter(official=False).delete()
            rows = [
                (article_id, plan.split_by_article[article_id], *values)
                for article_id, values in new_placements.items()
            ]
            insert_rows(SplitAssignment, ("article_id", "split", "official", "seed", "held_out_percent"), rows)
            release.lineage, release.manifest, release.report = lineage, manifest, report
            release.revision_ids = np.sort(np.array([entry.revision_id for entry in plan.entries], "<i8")).tobytes()
            if not PendingRelease.objects.filter(key=release.key).delete()[0]:  # the lock ended with a connection
                raise BadInput(_("Another release is being made. Try again when it has finished."))
            release.save()
            if output_directory:
                directory.replace(output_directory.resolve())  # before the commit: if it fails, nothing is published
    return release


class _SplitState(NamedTuple):
    lineage: int  # 0 before the first release
    assignment_count: int


def _get_split_state(project: Project) -> _SplitState:
    lineage = project.releases.aggregate(lineage=Max("lineage", default=0))["lineage"]
    return _SplitState(lineage, SplitAssignment.objects.filter(article__project=project).count())


def _summarize_placements(plan: ReleasePlan, placements: dict[int, tuple[Any, ...]]) -> list[dict[str, Any]]:
    """Counts the released articles by what placed them: their corpus, or a seed and a percentage."""
    counts = Counter(placements[article_id] for article_id in dict.fromkeys(entry.article_id for entry in plan.entries))
    return [
        {"official": official, "seed": seed, "held_out_percent": percent, "articles": count}
        for (official, seed, percent), count in counts.items()
    ]


def _get_applied_seed(splitting: list[dict[str, Any]], options: ReleaseOptions) -> int:
    seeds = [group["seed"] for group in splitting if group["seed"] is not None]
    return options.seed if options.seed in seeds or not seeds else seeds[-1]


def were_options_applied(release: Release, *, seed: int, held_out_percent: float) -> bool:
    """Whether `seed` and `held_out_percent` placed any article of `release`."""
    groups = release.manifest["splitting"]
    return any((group["seed"], group["held_out_percent"]) == (seed, held_out_percent) for group in groups)


def _add_formats_and_card(project: Project, directory: Path, manifest: dict[str, Any], tracker: Tracker) -> None:
    writers = [EXTRA_WRITERS[name](directory / name, manifest) for name in manifest["formats"]]
    if manifest["preference_pairs"]:
        writers.append(PreferenceWriter(directory / "preference", manifest))
    if writers:
        convert_release(directory, manifest, writers, tracker)
    card = build_card(manifest, directories.list_relative_names(directory), DatasetCard.get_for_project(project.pk))
    (directory / directories.CARD_FILE_NAME).write_bytes(card.render())
    checksums = {
        name: manifest["sha256"].get(name) or directories.hash_file(directory / name)
        for name in directories.list_relative_names(directory)
    }
    (directory / directories.CHECKSUMS_FILE_NAME).write_bytes(directories.format_checksums(checksums))


def _serialize_batch(batch: RecordBatch) -> tuple[bytes, list[int]]:
    """Returns the lines, and each record's hash for the leak check."""
    records = complete_records(batch)
    return dump_lines(records), [hash_utterances(record["utterances"]) for record in records]


def _write_splits(
    plan: ReleasePlan, records: RecordLoader, directory: Path, leak_check: LeakCheck, tracker: Tracker
) -> dict[str, Any]:
    """Returns the manifest's `splits` and `sha256`."""
    entries_by_split: dict[str, list[ReleaseEntry]] = {split: [] for split in Split.values}
    for entry in plan.entries:
        entries_by_split[plan.get_split(entry)].append(entry)
    batches = chain.from_iterable(map(records.iter_batches, entries_by_split.values()))
    checksums = {}
    written_count = 0
    with closing(map_in_database_processes(_serialize_batch, batches, len(plan.entries))) as results:
        for split, entries in entries_by_split.items():
            checksum = sha256()
            with (directory / f"{split}.jsonl").open("wb") as file:
                for batch, (lines, hashes) in zip(batched(entries, BATCH_SIZE), results, strict=False):
                    tracker.report(gettext_noop("Writing"), written_count, len(plan.entries))
                    written_count += len(batch)
                    for entry, utterances_hash in zip(batch, hashes, strict=True):
                        leak_check.add_record(split, entry, utterances_hash)
                    file.write(lines)
                    checksum.update(lines)
            checksums[f"{split}.jsonl"] = checksum.hexdigest()
    leak_check.raise_on_leak()
    counts = {
        split: {
            "articles": len({entry.article_id for entry in entries}),
            "dialogues": len(entries),
            "pairs": sum(max(entry.utterance_count - 1, 0) for entry in entries),
        }
        for split, entries in entries_by_split.items()
    }
    return {"splits": counts, "sha256": checksums}
