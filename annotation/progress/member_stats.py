"""Statistics for each annotator and each reviewer."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.db.models import Count, Q, Sum

from annotation.models import GoldAnswer, PairHistory, Room
from corpus.models import Authorship, Dialogue, Verdict
from duologue.accounts.models import Membership, Project, User
from duologue.agreement import compute_fleiss_kappa


@dataclass(frozen=True)
class AnnotatorStats:
    membership: Membership
    accepted: int
    pending: int
    returned: int  # the number of returns, so a dialogue can count twice
    discarded: int
    abandoned: int
    utterance_length: float | None  # in units
    copy_rate: float | None
    partners: int


def compute_annotator_stats(project: Project, members: Sequence[Membership]) -> list[AnnotatorStats]:
    user_ids = [member.user_id for member in members]
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    aggregates = {f"total_{field}": Sum(field) for field in ("returns", "utterances", "units", "copied_units")}
    authorships = Authorship.objects.filter(project=project, user__in=user_ids).values_list("user", "state")
    for user_id, state, count, *sums in authorships.annotate(count=Count("*"), **aggregates):
        counts[user_id].update({state: count, **dict(zip(aggregates, sums, strict=True))})
    abandoned_rooms = project.rooms.filter(phase=Room.Phase.ABANDONED, dialogue=None)
    abandoned_counts = dict(abandoned_rooms.values_list("abandoned_by").annotate(count=Count("*")))
    pairs = PairHistory.objects.filter(Q(first__in=user_ids) | Q(second__in=user_ids), project=project)
    partner_counts = Counter(user_id for pair in pairs.values_list("first", "second") for user_id in pair)

    def build_stats(member: Membership) -> AnnotatorStats:
        user_counts = counts[member.user_id]
        return AnnotatorStats(
            member,
            accepted=user_counts[Dialogue.State.ACCEPTED],
            pending=user_counts[Dialogue.State.PENDING] + user_counts[Dialogue.State.DISPUTED],
            returned=user_counts["total_returns"],
            discarded=user_counts[Dialogue.State.DISCARDED],
            abandoned=abandoned_counts.get(member.user_id, 0),
            utterance_length=_compute_ratio(user_counts["total_units"], user_counts["total_utterances"]),
            copy_rate=_compute_ratio(user_counts["total_copied_units"], user_counts["total_units"]),
            partners=partner_counts[member.user_id],
        )

    return list(map(build_stats, members))


def compute_reviewer_stats(project: Project) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Returns the acceptance, agreement and overturn rates, as (one row for each reviewer, the overall row)."""
    counts: dict[int, Counter[Any]] = defaultdict(Counter)
    individual_verdicts = project.verdicts.filter(basis=Verdict.Basis.READING).order_by()
    groups = individual_verdicts.values_list("reviewer", "decision", "agreed", "overturned")
    for reviewer_id, decision, agreed, overturned, count, timed_count, seconds in groups.annotate(
        count=Count("*"), timed_count=Count("seconds"), total_seconds=Sum("seconds", default=0)
    ):
        counts[reviewer_id].update(
            {
                "verdicts": count,
                decision: count,
                "paired": count * (agreed is not None),
                "agreed": count * bool(agreed),
                "overturned": count * overturned,
                f"paired_{decision}": count * (agreed is not None),
                "timed": timed_count,
                "seconds": seconds,
            }
        )
    answers = GoldAnswer.objects.filter(gold__project=project).exclude(decision="")
    for reviewer_id, decision, is_acceptable in answers.values_list("reviewer", "decision", "gold__is_acceptable"):
        counts[reviewer_id].update(gold=1, gold_right=int((decision == Verdict.Decision.ACCEPT) == is_acceptable))

    def build_stats(verdict_counts: Counter[Any]) -> dict[str, Any]:
        return {
            "verdicts": verdict_counts["verdicts"],
            "paired": verdict_counts["paired"],
            "accepted": _compute_ratio(verdict_counts[Verdict.Decision.ACCEPT], verdict_counts["verdicts"]),
            "agreement": _compute_ratio(verdict_counts["agreed"], verdict_counts["paired"]),
            "overturned": _compute_ratio(verdict_counts["overturned"], verdict_counts["verdicts"]),
            "seconds": _compute_ratio(verdict_counts["seconds"], verdict_counts["timed"]),
            "gold_count": verdict_counts["gold"],
            "gold_right_count": verdict_counts["gold_right"],
        }

    reviewers = User.objects.filter(id__in=counts).order_by("username")
    rows = [{"reviewer": user, **build_stats(counts[user.pk])} for user in reviewers]
    totals = sum(counts.values(), Counter())
    overall = build_stats(totals)
    paired_counts = [totals[f"paired_{decision}"] for decision in Verdict.Decision.values]
    overall["kappa"] = compute_fleiss_kappa(overall["agreement"] or 0, paired_counts)
    return rows, overall


def _compute_ratio(numerator: int, denominator: int) -> float | None:
    return numerator / denominator if denominator else None
