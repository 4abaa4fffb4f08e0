"""Exports approvals and bonuses for a platform's bulk tools, each amount once."""

from datetime import timedelta
from decimal import Decimal

from django.db import transaction
from django.db.models import Sum
from django.utils.translation import gettext as _

from annotation.crowd.funnel import get_online_ids
from annotation.ledger import sum_earnings
from annotation.models import JoinLink, Outcome, Participant, PaymentExport, Payout
from duologue.accounts.audit import Action, record_audit_entry
from duologue.accounts.locks import lock_project
from duologue.accounts.models import User
from duologue.errors import BadInput

MAX_ROWS_PER_EXPORT = 200

_ABSENCE_TIMEOUT = timedelta(days=1)

Kind = PaymentExport.Kind


def get_due_payments(link: JoinLink) -> dict[str, dict[Participant, Decimal]]:
    """For each kind of export, the amounts that no file has held yet.

    An approval pays `base_reward`, which counts towards the earnings. So it is held back from whoever may still finish.
    """
    participants = list(link.participants.exclude(external_id="").order_by("pk"))
    payouts = Payout.objects.filter(export__link=link)
    approved_ids = set(payouts.filter(export__kind=Kind.APPROVALS).values_list("participant", flat=True))
    paid = dict(payouts.values_list("participant").annotate(total=Sum("amount")))
    approvals = {
        row: link.base_reward for row in participants if row.outcome == Outcome.DONE and row.pk not in approved_ids
    }
    earnings = sum_earnings(link.project_id, [row.pk for row in participants])
    active_ids = get_online_ids(link, _ABSENCE_TIMEOUT)
    balances = {
        row: earnings[row.pk] - paid.get(row.pk, 0) - link.base_reward * (row in approvals or row.pk in active_ids)
        for row in participants
    }
    return {Kind.APPROVALS: approvals, Kind.BONUSES: {row: amount for row, amount in balances.items() if amount > 0}}


@transaction.atomic
def create_export(link: JoinLink, kind: str, actor: User | None) -> PaymentExport:
    lock_project(link.project_id)
    link.refresh_from_db()
    rows = list(get_due_payments(link)[kind].items())[:MAX_ROWS_PER_EXPORT]
    if not rows:
        raise BadInput(_("Nothing is due that has not been exported already."))
    lines = [row.external_id + (f",{amount:.2f}" if kind == Kind.BONUSES else "") for row, amount in rows]
    export = link.exports.create(kind=kind, content="".join(f"{line}\n" for line in lines))
    Payout.objects.bulk_create(Payout(export=export, participant=row, amount=amount) for row, amount in rows)
    record_audit_entry(link.project_id, actor, Action.CROWD, f"#{link.pk}", **{str(kind): len(rows)})
    erase_settled_ids(link)
    return export


def erase_settled_ids(link: JoinLink) -> None:
    """A removed participant's platform id is kept only until what they are owed has been exported."""
    removed = link.participants.filter(user__is_active=False).exclude(external_id="")
    if removed.exists():
        owed_ids = [row.pk for amounts in get_due_payments(link).values() for row in amounts]
        removed.exclude(pk__in=owed_ids).update(external_id="")
