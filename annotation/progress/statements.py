"""Pay statements for a period.

A statement is computed from the ledger, so a past period never changes: a credit is reversed in the period in
which its dialogue is reopened, and a reworked dialogue nets one credit.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from django.db.models import Count, Q, Sum

from annotation.models import Credit, WorkTime
from duologue.accounts.access import Access
from duologue.accounts.models import User
from duologue.database import InArray


@dataclass(frozen=True)
class StatementLine:
    user: User | None  # None for a team's deliveries
    team: str
    rate: Decimal | None
    currency: str
    accepted: int
    reversed_count: int
    kind: str = Credit.Kind.DIALOGUE

    @property
    def kind_label(self) -> str:
        return str(Credit.Kind(self.kind).label)

    @property
    def dialogues(self) -> int:
        return self.accepted - self.reversed_count

    @property
    def amount(self) -> Decimal | None:
        return None if self.rate is None else self.rate * self.dialogues


def build_statement(access: Access, *, start: date, end: date) -> list[StatementLine]:
    """Returns one line for each payee and rate, from `start` to `end` inclusive."""
    credits = Credit.objects.filter(project=access.project, day__range=(start, end))
    if not access.can_manage:
        credits = credits.filter(team=access.team_id) if access.leads_team else credits.filter(user=access.user)
    groups = credits.values_list("team", "user", "rate", "currency", "kind").annotate(
        accepted=Count("quantity", filter=Q(quantity=1)), taken_back=Count("quantity", filter=Q(quantity=-1))
    )
    users = User.objects.in_bulk({row[1] for row in groups} - {None})
    teams = access.project.teams.in_bulk()
    lines = [
        StatementLine(users.get(user_id), str(teams.get(team_id, "")), rate, currency, accepted, reversed_count, kind)
        for team_id, user_id, rate, currency, kind, accepted, reversed_count in groups
    ]
    return sorted(
        lines,
        key=lambda line: (line.team, line.user.username if line.user else "", line.currency, line.kind, line.rate or 0),
    )


@dataclass(frozen=True)
class TimeLine:
    user: User
    hours: float
    hourly_rates: dict[str, Decimal]  # by currency


def build_time_lines(access: Access, lines: Iterable[StatementLine], *, start: date, end: date) -> list[TimeLine]:
    """The time that each visible member spent in rooms and waiting, and what `lines` pay for an hour of it."""
    lines_by_user = defaultdict(list)
    for line in lines:
        lines_by_user[line.user].append(line)
    times = WorkTime.objects.filter(project=access.project, day__range=(start, end))
    times = times.filter(user__in=access.get_visible_memberships().values("user"))
    seconds_by_user = dict(times.values_list("user").annotate(total=Sum("seconds")))
    time_lines = []
    for user in User.objects.filter(InArray("id", list(seconds_by_user))).order_by("username"):
        hours = seconds_by_user[user.pk] / 3600
        totals = sum_by_currency(lines_by_user[user]).items()
        time_lines.append(TimeLine(user, hours, {name: round(total / Decimal(hours), 2) for name, total in totals}))
    return time_lines


def sum_by_currency(lines: Iterable[StatementLine]) -> dict[str, Decimal]:
    totals: dict[str, Decimal] = defaultdict(Decimal)
    for line in lines:
        if line.amount is not None:
            totals[line.currency] += line.amount
    return dict(totals)
