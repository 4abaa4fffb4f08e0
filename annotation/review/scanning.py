"""Flags stored dialogues: for templates, in a new scan, and on an outside checker's word."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import batched
from typing import Any

import orjson
from django.db.models import Max
from django.utils.translation import gettext as _
from django.utils.translation import gettext_noop

from annotation.content_flags import find_content_flags
from annotation.content_flags.templates import find_templates, hash_turns
from annotation.models import ReviewSettings
from annotation.review.states import State, lock_and_refresh
from corpus.dialogues.masking import FlagDetails, flag_personal_data, get_keyed_texts, insert_flags
from corpus.dialogues.near_duplicates import join_utterances
from corpus.dialogues.queries import get_current_revisions
from corpus.models import Authorship, Dialogue, Flag, Revision
from duologue.accounts.locks import lock_project
from duologue.accounts.models import Project
from duologue.database import InArray, map_in_database_processes
from duologue.errors import BadInput
from duologue.text.minhash import MinHashIndex, compute_fingerprints, hash_shingles
from duologue.text.turns import Utterance
from duologue.tracker import Tracker

RECENT_DIALOGUE_COUNT = 1_000  # new work is compared with these for templates
MAX_EXTERNAL_FLAGS = 100  # of one revision

_BATCH_SIZE = 500
_MIN_SHARED_TEXT_BYTES = 60  # 20 Chinese characters, or about 14 English words
_last_scanned_revision_ids: dict[int, int] = {}

type FlagRow = tuple[int, str, FlagDetails]  # a revision's id, a kind and its details


def _identify_flag(revision_id: int, kind: str, details: FlagDetails) -> tuple[Any, ...]:
    return (revision_id, kind, *map(details.get, ("key", "checker", "comment")))


def _select_new_flags(flags: Sequence[FlagRow]) -> list[FlagRow]:
    revisions = Revision.objects.filter(InArray("id", list({flag[0] for flag in flags})))
    revision_ids = set(revisions.values_list("id", flat=True))  # an import may have been undone
    stored = Flag.objects.filter(revision__in=revisions).values_list("revision", "kind", "details")
    known = {_identify_flag(*flag) for flag in stored}
    return [flag for flag in flags if flag[0] in revision_ids and _identify_flag(*flag) not in known]


def _add_flags(flags: Sequence[FlagRow]) -> int:
    """A flagged dialogue that awaits review must be read, even in a batch. The caller holds the project's lock."""
    new_flags = _select_new_flags(flags)
    insert_flags(new_flags)
    flagged_ids = get_current_revisions().filter(id__in={flag[0] for flag in new_flags}).values("dialogue")
    Dialogue.objects.filter(id__in=flagged_ids, state=State.PENDING).update(priority=Dialogue.Priority.FLAGGED)
    return len(new_flags)


def _store_flags(project_id: int, flags: Iterable[FlagRow], tracker: Tracker) -> int:
    count = 0
    for batch in batched(flags, _BATCH_SIZE):
        if _select_new_flags(batch):
            with tracker.write_transaction():
                lock_project(project_id)
                count += _add_flags(batch)
    return count


def _get_recent_ids(project_id: int) -> list[int]:
    collected = Dialogue.objects.filter(project=project_id).exclude(origin=Dialogue.Origin.CORPUS)
    return list(collected.order_by("-id").values_list("id", flat=True)[:RECENT_DIALOGUE_COUNT])


def _find_template_flags(dialogue_ids: Sequence[int]) -> dict[int, FlagRow]:
    hashes_by_id = {}
    revision_ids = {}
    for batch in batched(dialogue_ids, _BATCH_SIZE):
        rows = get_current_revisions().filter(InArray("dialogue", batch)).values_list("dialogue", "id", "transcript")
        for dialogue_id, revision_ids[dialogue_id], transcript in rows:
            hashes_by_id[dialogue_id] = hash_turns(utterance["text"] for utterance in orjson.loads(transcript))
    return {
        dialogue_id: (revision_ids[dialogue_id], Flag.Kind.REPEATED_TEMPLATE, {"dialogue": other_id, "turns": count})
        for dialogue_id, other_id, count in find_templates(hashes_by_id, hashes_by_id)
    }


def _find_shared_text_flags(project_id: int, dialogue_ids: Sequence[int]) -> Iterator[FlagRow]:
    """Finds a long utterance that two participants both wrote, as accounts that one script runs do."""
    authorships = Authorship.objects.filter(InArray("dialogue", dialogue_ids), user__participant__project=project_id)
    users = {row[:2]: row[2] for row in authorships.values_list("dialogue", "speaker", "user")}
    occurrences = defaultdict(list)
    for revision in get_current_revisions().filter(InArray("dialogue", list({key[0] for key in users}))):
        for record in revision.records:
            if user_id := users.get((revision.dialogue_id, record["speaker"])):
                for text_hash in hash_turns([record["text"]], _MIN_SHARED_TEXT_BYTES):
                    occurrences[text_hash].append((user_id, revision, record["key"]))
    flagged_ids = set()
    for rows in occurrences.values():
        for user_id, revision, key in rows:
            other = next((row[1] for row in rows if row[0] != user_id and row[1] != revision), None)
            if other and revision.pk not in flagged_ids:
                flagged_ids.add(revision.pk)
                yield revision.pk, Flag.Kind.SHARED_TEXT, {"key": key, "dialogue": other.dialogue_id}


def flag_templates(project_id: int, dialogue_ids: Sequence[int], tracker: Tracker) -> set[int]:
    """Compares these dialogues and the recent ones, and returns the ids of those that share turns with another."""
    recent_ids = _get_recent_ids(project_id)
    flags = _find_template_flags(sorted({*dialogue_ids, *recent_ids}))
    _store_flags(project_id, [*flags.values(), *_find_shared_text_flags(project_id, recent_ids)], tracker)
    return set(flags)


def compare_unstored_dialogues(project_id: int, dialogues: Sequence[Sequence[Utterance]]) -> Iterator[tuple[int, str]]:
    """Yields the index and kind of each flag that `dialogues` would get for resembling one another."""
    threshold = ReviewSettings.get_for_project(project_id).duplicate_percent / 100
    duplicate_index = MinHashIndex([], compute_fingerprints([]), threshold=threshold)
    texts = list(map(join_utterances, dialogues))
    for index, text in enumerate(texts):
        shingles = hash_shingles(text)
        (fingerprint,) = compute_fingerprints([shingles])
        if duplicate_index.find_near_duplicate(shingles, fingerprint, texts.__getitem__) is not None:
            yield index, Flag.Kind.NEAR_DUPLICATE.value
        duplicate_index.add(index, fingerprint)
    hashes = dict(enumerate(hash_turns(utterance["text"] for utterance in utterances) for utterances in dialogues))
    for index, _other_index, _count in find_templates(hashes, hashes):
        yield index, Flag.Kind.REPEATED_TEMPLATE.value


def flag_recent_templates() -> None:
    """Runs periodically, for the dialogues that rooms and rework have added."""
    for project_id in Project.objects.values_list("id", flat=True):
        pending = Revision.objects.filter(dialogue__project=project_id, dialogue__state=State.PENDING)
        last_id = pending.aggregate(id=Max("id"))["id"]
        if last_id and last_id != _last_scanned_revision_ids.get(project_id):
            flag_templates(project_id, [], Tracker())
            _last_scanned_revision_ids[project_id] = last_id


def _find_content_flag_rows(revision_ids: Sequence[int], *, language: str, terms: str) -> list[FlagRow]:
    return [
        (revision.pk, *flag)
        for revision in Revision.objects.filter(id__in=revision_ids).select_related("dialogue__article")
        for flag in find_content_flags(
            revision.dialogue.article.full_text, get_keyed_texts(revision), language=language, terms=terms
        )
    ]


def scan_dialogues(*, project: Project, tracker: Tracker) -> dict[str, int]:
    """Adds the content flags that accepted and waiting dialogues lack. It changes no verdict."""
    terms = ReviewSettings.get_for_project(project.pk).flag_terms
    states = (State.ACCEPTED, State.PENDING, State.DISPUTED)
    revisions = get_current_revisions().filter(dialogue__project=project, dialogue__state__in=states)
    rows = sorted(revisions.values_list("dialogue", "id"))

    def find_flags() -> Iterator[FlagRow]:
        scan_batch = partial(_find_content_flag_rows, language=project.language, terms=terms)
        batches = batched((row[1] for row in rows), _BATCH_SIZE)
        for batch_index, flags in enumerate(map_in_database_processes(scan_batch, batches, len(rows))):
            tracker.report(gettext_noop("Checking"), batch_index * _BATCH_SIZE, len(rows))
            yield from flags
        yield from _find_template_flags([row[0] for row in rows]).values()

    flag_count = _store_flags(project.pk, find_flags(), tracker)
    flag_personal_data([row[1] for row in rows], project.pk, tracker)
    return {"dialogues": len(rows), "new_flags": flag_count}


def add_external_flag(
    *, dialogue: Dialogue, checker: str, comment: str = "", utterance: int | None = None, revision: int | None = None
) -> None:
    """Adding the same flag again changes nothing."""
    with lock_and_refresh(dialogue):
        if revision not in (None, dialogue.revision_number):
            raise BadInput(_("The dialogue has been reworked meanwhile. Reload the page."))
        if utterance is not None and not 0 <= utterance < dialogue.utterance_count:
            raise BadInput(_("The dialogue has no such utterance."))
        if dialogue.revision.flags.filter(kind=Flag.Kind.EXTERNAL).count() >= MAX_EXTERNAL_FLAGS:
            raise BadInput(_("A revision takes at most %(limit)s flags from outside.") % {"limit": MAX_EXTERNAL_FLAGS})
        key = None if utterance is None else dialogue.revision.records[utterance]["key"]
        _add_flags([(dialogue.revision.pk, Flag.Kind.EXTERNAL, {"key": key, "checker": checker, "comment": comment})])
