"""A model as a speaker, against a server whose answers and faults the tests choose."""

import json
import threading
import time
from itertools import count

import pytest
from django.utils import timezone

from annotation.models import Credit, Ticket
from annotation.pairing import queue
from annotation.rework import editing
from annotation.rooms.deadlines import sweep_rooms
from annotation.rooms.log import append_server_event
from annotation.rooms.log_reader import load_room_state
from corpus.dialogues.importing import CorpusOptions, import_corpus
from corpus.releases.building import create_release
from corpus.releases.options import ReleaseOptions
from duologue.accounts.models import Project
from duologue.files.sources import iter_path_sources
from duologue.jobs.models import Worker
from duologue.tracker import Tracker
from modeling.engine.client import Completion
from modeling.speakers.driver import take_turn
from modeling.speakers.replies import extract_text
from tests.annotation.test_protocols import get_refusal
from tests.annotation.test_rules import PASSAGE
from tests.support.data import MARATHON, MARATHON_UTTERANCES
from tests.support.model_server import build_answer, build_failure, serve_model
from tests.support.projects import (
    add_articles,
    configure_project,
    create_api_client,
    create_room,
    send_room_command,
    submit_review,
)
from tests.support.servers import find_free_port, wait_until
from tests.support.sockets import SocketClient, get_room_socket_path


@pytest.fixture
def model():
    numbers = count()
    with serve_model(lambda request: build_answer(f"<think>想想</think>这是模型的第{next(numbers)}个回答")) as server:
        yield server


def configure_model(project, url, speaker="B", **config):
    speakers = {speaker: {"filled_by": "model", "endpoint": url, "model": "my-model", **config}}
    configure_project(project, template="wizard", rules={"min_turns": 2, "min_grounded_turns": 0}, speakers=speakers)
    add_articles(project, [MARATHON])


def chat(room, text):
    send_room_command(room, "A", "say", text=text)
    take_turn(room.pk)
    room.refresh_from_db()
    return load_room_state(room)


def choose_reply(room, index, text=None):
    suggestion = load_room_state(room).suggestion
    text = text or suggestion.data["texts"][index]
    send_room_command(room, "A", "choose", suggestion=suggestion.number, index=index, text=text)
    return suggestion.data["texts"]


def release_project(project, directory):
    options = ReleaseOptions(formats=["chat", "naturalconv", "parquet"])
    release = create_release(project=project, options=options, tracker=Tracker(), output_directory=directory)
    return release, json.loads((directory / "train.jsonl").read_bytes())


def test_one_person_starts_at_once_and_is_told_if_no_worker_runs(cast, model):
    configure_model(cast.project, model.url)
    queue.join_queue(cast.project.pk, cast.first.pk)
    queue.run_pairing_round(cast.project.pk, [cast.first.pk])
    assert Ticket.objects.get().reason == "no_worker"
    Worker.objects.create(name="w", queue="chat", heartbeat_at=timezone.now())
    queue.run_pairing_round(cast.project.pk, [cast.first.pk])
    room = cast.project.rooms.get()
    assert list(room.seats.values_list("speaker", "user")) == [("A", cast.first.pk)] and not Ticket.objects.exists()
    send_room_command(room, "A", "pause")
    queue.join_queue(cast.project.pk, cast.first.pk, room.pk)
    queue.run_pairing_round(cast.project.pk, [cast.first.pk])
    assert load_room_state(room).phase == "open"


def test_the_model_gets_what_its_role_sees_with_personal_data_masked(cast, model):
    configure_model(cast.project, model.url, "A", prompt="你是好奇的学生。")
    room = create_room(cast.project, cast.first)
    for _repeat in range(2):
        take_turn(room.pk)
    send_room_command(room, "B", "say", text="我的电话是13800138000", citations=[])
    take_turn(room.pk)
    system, *history = model.requests[-1]["messages"]
    assert system["content"].startswith("你是好奇的学生。") and MARATHON["title"] in system["content"]
    assert PASSAGE not in system["content"] and len(model.requests) == 2
    assert [(row["role"], row["content"]) for row in history[1:]] == [
        ("assistant", "这是模型的第0个回答"),
        ("user", "我的电话是***"),
    ]


def test_choices_and_writers_reach_the_release_which_imports_again_whole(cast, model, tmp_path):
    configure_model(cast.project, model.url, candidate_count=2)
    room = create_room(cast.project, cast.first)
    chat(room, MARATHON_UTTERANCES[0])
    assert get_refusal(room, "A", "choose", suggestion=1, index=0, text="旧的") == "out_of_date"
    assert get_refusal(room, "A", "suggest", texts=["甲", "乙"]) == "malformed"
    choose_reply(room, 0)
    send_room_command(room, "A", "retract")
    first_texts = choose_reply(room, 1)
    chat(room, "这句话打错了")
    send_room_command(room, "A", "retract")
    assert load_room_state(room).suggestion is None
    chat(room, MARATHON_UTTERANCES[2])
    second_texts = choose_reply(room, 0, "我改写了模型的回答")
    send_room_command(room, "A", "confirm")
    submit_review(cast.reviewer, room.dialogue)
    assert list(Credit.objects.values_list("user", flat=True)) == [cast.first.pk]

    release, record = release_project(cast.project, tmp_path / "one")
    writers = ["human", "model", "human", "model_edited"]
    assert [row["written_by"] for row in record["utterances"]] == writers
    assert record["annotators"] == {"A": "annotator-1"} and record["protocol"]["speakers"][1]["model"] == "my-model"
    assert release.report["written_by"] == release.manifest["written_by"] == {"human": 2, "model": 1, "model_edited": 1}
    assert "By a model: 1." in (tmp_path / "one/DATASHEET.md").read_text()
    assert not any(b"127.0.0.1" in path.read_bytes() for path in (tmp_path / "one").rglob("*.*"))
    assert json.loads((tmp_path / "one/chat/train.jsonl").read_bytes())["written_by"] == ["system", *writers]
    rows = list(map(json.loads, (tmp_path / "one/preference/train.jsonl").read_bytes().splitlines()))
    assert [(len(row["prompt"]), row["chosen"][0]["content"], row["rejected"][0]["content"]) for row in rows] == [
        (2, first_texts[1], first_texts[0]),
        (4, "我改写了模型的回答", second_texts[1]),
    ]
    for name, path in [("native", tmp_path / "one"), ("layout", tmp_path / "one/naturalconv")]:
        project = Project.objects.create(name=name)
        import_corpus(project=project, sources=iter_path_sources([path]), options=CorpusOptions(), tracker=Tracker())
        copy = release_project(project, tmp_path / name)[1]
        assert [row["written_by"] for row in copy["utterances"]] == writers
    for name in ("preference/train.jsonl", "chat/train.jsonl"):
        assert (tmp_path / "native" / name).read_bytes() == (tmp_path / "one" / name).read_bytes()


def test_every_later_edit_of_a_models_text_is_recorded(cast, model):
    configure_model(cast.project, model.url)
    room = create_room(cast.project, cast.first)
    for index in (0, 2, 4):
        chat(room, MARATHON_UTTERANCES[index])
    assert get_refusal(room, "A", "retract") == "answered"
    send_room_command(room, "A", "confirm")
    dialogue = room.dialogue
    submit_review(cast.reviewer, dialogue, "return")
    editing.edit_draft(dialogue=dialogue, user=cast.first, texts={"0": "这是我自己改的话", "1": "作者改了模型的话"})
    editing.reopen_room(dialogue=dialogue, user=cast.first)
    append_server_event(load_room_state(room), "resume")
    send_room_command(room, "A", "confirm")
    dialogue.refresh_from_db()
    submit_review(cast.reviewer, dialogue, edits={"3": "审核员改了模型的话"})
    dialogue.refresh_from_db()
    writers = [record.get("written_by") for record in dialogue.revision.records]
    assert writers == [None, "model_edited", None, "model_edited", None, "model"]
    reply = create_api_client(cast.admin).get(f"/api/v1/projects/{cast.project.pk}/dialogues/{dialogue.pk}/").json()
    assert [row["written_by"] for row in reply["utterances"]] == [writer or "human" for writer in writers]


@pytest.mark.parametrize(
    ("respond", "cause"),
    [
        (lambda request: build_failure(401), "key"),
        (lambda request: build_failure(400, request["prompt"][-300:]), "rejected"),
        (lambda request: build_answer(PASSAGE), "unusable"),
        (lambda request: build_answer(""), "unusable"),
        pytest.param(lambda request: time.sleep(1.3), "timeout", marks=pytest.mark.slow),
        (None, "unreachable"),
    ],
)
def test_a_failure_pauses_the_room_with_its_cause_and_resuming_continues(cast, model, respond, cause):
    working_respond, model.respond = model.respond, respond
    configure_model(cast.project, model.url if respond else f"http://127.0.0.1:{find_free_port()}", timeout_seconds=1)
    room = create_room(cast.project, cast.first)
    state = chat(room, "你好啊最近怎么样")
    assert (room.phase, room.abandoned_by, state.get_status()["stopped"]["cause"]) == ("paused", None, cause)
    assert state.get_status()["stopped"]["text"] is None and room.model_seat.error
    model.respond = working_respond
    configure_project(cast.project, speakers={"B": {"endpoint": model.url}})
    append_server_event(state, "resume")
    take_turn(room.pk)
    assert [row["text"] for row in load_room_state(room).get_utterances()] == [
        "你好啊最近怎么样",
        "这是模型的第0个回答",
    ]


def test_a_room_that_no_worker_answers_pauses_and_charges_nobody(cast, model, monkeypatch):
    configure_model(cast.project, model.url, "A")
    room = create_room(cast.project, cast.first)
    later = room.deadline + (room.deadline - room.created_at)
    monkeypatch.setattr(timezone, "now", lambda: later)
    sweep_rooms()
    room.refresh_from_db()
    assert (load_room_state(room).stop_event.data, room.abandoned_by) == ({"cause": "no_worker"}, None)


@pytest.mark.parametrize(
    ("text", "status", "expected"),
    [
        ("你好。\n\n再见。", "complete", "你好。 再见。"),
        ("你好。我们", "truncated", "你好。"),
        ("好。" * 600, "complete", "好。" * 499),
        ("不行。抱歉。", "refused", ""),
    ],
)
def test_an_answer_ends_with_a_whole_sentence(text, status, expected):
    assert extract_text(Completion(text, status)) == expected


@pytest.mark.slow
def test_a_retraction_and_a_killed_worker_leave_one_reply(live, cast, model):
    may_answer = threading.Event()
    model.respond = lambda request: may_answer.wait(30) and build_answer(f"回答：{request['messages'][-1]['content']}")
    configure_model(cast.project, model.url)
    room = create_room(cast.project, cast.first)
    socket = SocketClient(live.serve("--no-workers"), get_room_socket_path(room), cast.first)
    worker = live.start("worker", "--queue", "chat")
    socket.send("say", text="第一句")
    socket.receive_event("say")
    wait_until(lambda: model.requests, 30)
    worker.kill()
    live.start("worker", "--queue", "chat")
    wait_until(lambda: len(model.requests) == 2, 40)
    socket.send("retract")
    socket.receive_event("retract")
    socket.send("say", text="第二句")
    socket.receive_event("say")
    may_answer.set()
    assert socket.receive_event("say")["written_by"] == "model"
    assert [row["text"] for row in load_room_state(room).get_utterances()] == ["第二句", "回答：第二句"]
