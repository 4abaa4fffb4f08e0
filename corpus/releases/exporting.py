"""Converts a finished release to another format, and exports a selection of dialogues."""

from collections.abc import Sequence
from itertools import batched, chain
from pathlib import Path
from typing import Any

import orjson
from django.utils.translation import gettext as _
from django.utils.translation import gettext_noop

from corpus.availability import get_excluded_dialogues
from corpus.dialogues.masking import flag_personal_data
from corpus.dialogues.queries import get_current_revisions
from corpus.models import Dialogue, Split
from corpus.releases.chat import ChatConverter
from corpus.releases.contents import read_entries
from corpus.releases.directories import read_manifest, verify_files
from corpus.releases.options import ChatOptions, ReleaseOptions
from corpus.releases.records import RecordLoader, complete_records
from corpus.releases.writers import EXTRA_WRITERS, ChatWriter, ReleaseWriter
from duologue.accounts.models import Project
from duologue.database import InArray
from duologue.errors import BadInput
from duologue.tracker import Tracker

_BATCH_SIZE = 1000


def convert_release(
    directory: Path, manifest: dict[str, Any], writers: Sequence[ReleaseWriter], tracker: Tracker
) -> int:
    """Gives the release's records to each of `writers`, and returns their count."""
    total_count = sum(counts["dialogues"] for counts in manifest["splits"].values())
    done_count = 0
    for split in Split.values:
        with (directory / f"{split}.jsonl").open("rb") as file:
            for lines in chain([()], batched(file, _BATCH_SIZE)):  # an empty split still needs its files
                tracker.report(gettext_noop("Writing"), done_count, total_count)
                records = list(map(orjson.loads, lines))
                for writer in writers:
                    writer.write(split, records)
                done_count += len(records)
    for writer in writers:
        writer.close()
    return done_count


def export_release(
    directory: Path, output_directory: Path, *, format_name: str, options: ChatOptions, tokenizer: Any, tracker: Tracker
) -> dict[str, Any]:
    """`options` and `tokenizer` apply to the format `chat`."""
    manifest = read_manifest(directory)
    verify_files(directory, manifest["sha256"])
    if format_name != "chat":
        writer = EXTRA_WRITERS[format_name](output_directory, manifest)
        return {"dialogues": convert_release(directory, manifest, [writer], tracker)}
    converter = ChatConverter(manifest, options, tokenizer)
    dialogue_count = convert_release(directory, manifest, [ChatWriter(output_directory, manifest, converter)], tracker)
    if converter.counts["replies_too_long"] and not converter.counts["replies"]:
        raise BadInput(_("No reply fits in %(count)s tokens with its prompt.") % {"count": options.max_tokens})
    return {"dialogues": dialogue_count, **converter.counts}


def export_dialogues(project: Project, dialogue_ids: Sequence[int], directory: Path, tracker: Tracker) -> int:
    """Writes `dialogues.jsonl`, masked like a release, and returns its line count. Work out of use is omitted."""
    dialogues = project.dialogues.filter(InArray("id", dialogue_ids)).exclude(id__in=get_excluded_dialogues(project.pk))
    states = dict(dialogues.values_list("name", "state"))
    entries = read_entries(get_current_revisions().filter(dialogue__in=dialogues))
    flag_personal_data([entry.revision_id for entry in entries], project.pk, tracker)
    writer = ReleaseWriter(directory, {})
    writer.write("dialogues", [])
    done_count = 0
    for records in map(complete_records, RecordLoader(project, ReleaseOptions()).iter_batches(entries)):
        tracker.report(gettext_noop("Writing"), done_count, len(entries))
        for record in records:
            record["state"] = states.get(record["id"])
            if record["state"] != Dialogue.State.ACCEPTED:
                record.pop("review_basis", None)
        writer.write("dialogues", records)
        done_count += len(records)
    return done_count
