"""A dialogue's state transitions in review, with the resulting updates to credits and statistics."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from annotation.ledger import credit_dialogues, reverse_credits
from corpus.dialogues.queries import build_submitted_number
from corpus.dialogues.states import set_dialogue_state
from corpus.models import Authorship, Dialogue, Revision, Verdict
from duologue.accounts.locks import lock_project
from duologue.jobs.webhooks import queue_webhook_events

State = Dialogue.State


@contextmanager
def lock_and_refresh(dialogue: Dialogue) -> Iterator[None]:
    """Takes the project's lock in a transaction, and reloads `dialogue` under it."""
    with transaction.atomic():
        lock_project(dialogue.project_id)
        dialogue.refresh_from_db()
        yield


def transition_dialogues(dialogues: Sequence[Dialogue], state: str) -> None:
    """Callers hold the project's lock, and have read the dialogues under it."""
    set_dialogue_state(dialogues, state)
    # An imported dialogue earns nothing and counts towards no target.
    collected = [dialogue for dialogue in dialogues if dialogue.origin != Dialogue.Origin.CORPUS]
    if not collected:
        return
    queryset = Dialogue.objects.filter(id__in=[dialogue.pk for dialogue in collected])
    update_ledger = credit_dialogues if state == State.ACCEPTED else reverse_credits
    update_ledger(collected[0].project_id, collected)
    queryset.update(accepted_on=timezone.localdate() if state == State.ACCEPTED else None)
    if state == State.ACCEPTED:
        payloads = [{"dialogue": dialogue.pk, "name": dialogue.name} for dialogue in collected]
        queue_webhook_events(collected[0].project_id, "dialogue.accepted", payloads)
    _derive_review_statistics(queryset, is_discarded=state == State.DISCARDED)


def _derive_review_statistics(dialogues: QuerySet[Dialogue], *, is_discarded: bool) -> None:
    """Recomputes `first_pass` and `returns` from the verdicts in force, so that reopening a verdict undoes both."""
    decisions = Verdict.objects.filter(revision__dialogue__in=dialogues, in_force=True).order_by()
    returned_numbers: dict[int, set[int]] = defaultdict(set)
    first_passes: dict[int, bool] = {}
    columns = ("revision__dialogue", "revision__number", "revision__dialogue__revision_number", "decision")
    for dialogue_id, number, current_number, decision, submitted_number in decisions.values_list(
        *columns, build_submitted_number()
    ):
        if submitted_number == 1:
            first_passes[dialogue_id] = decision == Verdict.Decision.ACCEPT
        if decision == Verdict.Decision.RETURN and not (is_discarded and number == current_number):
            returned_numbers[dialogue_id].add(number)
    rejected_by_rules = Revision.objects.filter(dialogue__in=dialogues, number=1, violations__isnull=False)
    first_passes |= dict.fromkeys(rejected_by_rules.values_list("dialogue", flat=True), False)
    changed_ids: dict[bool | None, list[int]] = defaultdict(list)
    for dialogue_id, stored_first_pass in dialogues.values_list("id", "first_pass"):
        if first_passes.get(dialogue_id) != stored_first_pass:
            changed_ids[first_passes.get(dialogue_id)].append(dialogue_id)
    for first_pass, dialogue_ids in changed_ids.items():
        Dialogue.objects.filter(id__in=dialogue_ids).update(first_pass=first_pass)
    changed_authorships = []
    for authorship in Authorship.objects.filter(dialogue__in=dialogues):
        last_revision = authorship.last_revision or math.inf
        numbers = returned_numbers[authorship.dialogue_id]
        return_count = sum(authorship.first_revision <= number <= last_revision for number in numbers)
        if return_count != authorship.returns:
            authorship.returns = return_count
            changed_authorships.append(authorship)
    Authorship.objects.bulk_update(changed_authorships, ["returns"])
