"""Batch review by random sample.

A batch contains only unflagged dialogues. Flagged dialogues are reviewed individually, so they neither
pass unread in a batch nor bias its sample.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched
from math import sqrt
from statistics import NormalDist
from typing import Any

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils.translation import gettext as _
from django.utils.translation import gettext_noop

from annotation.models import ReviewSettings
from annotation.review.queue import build_own_work_filter
from annotation.review.scanning import flag_templates
from annotation.review.states import State, transition_dialogues
from annotation.review.verdicts import STATE_BY_DECISION, Decision
from corpus.availability import get_excluded_articles, get_usable_dialogues
from corpus.dialogues.queries import build_submitted_number, get_current_revisions
from corpus.models import Batch, Dialogue, Revision, Verdict
from duologue.accounts.access import get_access
from duologue.accounts.audit import Action, record_audit_entry
from duologue.accounts.locks import lock_project
from duologue.accounts.models import Project, User
from duologue.database import InArray
from duologue.errors import BadInput
from duologue.tracker import Tracker

Priority = Dialogue.Priority

MAX_BATCH_SIZE = 20_000
MAX_SAMPLE_SIZE = 2_000
_VERDICTS_PER_TRANSACTION = 200
_Z_95 = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class DefectEstimate:
    sample_size: int
    reviewed_count: int
    defects: int
    max_defect_rate: float
    batch_size: int

    @property
    def is_complete(self) -> bool:
        return self.reviewed_count == self.sample_size

    @property
    def rate(self) -> float | None:
        return self.defects / self.reviewed_count if self.reviewed_count else None

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% Wilson score interval of the defect rate, which stays valid at zero defects."""
        if not self.reviewed_count:
            return 0, 1
        if self.reviewed_count >= self.batch_size:  # nothing is left to estimate
            return self.defects / self.reviewed_count, self.defects / self.reviewed_count
        return _compute_wilson_interval(self.defects, self.reviewed_count)

    @property
    def is_tolerable(self) -> bool:
        """Whether the interval's upper bound is within the limit."""
        return self.interval[1] <= self.max_defect_rate

    @property
    def is_intolerable(self) -> bool:
        return self.interval[0] > self.max_defect_rate

    @property
    def suggested_addition(self) -> int:
        """How many more would decide the batch at the defect rate so far, or else the most allowed."""
        rate = self.rate or 0
        max_size = min(self.batch_size, MAX_SAMPLE_SIZE)
        for size in range(self.sample_size + 1, max_size):
            low, high = _compute_wilson_interval(rate * size, size)
            if not low <= self.max_defect_rate < high:
                return size - self.sample_size
        return max(max_size - self.sample_size, 1)


def _compute_wilson_interval(defects: float, size: int) -> tuple[float, float]:
    z_squared = _Z_95**2
    centre = defects + z_squared / 2
    margin = _Z_95 * sqrt(defects * (size - defects) / size + z_squared / 4)
    return max((centre - margin) / (size + z_squared), 0), (centre + margin) / (size + z_squared)


def suggest_sample_size(max_defect_rate: float) -> int:
    """The smallest sample in which one defect leaves the upper bound within `max_defect_rate`."""
    sizes = range(2, MAX_SAMPLE_SIZE)
    return next((size for size in sizes if _compute_wilson_interval(1, size)[1] <= max_defect_rate), MAX_SAMPLE_SIZE)


def get_unbatched_dialogues(project: Project) -> QuerySet[Dialogue]:
    return (
        get_usable_dialogues(project.pk, State.PENDING)
        .filter(priority=Priority.ORDINARY)
        .exclude(origin=Dialogue.Origin.CORPUS)
    )


def freeze_batch(
    *, project: Project, actor: User | None, team_id: int | None, sample_size: int, seed: int, tracker: Tracker
) -> Batch:
    candidates = get_unbatched_dialogues(project)
    if team_id:
        candidates = candidates.filter(Q(team=team_id) | Q(partner_team=team_id))
    flag_templates(project.pk, [], tracker)
    with tracker.write_transaction():
        lock_project(project.pk)
        dialogue_ids = list(candidates.order_by("id").values_list("id", flat=True)[:MAX_BATCH_SIZE])
        if not dialogue_ids:
            raise BadInput(_("No unflagged dialogue is waiting."))
        sampled_ids = random.Random(seed).sample(dialogue_ids, min(sample_size, len(dialogue_ids)))
        revision_ids = (
            get_current_revisions().filter(dialogue__in=sampled_ids).order_by("id").values_list("id", flat=True)
        )
        batch = project.batches.create(team_id=team_id, seed=seed, size=len(dialogue_ids), sample=list(revision_ids))
        Dialogue.objects.filter(id__in=dialogue_ids).update(batch=batch, priority=Priority.FROZEN)
        Dialogue.objects.filter(id__in=sampled_ids).update(priority=Priority.MUST_READ)
        record_audit_entry(
            project.pk,
            actor,
            Action.BATCH,
            f"#{batch.pk}",
            dialogues=len(dialogue_ids),
            sample=len(sampled_ids),
            seed=seed,
        )
    return batch


@transaction.atomic
def draw_second_sample(*, batch: Batch, actor: User | None, sample_size: int) -> None:
    """Adds to the sample, once: drawing until the bound falls would make it meaningless."""
    lock_project(batch.project_id)
    batch.refresh_from_db()
    unread = batch.dialogues.filter(state=State.PENDING, priority=Priority.FROZEN)
    unread_ids = list(unread.order_by("id").values_list("id", flat=True))
    if batch.decision or batch.second_sample_size or not unread_ids:
        raise BadInput(_("This batch is decided, has its second sample already, or has no unread dialogue."))
    sampled_ids = random.Random(f"{batch.seed} second").sample(unread_ids, min(sample_size, len(unread_ids)))
    batch.sample += get_current_revisions().filter(dialogue__in=sampled_ids).order_by("id").values_list("id", flat=True)
    batch.second_sample_size = len(sampled_ids)
    batch.save(update_fields=["sample", "second_sample_size"])
    Dialogue.objects.filter(id__in=sampled_ids).update(priority=Priority.MUST_READ)
    record_audit_entry(batch.project_id, actor, Action.BATCH, f"#{batch.pk}", sample=len(batch.sample))


def estimate_defect_rate(batch: Batch) -> DefectEstimate:
    """Estimates the defect rate from the verdicts on the sampled revisions, ignoring later rework."""
    sampled = Revision.objects.filter(id__in=batch.sample)
    revision_ids = {row[1:]: row[0] for row in sampled.values_list("id", "dialogue", "number")}
    verdicts = Verdict.objects.filter(revision__dialogue__in=sampled.values("dialogue"), in_force=True)
    rows = verdicts.values_list("revision__dialogue", build_submitted_number(), "decision")
    decisions = {revision_ids[row[:2]]: row[2] for row in rows if row[:2] in revision_ids}
    withdrawn_ids = Revision.objects.filter(id__in=batch.sample, dialogue__state=State.WITHDRAWN).values_list(
        "id", flat=True
    )
    return DefectEstimate(
        sample_size=len(batch.sample) - len(set(withdrawn_ids) - set(decisions)),
        reviewed_count=len(decisions),
        defects=sum(decision != Decision.ACCEPT for decision in decisions.values()),
        max_defect_rate=ReviewSettings.get_for_project(batch.project_id).tolerated_defect_percent / 100,
        batch_size=batch.size,
    )


def describe_batches(project: Project, dialogue_ids: Sequence[int], **kwargs: Any) -> dict[str, list[str]]:
    """The datasheet's section on the accepted batches that have any of `dialogue_ids`."""
    batch_ids = Dialogue.objects.filter(InArray("id", dialogue_ids), batch__isnull=False).values("batch")
    paragraphs = []
    for batch in project.batches.filter(id__in=batch_ids, decision=Decision.ACCEPT).order_by("id"):
        estimate = estimate_defect_rate(batch)
        low, high = estimate.interval
        paragraphs.append(
            f"A batch of {batch.size:,} dialogues had {estimate.defects:,} defects in a sample of "
            f"{estimate.reviewed_count:,}. The 95% interval of its defect rate is {low:.1%} to {high:.1%}."
        )
    return {"Batches": paragraphs} if paragraphs else {}


def decide_batch(*, batch: Batch, actor: User, decision: str, comment: str, tracker: Tracker) -> int:
    """Applies `decision` to the batch's unread dialogues, and returns their count."""
    if (access := get_access(batch.project_id, actor)) is None:
        raise BadInput(_("You no longer have a role in this project."))
    with tracker.write_transaction():
        lock_project(batch.project_id)
        batch.refresh_from_db()
        defect_estimate = estimate_defect_rate(batch)
        if batch.decision not in ("", decision):
            raise BadInput(_("This batch has been decided already."))
        if not batch.decision and not defect_estimate.is_complete:
            raise BadInput(_("The sample has not been read to its end."))
        if not batch.decision:
            batch.decision = decision
            batch.save()
            record_audit_entry(
                batch.project_id,
                actor,
                Action.BATCH,
                f"#{batch.pk}",
                decision=decision,
                read=defect_estimate.reviewed_count,
                defects=defect_estimate.defects,
            )
        unread = batch.dialogues.filter(state=State.PENDING, priority=Priority.FROZEN)
        # Require individual review of dialogues by `actor`, and of those whose article needs an admin's decision.
        is_excluded = Q(article__in=get_excluded_articles(batch.project_id))
        ineligible = unread.filter(build_own_work_filter(access) | is_excluded)
        Dialogue.objects.filter(id__in=ineligible.values("id")).update(priority=Priority.MUST_READ)
    dialogue_ids = list(unread.values_list("id", flat=True))
    for chunk_index, chunk_ids in enumerate(batched(dialogue_ids, _VERDICTS_PER_TRANSACTION)):
        tracker.report(gettext_noop("Writing"), _VERDICTS_PER_TRANSACTION * chunk_index, len(dialogue_ids))
        with tracker.write_transaction():
            lock_project(batch.project_id)
            dialogues = unread.in_bulk(chunk_ids)
            verdict_fields = {"reviewer": actor, "basis": Verdict.Basis.BATCH, "decision": decision, "comment": comment}
            revisions = get_current_revisions().filter(dialogue__in=list(dialogues))
            Verdict.objects.bulk_create(
                Verdict(
                    project_id=batch.project_id,
                    revision_id=revision_id,
                    review_round=dialogues[dialogue_id].review_round,
                    in_force=True,
                    **verdict_fields,
                )
                for revision_id, dialogue_id in revisions.values_list("id", "dialogue")
            )
            transition_dialogues(list(dialogues.values()), STATE_BY_DECISION[decision])
    return len(dialogue_ids)
