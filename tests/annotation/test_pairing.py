from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.db.models import F
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from annotation.guidelines import acknowledge_guidelines, publish_guidelines, render_guidelines
from annotation.models import Room, RoomEvent, Seat, Ticket
from annotation.pairing import queue
from annotation.pairing.lobby import build_lobby_contexts
from annotation.pairing.matching import PairingLimits, PairStats, match_partners
from annotation.rooms.deadlines import close_room, sweep_rooms
from annotation.rooms.log_reader import load_room_state
from corpus.models import ArticleSettings
from tests.support.data import ARTICLES, MARATHON, MARATHON_UTTERANCES, generate_labelled_news
from tests.support.projects import (
    add_articles,
    agree_on_scenario,
    create_member,
    create_room,
    make_cast,
    send_room_command,
    send_utterances,
)
from tests.support.servers import wait_until


def run_matching(waiting_since, history, *, seated_ids=(), now=0):
    limits = PairingLimits(max_extra_rooms=2, cooldown_seconds=3600, timeout_seconds=90)
    return match_partners(
        waiting_since,
        active_user_ids={*waiting_since, *seated_ids},
        history=history,
        limits=limits,
        now=now,
        has_shared_article=lambda *user_ids: True,
    )


def test_least_frequent_partner_is_preferred():
    assert run_matching({1: 0, 2: 1, 3: 2}, {(1, 2): PairStats(1, -9000)}, now=2).pairs == [(1, 3)]


def test_cooldown_relaxes_over_time_and_does_not_apply_to_a_team_of_two():
    history = {(1, 2): PairStats(1, -600)}
    assert run_matching({1: 0, 2: 0}, history, seated_ids=[3, 4], now=30) == ([], {1: "variety", 2: "variety"})
    assert run_matching({1: 0, 2: 0}, history, seated_ids=[3, 4], now=80).pairs == [(1, 2)]
    assert run_matching({1: 0, 2: 0}, {(1, 2): PairStats(500, -1)}).pairs == [(1, 2)]


@given(
    st.dictionaries(st.integers(0, 9), st.integers(-200, 0)),
    st.dictionaries(
        st.tuples(st.integers(0, 9), st.integers(0, 9)), st.builds(PairStats, st.integers(0, 9), st.integers(-9000, 0))
    ),
)
def test_each_user_is_paired_once_or_has_a_reason_and_limits_end_at_the_timeout(waiting_since, history):
    result = run_matching(waiting_since, history, seated_ids=range(10))
    assert sorted([user_id for pair in result.pairs for user_id in pair] + list(result.reasons)) == sorted(
        waiting_since
    )
    assert len(result.reasons) < 2 or all(waiting_since[user_id] > -90 for user_id in result.reasons)


def advance_lobby(project, *users):
    user_ids = [user.pk for user in users]
    queue.run_pairing_round(project.pk, user_ids)
    return list(build_lobby_contexts(project.pk, user_ids).values())


def enqueue_users(project, *users):
    for user in users:
        queue.join_queue(project.pk, user.pk)


def advance_time(**delta):
    """Simulates elapsed time by subtracting `timedelta(**delta)` from the stored timestamps."""
    columns = {Ticket: "since seen_at answer_by", Room: "created_at deadline", Seat: "seen_at", RoomEvent: "created_at"}
    for model, names in columns.items():
        model.objects.update(**{name: F(name) - timedelta(**delta) for name in names.split()})


def test_lobby_shows_the_wait_reason_and_a_room_opens_after_both_accept(project, cast):
    enqueue_users(project, cast.first)
    assert advance_lobby(project, cast.first)[0]["reason"] == "no_article"
    add_articles(project, [MARATHON])
    waiting_context, idle_context = advance_lobby(project, cast.first, cast.second)
    assert (waiting_context["reason"], idle_context["waiting"]) == ("alone", ["first"])
    enqueue_users(project, cast.second)
    assert [view["partner"] for view in advance_lobby(project, cast.first, cast.second)] == ["second", "first"]
    queue.accept_offer(project.pk, cast.first.pk)
    assert not project.rooms.exists()
    queue.accept_offer(project.pk, cast.second.pk)
    assert advance_lobby(project, cast.first) == [{"go": f"/p/{project.pk}/rooms/{project.rooms.get().pk}/"}]


def test_absent_users_are_not_paired_and_their_partner_stays_queued(project, cast):
    add_articles(project, [MARATHON])
    enqueue_users(project, cast.first)
    advance_time(seconds=20)
    enqueue_users(project, cast.second)
    assert advance_lobby(project, cast.second)[0]["state"] == "waiting"
    assert advance_lobby(project, cast.first, cast.second)[1]["state"] == "offered"
    queue.accept_offer(project.pk, cast.second.pk)
    advance_time(seconds=50)
    assert [view["state"] for view in advance_lobby(project, cast.first, cast.second)] == ["missed", "waiting"]
    assert project.articles.get().used_slot_count == 0


def test_new_guidelines_must_be_acknowledged_before_queueing(project, cast):
    assert all(word in render_guidelines(project) for word in ("10 turns", "scenario", "naturally", "smooth"))
    publish_guidelines(project=project, user=cast.admin, texts={"en": "Be kind."})
    version = 2
    acknowledge_guidelines(project=project, user=cast.first, version=version)
    acknowledge_guidelines(project=project, user=cast.second, version=version - 1)
    enqueue_users(project, cast.first, cast.second)
    assert [view.get("go") for view in advance_lobby(project, cast.first, cast.second)] == [
        None,
        f"/p/{project.pk}/guidelines/",
    ]


def test_article_assignment_respects_quotas_avoids_repeats_and_alternates_openers(project):
    add_articles(project, generate_labelled_news(3, ["体育", "科技"]))
    ArticleSettings.get_for_project(project).apply_changes({"quotas": {"sports": 4}}).save()
    users = [create_member(project, f"p{number}", "annotator") for number in range(8)]
    for _round in range(8):
        for first_user, second_user in zip(users[::2], users[1::2], strict=True):
            create_room(project, first_user, second_user)
        Seat.objects.update(is_active=False)
    assert Counter(project.rooms.values_list("article__topic", flat=True)) == {"sports": 4, "technology": 9}
    assert all(article.used_slot_count == article.rooms.count() <= 3 for article in project.articles.all())
    for user in users:
        speakers = Counter(user.seats.values_list("speaker", flat=True))
        assert abs(speakers["A"] - speakers["B"]) <= 1


def test_concurrent_pairing_seats_each_user_exactly_once(transactional_db):
    project = make_cast().project
    add_articles(project, generate_labelled_news(2, ["体育"]))
    user_ids = [create_member(project, f"p{number}", "annotator").pk for number in range(12)]

    def queue_until_seated(user_id):
        def try_to_get_seat():
            queue.run_pairing_round(project.pk, user_ids)
            queue.accept_offer(project.pk, user_id)
            return Seat.objects.filter(user=user_id).exists()

        queue.join_queue(project.pk, user_id)
        wait_until(try_to_get_seat)
        connection.close()

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(queue_until_seated, user_ids))
    assert sorted(Seat.objects.values_list("user", flat=True)) == user_ids
    assert list(project.articles.values_list("used_slot_count", flat=True)) == [3, 3]


def get_phase_after_sweep(room):
    sweep_rooms()
    room.refresh_from_db()
    return room.phase


@pytest.mark.parametrize("absent_speaker", ["", "A"])
def test_absent_or_idle_partner_pauses_the_room_after_ten_minutes(room, absent_speaker):
    agree_on_scenario(room)
    advance_time(minutes=9)
    send_utterances(room, MARATHON_UTTERANCES[:1])
    advance_time(minutes=9 if not absent_speaker else 0.5)
    Seat.objects.exclude(speaker=absent_speaker).update(seen_at=timezone.now())
    assert get_phase_after_sweep(room) == "open"
    advance_time(minutes=1.5)
    assert get_phase_after_sweep(room) == "paused"
    assert room.stopped_by.username == ("first" if absent_speaker else "second")
    assert not Seat.objects.filter(is_active=True).exists() and room.article.used_slot_count == 1


def test_paused_room_can_be_resumed_only_by_its_speakers(room, project, cast):
    add_articles(project, ARTICLES[1:3])
    send_utterances(agree_on_scenario(room), MARATHON_UTTERANCES[:3])
    send_room_command(room, "B", "pause")
    queue.join_queue(project.pk, cast.third.pk, room.pk)
    assert not Ticket.objects.exists()
    queue.join_queue(project.pk, cast.first.pk, room.pk)
    enqueue_users(project, cast.third)
    first, second, _third = advance_lobby(project, cast.first, cast.second, cast.third)
    assert (first["reason"], second["paused"][0]["partner_waits"]) == ("resume", True)
    enqueue_users(project, cast.second)
    advance_lobby(project, cast.first, cast.second, cast.third)
    for user in (cast.first, cast.second):
        queue.accept_offer(project.pk, user.pk)
    assert (
        get_phase_after_sweep(room) == "open"
        and len(load_room_state(room).utterance_events) == 3
        and project.rooms.count() == 1
    )


@pytest.mark.parametrize(
    "end_room", [lambda room: advance_time(hours=24), close_room, lambda room: send_room_command(room, "A", "leave")]
)
def test_abandoned_room_keeps_its_transcript_and_releases_its_article_slot(room, end_room):
    send_utterances(agree_on_scenario(room), MARATHON_UTTERANCES[:3])
    send_room_command(room, "A", "pause")
    end_room(room)
    assert (get_phase_after_sweep(room), room.article.used_slot_count, len(load_room_state(room).utterance_events)) == (
        "abandoned",
        0,
        3,
    )
