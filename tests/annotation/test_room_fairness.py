from datetime import timedelta

import pytest
from django.utils import timezone, translation

from annotation.guidelines import acknowledge_guidelines, publish_guidelines, render_guidelines
from annotation.models import Room, RoomSettings, Ticket
from annotation.pairing.queue import join_queue
from annotation.progress.member_stats import compute_annotator_stats
from annotation.rooms.deadlines import get_imminent_pauses, sweep_rooms
from annotation.rooms.log import append_server_event
from annotation.rooms.log_reader import load_room_state
from tests.annotation.test_pairing import advance_lobby, enqueue_users
from tests.annotation.test_room_state import get_refusal_code
from tests.support.data import MARATHON
from tests.support.forms import RenderedForm
from tests.support.projects import add_articles, agree_on_scenario, create_client, send_room_command, send_utterances


def backdate_activity(room, **duration):
    past = timezone.now() - timedelta(**duration)
    room.events.update(created_at=past)
    Room.objects.filter(pk=room.pk).update(created_at=past, deadline=timezone.now())


def expire_and_get_charged_usernames(room):
    Room.objects.filter(pk=room.pk, phase="paused").update(deadline=timezone.now())
    sweep_rooms()
    all_stats = compute_annotator_stats(room.project, list(room.project.memberships.all()))
    return [stats.membership.user.username for stats in all_stats if stats.abandoned]


def test_a_delayed_command_does_not_act_on_a_changed_room(room):
    question_number = send_utterances(agree_on_scenario(room), ["你今天跑步了吗"])
    send_room_command(room, "A", "retract")
    send_utterances(room, ["你吃过饭了吗"])
    assert get_refusal_code(room, "B", "say", text="跑了五公里", number=question_number) == "question_changed"
    send_room_command(room, "A", "pause")
    append_server_event(load_room_state(room), "resume")
    assert [get_refusal_code(room, "B", kind, resumed=0) for kind in ("pause", "leave")] == ["out_of_date"] * 2


def test_a_copied_scenario_is_refused(room):
    assert get_refusal_code(room, "A", "propose", text=MARATHON["text"][:150]) == "repetition"


@pytest.mark.parametrize("kinds", [["pause"], ["leave"], ["pause", "leave"]])
@pytest.mark.parametrize(
    ("partner", "expected"), [("present", "first"), ("disconnected", "second"), ("silent", "second")]
)
def test_an_abandoned_room_is_charged_to_whoever_vanished(room, kinds, partner, expected):
    send_utterances(agree_on_scenario(room), ["你今天跑步了吗"])
    if partner == "disconnected":
        room.seats.filter(speaker="B").update(seen_at=timezone.now() - timedelta(minutes=3))
    elif partner == "silent":
        backdate_activity(room, minutes=3)
        room.seats.filter(speaker="A").update(typed_at=timezone.now())
    for kind in kinds:
        send_room_command(room, "A", kind)
    assert expire_and_get_charged_usernames(room) == [expected]


def test_someone_who_tried_to_resume_is_not_charged(room, cast):
    send_room_command(room, "A", "pause")
    join_queue(room.project_id, cast.first.pk, room.pk)
    advance_lobby(room.project, cast.first)
    assert Room.objects.get().abandoned_by == cast.first
    Ticket.objects.update(since=timezone.now() - timedelta(minutes=3))
    advance_lobby(room.project, cast.first)
    assert expire_and_get_charged_usernames(room) == []


@pytest.mark.parametrize(("minutes", "expected"), [(0, "first"), (600, "second")])
def test_leaving_is_not_charged_long_after_the_partners_pause(room, minutes, expected):
    send_room_command(room, "B", "pause")
    backdate_activity(room, minutes=minutes)
    send_room_command(room, "A", "leave")
    assert expire_and_get_charged_usernames(room) == [expected]


def test_an_idle_room_is_warned_and_typing_keeps_it_open(room):
    agree_on_scenario(room)
    backdate_activity(room, minutes=9.5)
    assert list(get_imminent_pauses([room.pk])) == [room.pk]
    backdate_activity(room, minutes=11)
    room.seats.update(typed_at=timezone.now())
    sweep_rooms()
    assert load_room_state(room).phase == "open" and not get_imminent_pauses([room.pk])


def test_guidelines_have_a_text_for_each_language_and_follow_the_thresholds(project, cast):
    form = RenderedForm(create_client(cast.admin).get(f"/p/{project.pk}/settings/guidelines/"), "en")
    form.submit(en=form.values["en"][0] + " Be kind {always}.")
    RoomSettings.objects.update_or_create(project=project, defaults={"min_turns": 6})
    assert "at least 6 turns" in render_guidelines(project) and "Be kind {always}." in render_guidelines(project)
    with translation.override("zh-hans"):
        assert "至少说 6 轮" in render_guidelines(project) and "kind" not in render_guidelines(project)


def test_publishing_guidelines_keeps_the_queue(project, cast):
    add_articles(project, [MARATHON])
    users = [cast.first, cast.second]
    enqueue_users(project, *users)
    queued_at = list(Ticket.objects.order_by("id").values_list("since"))
    advance_lobby(project, *users)
    publish_guidelines(project=project, user=cast.admin, texts={"en": "Be kind."})
    assert [view["state"] for view in advance_lobby(project, *users)] == ["guidelines"] * 2
    for user in users:
        acknowledge_guidelines(project=project, user=user, version=2)
    assert [view["state"] for view in advance_lobby(project, *users)] == ["offered"] * 2
    assert list(Ticket.objects.order_by("id").values_list("since")) == queued_at
