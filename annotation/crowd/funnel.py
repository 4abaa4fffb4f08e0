"""How far a link's arrivals got, and who is online."""

from collections import Counter
from datetime import timedelta
from itertools import pairwise
from typing import Any

from django.db.models import Exists, OuterRef, Q
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from annotation.models import JoinLink, Outcome, Participant, Payout, Room, Seat, Ticket

STEP_LABELS = {
    "arrived": _("Arrived"),
    "consented": _("Consented"),
    "approved": _("Approved"),
    "qualified": _("Qualified"),
    "paired": _("Paired"),
    "finished_one": _("Finished a dialogue"),
    "done": _("Done"),
    "paid": _("Payment exported"),
}

_ONLINE_PERIOD = timedelta(minutes=1)

Stage = Participant.Stage


def get_online_ids(link: JoinLink, period: timedelta = _ONLINE_PERIOD) -> set[int]:
    """Those without an outcome who were seen within `period`."""
    cutoff = timezone.now() - period
    tickets = Ticket.objects.filter(project=link.project_id, seen_at__gt=cutoff).values("user")
    seats = Seat.objects.filter(user__participant__link=link, seen_at__gt=cutoff).values("user")
    is_seen = Q(seen_at__gt=cutoff) | Q(user__in=tickets) | Q(user__in=seats)
    return set(link.participants.filter(is_seen, outcome="").values_list("pk", flat=True))


def build_funnel(link: JoinLink) -> dict[str, Any]:
    """Each step counts those who passed it and every step before. `dropped` is the difference to the one before."""
    was_paired = Exists(Seat.objects.filter(user=OuterRef("user"), room__kind=Room.Kind.CROWD))
    was_paid = Exists(Payout.objects.filter(participant=OuterRef("pk")))
    rows = link.participants.values_list("stage", "outcome", "dialogue_count", was_paired, was_paid)
    counts: Counter[str] = Counter()
    for stage, outcome, dialogue_count, is_paired, is_paid in rows:
        is_done = outcome == Outcome.DONE
        counts.update(
            consented=1,
            approved=int(stage != Stage.APPROVAL),
            qualified=int(stage in (Stage.WORK, Stage.QUESTIONNAIRE)),
            paired=int(is_paired),
            finished_one=int(dialogue_count > 0),
            done=int(is_done),
            paid=int(is_done and is_paid),
        )
    counts["arrived"] = max(link.arrival_count, counts["consented"] + link.declined_count)
    steps = [step for step in STEP_LABELS if step != "approved" or link.needs_approval]
    outcomes = Counter(row[1] for row in rows) + Counter({Outcome.NO_CONSENT: link.declined_count})
    return {
        "steps": [
            {"step": step, "count": counts[step], "dropped": counts[previous] - counts[step]}
            for previous, step in pairwise([steps[0], *steps])
        ],
        "outcomes": {outcome: outcomes[outcome] for outcome in Outcome.values},
        "online_count": len(get_online_ids(link)),
    }
