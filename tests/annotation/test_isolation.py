"""Slow work stays outside write transactions, and a room's limits agree with those of its pages and sockets."""

import asyncio
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from annotation.live import send_queue
from annotation.live.sockets import MAX_SOCKETS_PER_USER, TOO_MANY_SOCKETS_CLOSE_CODE
from annotation.review import analysis
from annotation.review.diff import diff_revisions
from annotation.review.drafts import get_draft
from annotation.review.submission import analyse_content
from annotation.rework import editing
from annotation.rooms import commands
from annotation.rooms.commands import MAX_UTTERANCES, CommandRefused
from annotation.rooms.log import append_rework_events, append_server_event
from annotation.rooms.log_reader import load_room_state
from annotation.rooms.state import Event, RoomState
from annotation.rules import Rules
from corpus.dialogues.transcripts import dump_transcript
from corpus.models import Revision
from duologue import tracker
from duologue.accounts import roster
from duologue.accounts.models import User
from duologue.accounts.roster import add_roster_members
from duologue.accounts.roster_files import RosterEntry
from duologue.text.turns import build_utterance_records
from tests.annotation.test_sockets import wait_for_close_code
from tests.support.data import MARATHON, MARATHON_UTTERANCES, SCENARIO, build_delivery_record, build_utterances
from tests.support.forms import RenderedForm
from tests.support.projects import (
    add_articles,
    agree_on_scenario,
    create_client,
    create_finished_dialogue,
    deliver_records,
    get_user_access,
    send_room_command,
    submit_review,
)
from tests.support.sockets import SocketClient, get_room_socket_path


def fill_room(room, texts):
    state = load_room_state(room)
    content = analysis.DialogueContent(SCENARIO, build_utterance_records(build_utterances(texts)))
    assert append_rework_events(state, "A", content, {}) and append_server_event(load_room_state(room), "resume")


def test_rooms_rework_and_deliveries_analyse_once_and_before_their_transaction(transactional_db, cast, monkeypatch):
    in_transaction = []
    check_dialogue = analysis.check_dialogue

    def record_check(*arguments, **options):
        in_transaction.append(connection.in_atomic_block)
        return check_dialogue(*arguments, **options)

    monkeypatch.setattr(analysis, "check_dialogue", record_check)
    add_articles(cast.project, [MARATHON])
    dialogue = create_finished_dialogue(cast.project, cast.first, cast.second)
    submit_review(cast.reviewer, dialogue, "return")
    for user in (cast.first, cast.second):
        editing.confirm_draft(dialogue=dialogue, user=user, version=1)
    submit_review(cast.reviewer, dialogue, "return")
    editing.reopen_room(dialogue=dialogue, user=cast.first)
    reprint = MARATHON | {"title": "转载"}
    results = deliver_records(
        cast.project, [build_delivery_record(0), build_delivery_record(0, id="copy", article=reprint)]
    )
    assert in_transaction == [False] * 6
    assert [{"kind": "near_duplicate"} in result["flags"] for result in results] == [False, True]


def test_an_analysis_is_repeated_if_the_content_has_changed(project, cast):
    add_articles(project, [MARATHON])
    dialogue = create_finished_dialogue(project, cast.first, cast.second)
    content = analysis.DialogueContent(SCENARIO, dialogue.revision.records)
    earlier = analyse_content(dialogue, content)
    rekeyed = content._replace(utterances=[record | {"key": f"k{record['key']}"} for record in content.utterances])
    assert analyse_content(dialogue, rekeyed, earlier) is earlier
    assert analyse_content(dialogue, content._replace(scenario=""), earlier).get_violations(content) == [
        ("scenario", None)
    ]


def test_thousands_of_phone_numbers_become_one_flag_for_each_utterance(project):
    texts = ["，".join(f"打138{turn:04}{index:04}" for index in range(40)) for turn in range(20)]
    deliver_records(project, [build_delivery_record(0, utterances=build_utterances(texts))])
    spans = project.dialogues.get().revision.flags.filter(kind="personal_data").values_list("details", flat=True)
    assert [(span["start"], span["end"]) for span in spans] == [(1, len(text)) for text in texts]


def test_a_roster_is_written_in_short_transactions(transactional_db, cast, monkeypatch):
    monkeypatch.setattr(tracker, "_TRANSACTION_SECONDS", 0)
    commits = []
    commit = connection.commit
    monkeypatch.setattr(connection, "commit", lambda: commits.append(commit()))
    entries = [RosterEntry(number, f"person{number}", "", ["annotator"], "") for number in range(3)]
    assert (
        len(add_roster_members(access=get_user_access(cast.project, cast.admin), entries=entries)) == len(commits) == 3
    )


def test_a_roster_row_that_becomes_invalid_does_not_stop_the_others(cast, monkeypatch):
    entries = [RosterEntry(number, f"person{number}", "Lin", ["annotator"], "") for number in range(3)]
    access = get_user_access(cast.project, cast.admin)
    preview = roster.preview_roster(access, entries)
    monkeypatch.setattr(roster, "preview_roster", lambda *_arguments: preview)
    User.objects.create(username="person1", name="Someone else")
    first, error, last = add_roster_members(access=access, entries=entries)
    assert first.link and last.link and str(error).startswith("Row 1 was not added")


@pytest.mark.parametrize("seed", range(3))
def test_a_retraction_restores_the_counts_without_reading_earlier_utterances(room, seed, monkeypatch):
    rng = random.Random(seed)
    state = load_room_state(room)
    tokenized_texts = []
    tokenize = Rules.tokenize
    monkeypatch.setattr(Rules, "tokenize", lambda rules, text: tokenized_texts.append(text) or tokenize(rules, text))
    for number in range(1, 80):
        kind = "retract" if state.retractable and rng.random() < 0.5 else "say"
        text = rng.choice([*MARATHON_UTTERANCES[:6], "嗯", "好的", "哈哈"])
        state.apply(Event(room.pk, number, str(number), state.next_speaker, kind, {"text": text}))
        tokenized_texts.clear()
        status = state.get_status()
        assert len(tokenized_texts) == (kind == "say")
        replayed = RoomState(room.pk, state.rules)
        for event in state.events:
            replayed.apply(event)
        assert status == replayed.get_status()


def test_proposals_and_events_are_limited_but_the_room_can_still_end(room, monkeypatch):
    monkeypatch.setattr(commands, "MAX_PROPOSALS", 1)
    monkeypatch.setattr(commands, "MAX_EVENTS", 2)
    proposal = send_room_command(room, "A", "propose", text=SCENARIO)
    with pytest.raises(CommandRefused, match="too_many_proposals"):
        send_room_command(room, "A", "propose", text=SCENARIO)
    send_room_command(room, "B", "accept", number=proposal.number)
    with pytest.raises(CommandRefused, match="room_full"):
        send_room_command(room, "A", "say", text="你好")
    send_room_command(room, "A", "leave")
    assert room.phase == "abandoned"


@pytest.mark.slow
def test_a_full_room_is_reviewed_and_reworked_through_its_forms(room, cast):
    fill_room(
        room, [*MARATHON_UTTERANCES, *(f"第{number}句话" for number in range(len(MARATHON_UTTERANCES), MAX_UTTERANCES))]
    )
    for speaker in "AB":
        send_room_command(room, speaker, "confirm")
    path = f"/p/{room.project_id}/dialogues/{room.dialogue_id}/"
    verdict = {
        "decision": "return",
        "reasons": "unnatural",
        **{f"note_{index}": "改" for index in range(MAX_UTTERANCES)},
    }
    assert create_client(cast.reviewer).post(path, verdict | {"review_round": 1}).status_code == 302
    form = RenderedForm(create_client(cast.first).get(f"{path}rework/"), "text_0")
    assert form.submit(**{f"text_{index}": "长" * 1000 for index in range(0, MAX_UTTERANCES, 2)}).status_code == 302
    assert get_draft(room.dialogue).utterances[-2]["text"] == "长" * 1000


def test_the_diff_of_two_repetitive_full_rooms_finds_each_change():
    old_texts = ["嗯"] * MAX_UTTERANCES
    new_texts = [f"嗯{index}" if index % 100 == 0 else "嗯" for index in range(MAX_UTTERANCES)]
    old, new = (Revision(transcript=dump_transcript(build_utterances(texts))) for texts in (old_texts, new_texts))
    changed_numbers = {change.utterance_number for change in diff_revisions(old, new)}
    assert changed_numbers == set(range(1, MAX_UTTERANCES, 100))


@pytest.mark.parametrize(("frame_count", "timeout_seconds"), [(1000, 60), (1, 0.01)])
def test_a_send_queue_fails_when_it_overflows_or_times_out(frame_count, timeout_seconds, monkeypatch):
    monkeypatch.setattr(send_queue, "SEND_TIMEOUT_SECONDS", timeout_seconds)

    async def send_to_a_stalled_client():
        has_failed = asyncio.Event()
        queue = send_queue.SendQueue(lambda message: asyncio.Event().wait(), has_failed.set)
        for _ in range(frame_count):
            queue.put(["frame"])
        return await asyncio.wait_for(has_failed.wait(), 5)

    with ThreadPoolExecutor(1) as executor:  # Playwright may have left a loop running in this thread
        assert executor.submit(asyncio.run, send_to_a_stalled_client()).result()


@pytest.mark.slow
def test_sockets_that_do_not_read_stall_nobody_and_a_user_has_a_limited_number(live, room, cast):
    fill_room(agree_on_scenario(room), ["长" * 1000] * (MAX_UTTERANCES - 2))
    server = live.serve("--no-workers")
    path = get_room_socket_path(room)
    lobby = SocketClient(server, f"/ws/p/{room.project_id}/lobby/", cast.first)
    silent_clients = [SocketClient(server, path, cast.first, max_queue=1) for _ in range(MAX_SOCKETS_PER_USER - 1)]
    first, second = (SocketClient(server, path, user) for user in (cast.first, cast.second))
    assert wait_for_close_code(lobby) == TOO_MANY_SOCKETS_CLOSE_CODE
    for client in (first, second):
        assert len(client.receive_frame("events")["events"]) == 200
        client.receive_frame("events", where=lambda frame: "more" not in frame)
    first.send("say", text="还在吗")
    assert (
        second.receive_event("say")["text"]
        == silent_clients[0].receive_frame("events", where=lambda frame: frame["events"][-1]["text"] == "还在吗")[
            "events"
        ][0]["text"]
    )
