"""The only writer of credits, and of the time worked for them."""

from collections.abc import Collection, Sequence
from datetime import date
from decimal import Decimal
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
from django.db import transaction
from django.db.models import F, QuerySet, Sum
from django.utils import timezone

from annotation.models import Credit, PaySettings, TeamRate, WorkTime
from corpus.models import Authorship, Dialogue
from corpus.reports.dialogue_selection import DialogueSelection
from duologue.accounts.audit import Action, record_audit_entry, save_settings
from duologue.accounts.locks import lock_project
from duologue.accounts.models import Membership, Project, User
from duologue.arrays import fetch_int_column
from duologue.database import InArray


def credit_dialogues(project_id: int, dialogues: Sequence[Dialogue]) -> None:
    """Credits each author, or the team that delivered the dialogue, once. The caller holds the project's lock."""
    paid_ids = {row["dialogue_id"] for row in _get_balances(dialogues)}
    unpaid = [dialogue for dialogue in dialogues if dialogue.pk not in paid_ids]
    authors = list(Authorship.objects.filter(dialogue__in=unpaid).exclude(speaker="").values_list("dialogue", "user"))
    members = Membership.objects.filter(project=project_id, user__in={user_id for _dialogue_id, user_id in authors})
    team_ids = dict(members.values_list("user", "team"))
    payees: list[tuple[int, int | None, int | None]] = [
        (dialogue_id, user_id, team_ids.get(user_id)) for dialogue_id, user_id in authors
    ]
    payees += [
        (dialogue.pk, None, dialogue.team_id) for dialogue in unpaid if dialogue.origin == Dialogue.Origin.DELIVERY
    ]
    settings = PaySettings.get_for_project(project_id)
    team_rates = get_team_rates(project_id)
    Credit.objects.bulk_create(
        _build_credit(
            settings, team_rates.get(team_id, settings.rate), dialogue_id=dialogue_id, user_id=user_id, team_id=team_id
        )
        for dialogue_id, user_id, team_id in payees
    )


def _build_credit(settings: PaySettings, rate: Decimal | None, **fields: Any) -> Credit:
    price = {} if rate is None else {"rate": rate, "currency": settings.currency}
    return Credit(project_id=settings.project_id, day=timezone.localdate(), quantity=1, **price, **fields)


def get_team_rates(project_id: int) -> dict[int | None, Decimal]:
    return dict(TeamRate.objects.filter(team__project=project_id).values_list("team", "rate"))


def get_dialogue_rate(settings: PaySettings, team_id: int | None) -> Decimal | None:
    return get_team_rates(settings.project_id).get(team_id, settings.rate)


def credit_extra(membership: Membership, kind: Credit.Kind, amount: Decimal, *, max_count: int) -> None:
    """Credits work that is no accepted dialogue. Nobody reviews it, so a user gets `max_count` of a `kind` at most.

    The caller holds the project's lock.
    """
    fields = {"user_id": membership.user_id, "kind": kind}
    if amount and Credit.objects.filter(project=membership.project_id, dialogue=None, **fields).count() < max_count:
        settings = PaySettings.get_for_project(membership.project_id)
        _build_credit(settings, amount, team_id=membership.team_id, **fields).save()


def sum_earnings(project_id: int, user_ids: Collection[int]) -> dict[int, Decimal]:
    """Each user's balance, in the project's currency."""
    currency = PaySettings.get_for_project(project_id).currency
    credits = Credit.objects.filter(InArray("user", list(user_ids)), project=project_id, currency=currency)
    totals: dict[int, Decimal] = dict.fromkeys(user_ids, Decimal("0.00"))
    for user_id, rate, quantity in credits.values_list("user", "rate").annotate(total=Sum("quantity")):
        totals[user_id] += (rate or 0) * quantity
    return totals


def add_work_time(project_id: int, user_id: int, seconds: float) -> None:
    """The caller holds the project's lock."""
    fields = {"project_id": project_id, "user_id": user_id, "day": timezone.localdate()}
    if seconds > 0 and not WorkTime.objects.filter(**fields).update(seconds=F("seconds") + seconds):
        WorkTime.objects.create(seconds=seconds, **fields)


def reverse_credits(project_id: int, dialogues: Sequence[Dialogue]) -> None:
    """Reverses each balance with its original payee, team and rate. The caller holds the project's lock."""
    Credit.objects.bulk_create(
        Credit(project_id=project_id, day=timezone.localdate(), quantity=-row.pop("balance"), **row)
        for row in _get_balances(dialogues)
    )


def _get_balances(dialogues: Sequence[Dialogue]) -> list[dict]:
    credits = Credit.objects.filter(dialogue__in=dialogues, kind=Credit.Kind.DIALOGUE)
    groups = credits.values("dialogue_id", "user_id", "team_id", "rate", "currency").annotate(balance=Sum("quantity"))
    return list(map(dict, groups.exclude(balance=0)))


def get_unpriced_credits(project_id: int, until: date) -> QuerySet[Credit]:
    """Returns the credits without a rate up to `until`.

    Includes later ones of the same dialogues, so that a reversal gets the rate of the credit that it reverses.
    """
    unpriced = Credit.objects.filter(project=project_id, rate=None)
    return unpriced.filter(dialogue__in=unpriced.filter(day__lte=until).values("dialogue"))


@transaction.atomic
def set_rate(*, project_id: int, actor: User, rate: Decimal, currency: str, price_until: date | None) -> None:
    """Sets the rate of future credits, and of the credits up to `price_until` that have no rate."""
    lock_project(project_id)
    settings = PaySettings.get_for_project(project_id)
    settings.rate = rate
    settings.currency = currency
    save_settings(settings, ["rate", "currency"], actor)
    if not price_until:
        return
    count = get_unpriced_credits(project_id, price_until).update(rate=rate, currency=currency)
    if count:
        record_audit_entry(
            project_id, actor, Action.SETTINGS, "PaySettings", priced_credits=count, rate=rate, currency=currency
        )


def compute_costs(project: Project, selection: DialogueSelection, **kwargs: Any) -> dict[str, Any]:
    """The report's `cost`: for each currency, the priced credits of the selected dialogues."""
    credits = Credit.objects.filter(project=project, rate__isnull=False, dialogue__isnull=False)
    prices = sorted(credits.values_list("currency", "rate").distinct())
    costs = []
    for currency, currency_prices in groupby(prices, itemgetter(0)):
        total = Decimal(0)
        balances = np.zeros(len(selection.dialogues), np.int64)
        for _currency, rate in currency_prices:
            # One signed integer for each credit is faster to fetch than its columns.
            signed_ids = fetch_int_column(credits.filter(currency=currency, rate=rate), F("dialogue") * F("quantity"))
            dialogue_ids, inverse = np.unique(np.abs(signed_ids), return_inverse=True)
            quantities = selection.look_up(dialogue_ids, np.bincount(inverse, np.sign(signed_ids)).astype(np.int64))
            balances += quantities
            total += rate * int(quantities.sum())
        if count := int(np.count_nonzero(balances)):
            amount = float(total)
            costs.append({"currency": currency, "total": amount, "dialogues": count, "per_dialogue": amount / count})
    return {"cost": costs}
