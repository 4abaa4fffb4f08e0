"""Builds the lobby's template context for each user."""

from collections.abc import Collection
from math import ceil
from typing import Any

from django.urls import reverse
from django.utils import timezone

from annotation.crowd.aliases import get_alias
from annotation.crowd.room_outcomes import get_required_count
from annotation.eligibility import WorkBlocker, get_new_room_blockers
from annotation.guidelines import get_guidelines_version
from annotation.models import CrowdSettings, Participant, PaySettings, Room, RoomSettings, Seat, Ticket
from annotation.pairing.queue import PRESENCE_TIMEOUT
from annotation.progress.dashboard import get_median_wait
from corpus.models.protocols import get_protocol
from duologue.accounts.models import User

_MAX_LISTED_NAMES = 12
_RECENT_ROOM_COUNT = 20


def _get_headline(room: Room, user_id: int) -> str:
    """Returns "" for a speaker who sees neither text nor title, since the language is not known yet."""
    speaker = next(seat.speaker for seat in room.seats.all() if seat.user_id == user_id)
    visibility = get_protocol(room).get_speaker(speaker).article_visibility
    return {"article": room.article.headline, "title": room.article.title, "none": ""}[visibility]


def _build_crowd_context(room_settings: RoomSettings) -> dict[str, Any]:
    project_id = room_settings.project_id
    settings = CrowdSettings.get_for_project(project_id)
    median_wait = get_median_wait(project_id, _RECENT_ROOM_COUNT)
    return {
        "required_count": get_required_count(settings, room_settings),
        "expected_minutes": None if median_wait is None else round(median_wait / 60),
        "max_minutes": ceil(settings.max_wait_seconds / 60),
        "wait_rate": settings.wait_rate and f"{settings.wait_rate} {PaySettings.get_for_project(project_id).currency}",
        "has_fallback": get_protocol(room_settings).has_fallback,
    }


def build_lobby_contexts(project_id: int, user_ids: Collection[int]) -> dict[int, dict[str, Any]]:
    """Returns a context for each of `user_ids`. They hold plain values, so an unchanged one can skip rendering."""
    now = timezone.now()
    tickets = {
        ticket.user_id: ticket for ticket in Ticket.objects.filter(project=project_id).select_related("user", "partner")
    }
    present_tickets = [
        ticket
        for ticket in tickets.values()
        if ticket.state != Ticket.State.MISSED and ticket.seen_at > now - PRESENCE_TIMEOUT
    ]
    active_seats = Seat.objects.filter(project=project_id, is_active=True).order_by("user")
    seated_users = {
        user_id: (room_id, name or username)
        for user_id, room_id, name, username in active_seats.values_list("user", "room", "user__name", "user__username")
    }
    paused_seats = Seat.objects.filter(room__project=project_id, room__phase=Room.Phase.PAUSED, user__in=user_ids)
    paused_rooms = list(
        Room.objects.filter(project=project_id, phase=Room.Phase.PAUSED)
        .filter(id__in=paused_seats.values("room"))
        .select_related("article", "protocol")
        .prefetch_related("seats__user")
        .order_by("id")
    )
    settings = RoomSettings.objects.select_related("project", "protocol").get_or_create(project_id=project_id)[0]
    has_model = bool(get_protocol(settings).model_speaker)
    blockers = get_new_room_blockers(settings, user_ids)
    participants = Participant.objects.filter(project=project_id, user__in=user_ids).in_bulk()
    crowd_context = _build_crowd_context(settings) if participants else {}

    def build_context(user_id: int) -> dict[str, Any]:
        if user_id in seated_users:
            return {"go": reverse("annotation:room", args=[project_id, seated_users[user_id][0]])}
        ticket = tickets.get(user_id)
        has_finished = blockers.get(user_id) == WorkBlocker.NOT_CHATTING
        if has_finished and not any(seat.user_id == user_id for room in paused_rooms for seat in room.seats.all()):
            return {"go": reverse("participation", args=[project_id])}
        if blockers.get(user_id) == WorkBlocker.GUIDELINES_UNREAD and not ticket:
            return {"go": reverse("annotation:guidelines", args=[project_id])}
        if blockers.get(user_id) == WorkBlocker.GUIDELINES_UNREAD:
            return {"state": "guidelines", "project_id": project_id, "version": get_guidelines_version(project_id)}
        participant = participants.get(user_id)

        def get_name(user: User) -> str:
            return get_alias(settings.project, user.pk) if participant else str(user)

        idle_state = "limit" if blockers.get(user_id) == WorkBlocker.LIMIT_REACHED or has_finished else "idle"
        context = {
            "project_id": project_id,
            "state": ticket.state if ticket else idle_state,
            "reason": ticket and ("resume" if ticket.resumes_id and ticket.reason != "no_worker" else ticket.reason),
            "has_model": has_model,
            "partner": ticket and ticket.partner and get_name(ticket.partner),
            "answer_by": ticket and ticket.answer_by,
            "paused": [
                {
                    "id": room.pk,
                    "headline": _get_headline(room, user_id),
                    "partner": next((get_name(seat.user) for seat in room.seats.all() if seat.user_id != user_id), ""),
                    "until": room.deadline,
                    "partner_waits": any(
                        other_ticket.resumes_id == room.pk and other_ticket.user_id != user_id
                        for other_ticket in present_tickets
                    ),
                    "chosen": bool(ticket and ticket.resumes_id == room.pk),
                }
                for room in paused_rooms
                if any(seat.user_id == user_id for seat in room.seats.all())
            ],
        }
        if participant:  # strangers see no names, and so their page changes less often
            fields = ("stage", "dialogue_count", "has_lost_partner")
            return context | {"crowd": crowd_context | {name: getattr(participant, name) for name in fields}}
        waiting_names = sorted(str(other.user) for other in present_tickets if other.user_id != user_id)
        return context | {
            "waiting": waiting_names[:_MAX_LISTED_NAMES],
            "waiting_count": len(waiting_names),
            "chatting": [name for _room_id, name in list(seated_users.values())[:_MAX_LISTED_NAMES]],
            "chatting_count": len(seated_users),
        }

    return {user_id: build_context(user_id) for user_id in user_ids}
