"""Writes to the pairing queue. Each holds the project lock, so matching is atomic across processes."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from annotation.eligibility import WorkBlocker, get_new_room_blockers, get_work_blockers
from annotation.models import PairHistory, Room, RoomSettings, Seat, Ticket
from annotation.pairing.matching import PairingLimits, PairStats, match_partners
from annotation.pairing.seating import open_or_resume_room, record_waits, seat_without_partner
from annotation.rooms.opening import ArticleAllocator
from annotation.rooms.phase_transitions import SILENCE_TIMEOUT
from annotation.rooms.roles import RoleAssigner
from corpus.models import ArticleSettings
from corpus.models.protocols import get_protocol
from duologue.accounts.locks import lock_project

State = Ticket.State

OFFER_TIMEOUT = timedelta(seconds=45)
PRESENCE_TIMEOUT = timedelta(seconds=8)

_SEEN_AT_UPDATE_INTERVAL = timedelta(seconds=3)
_TICKET_TTL = timedelta(minutes=2)  # long enough for a reload or a restart


@contextmanager
def _lock_queue(project_id: int) -> Iterator[tuple[RoomSettings, QuerySet[Ticket]]]:
    with transaction.atomic():
        lock_project(project_id)
        yield RoomSettings.objects.get_or_create(project_id=project_id)[0], Ticket.objects.filter(project=project_id)


def join_queue(project_id: int, user_id: int, paused_room_id: int | None = None) -> None:
    """Queues `user_id` for any partner, or for their partner in the paused room `paused_room_id`."""
    with _lock_queue(project_id) as (settings, tickets):
        seats = Seat.objects.filter(project=project_id, user=user_id)
        blockers = (
            get_work_blockers(project_id, [user_id]) if paused_room_id else get_new_room_blockers(settings, [user_id])
        )
        if blockers or seats.filter(is_active=True).exists():
            return
        if paused_room_id and not seats.filter(room=paused_room_id, room__phase=Room.Phase.PAUSED).exists():
            return
        user_tickets = tickets.filter(user=user_id)
        user_tickets.filter(Q(state=State.MISSED) | Q(state=State.WAITING) & ~Q(resumes=paused_room_id)).delete()
        user_tickets.get_or_create(project_id=project_id, user_id=user_id, defaults={"resumes_id": paused_room_id})


def get_resuming_speakers(room_ids: Collection[int]) -> list[tuple[int, str]]:
    """Returns (room id, speaker) for each speaker who is in the queue to resume one of `room_ids`."""
    tickets = Ticket.objects.filter(resumes__in=room_ids, seen_at__gt=timezone.now() - PRESENCE_TIMEOUT)
    tickets = tickets.filter(resumes__seats__user=F("user")).exclude(state=State.MISSED)
    return list(tickets.values_list("resumes", "resumes__seats__speaker"))


def leave_queue(project_id: int, user_id: int) -> None:
    with _lock_queue(project_id) as (_settings, tickets):
        tickets.filter(user=user_id).delete()
        _withdraw_offers(tickets.filter(partner=user_id))


def accept_offer(project_id: int, user_id: int) -> None:
    """Accepts the user's offer. The second acceptance opens or resumes the room."""
    with _lock_queue(project_id) as (settings, tickets):
        offered_tickets = tickets.filter(user=user_id, state=State.OFFERED, answer_by__gt=timezone.now())
        if not offered_tickets.update(state=State.READY):
            return
        ready_tickets = tickets.filter(Q(user=user_id) | Q(partner=user_id), state=State.READY)
        if len(ready_tickets) < 2:
            return
        if open_or_resume_room(settings, list(ready_tickets)):
            ready_tickets.delete()
        else:
            _withdraw_offers(ready_tickets)


def run_pairing_round(project_id: int, connected_user_ids: Collection[int]) -> None:
    """Runs one round: updates `seen_at` for `connected_user_ids`, deletes stale tickets, and offers partners."""
    if not Ticket.objects.filter(project=project_id).exists():
        return
    now = timezone.now()
    with _lock_queue(project_id) as (settings, tickets):
        _mark_present(project_id, tickets.filter(user__in=connected_user_ids), now)
        resumed_rooms = dict(tickets.values_list("user", "resumes"))
        blockers = get_new_room_blockers(settings, [key for key, room_id in resumed_rooms.items() if not room_id])
        if resuming_ids := [user_id for user_id, room_id in resumed_rooms.items() if room_id]:
            blockers |= get_work_blockers(project_id, resuming_ids)
        # Someone who has new guidelines to read keeps their position in the queue, but gets no offer meanwhile.
        reading_ids = {user_id for user_id, blocker in blockers.items() if blocker == WorkBlocker.GUIDELINES_UNREAD}
        _withdraw_offers(tickets.filter(user__in=reading_ids, state__in=[State.OFFERED, State.READY]))
        tickets.filter(
            Q(seen_at__lt=now - _TICKET_TTL)
            | Q(user__in=blockers.keys() - reading_ids)
            | Q(resumes__phase__in=[Room.Phase.FINISHED, Room.Phase.ABANDONED])
        ).delete()
        tickets.filter(state=State.OFFERED, answer_by__lte=now).update(state=State.MISSED, partner=None, answer_by=None)
        pending_offers = tickets.filter(state__in=[State.OFFERED, State.READY])
        _withdraw_offers(pending_offers.exclude(partner__in=pending_offers.values("user")))
        present_tickets = tickets.filter(state=State.WAITING, seen_at__gt=now - PRESENCE_TIMEOUT)
        waiting_tickets = {ticket.user_id: ticket for ticket in present_tickets.exclude(user__in=reading_ids)}
        for ticket in waiting_tickets.values():
            if ticket.resumes_id and ticket.since < now - SILENCE_TIMEOUT:  # they came back, and have waited
                Room.objects.filter(pk=ticket.resumes_id, abandoned_by=ticket.user_id).update(abandoned_by=None)
        seat_without_partner(settings, waiting_tickets, now)
        if waiting_tickets:
            _offer_partners(settings, tickets, waiting_tickets, now)


def _mark_present(project_id: int, tickets: QuerySet[Ticket], now: datetime) -> None:
    stale_tickets = tickets.filter(seen_at__lt=now - _SEEN_AT_UPDATE_INTERVAL)
    if rows := list(stale_tickets.values_list("user", "seen_at", "state")):
        stale_tickets.update(seen_at=now)
        elapsed = {
            user_id: min(now - seen_at, PRESENCE_TIMEOUT) for user_id, seen_at, state in rows if state != State.MISSED
        }
        record_waits(project_id, {user_id: duration.total_seconds() for user_id, duration in elapsed.items()})


def _withdraw_offers(tickets: QuerySet[Ticket]) -> None:
    tickets.update(state=State.WAITING, partner=None, answer_by=None)


def _offer_partners(
    settings: RoomSettings, tickets: QuerySet[Ticket], waiting_tickets: dict[int, Ticket], now: datetime
) -> None:
    resuming_pairs: list[tuple[int, int]] = []
    for user_id, ticket in waiting_tickets.items():
        if ticket.resumes_id:
            partner_id = Seat.objects.exclude(user=user_id).get(room=ticket.resumes_id).user_id
            partner_ticket = waiting_tickets.get(partner_id)
            is_available = partner_ticket is not None and partner_ticket.resumes_id in (None, ticket.resumes_id)
            if is_available and not any(user_id in pair or partner_id in pair for pair in resuming_pairs):
                resuming_pairs.append((user_id, partner_id))
    resuming_ids = {user_id for pair in resuming_pairs for user_id in pair}
    unpaired_ids = [
        user_id for user_id, ticket in waiting_tickets.items() if not ticket.resumes_id and user_id not in resuming_ids
    ]

    supply = ArticleAllocator(ArticleSettings.get_for_project(settings.project))
    reasons = {user_id: "no_article" for user_id in unpaired_ids if not supply.find_article_id([user_id])}
    seated_ids = list(Seat.objects.filter(project=settings.project_id, is_active=True).values_list("user", flat=True))
    protocol = get_protocol(settings).resolve_model(uses_model=False)
    roles = RoleAssigner(settings, protocol, [*unpaired_ids, *seated_ids])
    reasons |= {user_id: "no_role" for user_id in unpaired_ids if not roles.has_role(user_id)}
    waiting_since = {
        user_id: waiting_tickets[user_id].since.timestamp() for user_id in unpaired_ids if user_id not in reasons
    }
    histories = PairHistory.objects.filter(
        Q(first__in=waiting_since) | Q(second__in=waiting_since), project=settings.project_id
    )
    rows = histories.values_list("first", "second", "rooms", "last_at") if len(waiting_since) > 1 else []
    result = match_partners(
        waiting_since,
        active_user_ids={*waiting_since, *seated_ids},
        history={
            (first_id, second_id): PairStats(room_count, last_at.timestamp())
            for first_id, second_id, room_count, last_at in rows
        },
        limits=PairingLimits(settings.pair_cap, settings.cooldown_minutes * 60, settings.pairing_timeout_seconds),
        now=now.timestamp(),
        has_shared_article=lambda *user_ids: supply.find_article_id(user_ids) is not None,
        can_pair=roles.can_pair,
    )
    for pair in resuming_pairs + result.pairs:
        for user_id, partner_id in (pair, pair[::-1]):
            tickets.filter(user=user_id).update(state=State.OFFERED, partner=partner_id, answer_by=now + OFFER_TIMEOUT)
    for user_id, reason in (reasons | result.reasons).items():
        if waiting_tickets[user_id].reason != reason:
            tickets.filter(user=user_id).update(reason=reason)
