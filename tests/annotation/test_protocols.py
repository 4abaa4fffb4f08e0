"""Roles, visibility, scenarios, goals, turn limits and questionnaires."""

import json
from collections import Counter

import pytest
from django.urls import reverse
from hypothesis import given, settings
from hypothesis import strategies as st

from annotation.models import Ticket
from annotation.pairing import queue
from annotation.pairing.lobby import build_lobby_contexts
from annotation.review.queue import get_review_queue
from annotation.rework import editing
from annotation.rooms.commands import CommandRefused, command_to_event
from annotation.rooms.log import append_server_event
from annotation.rooms.log_reader import load_room_state
from annotation.rooms.state import RoomState
from annotation.rules import Rules, check_dialogue
from annotation.thresholds import RuleSettings
from corpus.protocols import SPEAKER_RULES, CollectionProtocol, SpeakerConfig
from corpus.reports.figures import build_project_report
from duologue.accounts.members import get_or_create_team
from duologue.errors import BadInput
from duologue.tracker import Tracker
from tests.annotation.test_rules import PASSAGE
from tests.support.data import ARTICLES, MARATHON, MARATHON_UTTERANCES, build_delivery_record, generate_news_text
from tests.support.projects import (
    add_articles,
    build_room_command,
    configure_project,
    create_api_client,
    create_client,
    create_member,
    create_room,
    deliver_records,
    get_user_access,
    send_room_command,
    send_utterances,
    submit_review,
)
from tests.support.site import iter_routes
from tests.support.sockets import SocketClient, get_room_socket_path

MARKER = "蓝鲸暗号7351"


def open_protocol_room(cast, article=MARATHON, **document):
    configure_project(cast.project, **document)
    add_articles(cast.project, [article])
    return create_room(cast.project, cast.first, cast.second)


def get_refusal(room, speaker, kind, **fields):
    with pytest.raises(CommandRefused) as refusal:
        send_room_command(room, speaker, kind, **fields)
    return refusal.value.code


def finish_room(room):
    for speaker in "AB":
        send_room_command(room, speaker, "confirm")
    return room.dialogue


def test_a_wizard_cites_in_each_turn_and_enough_turns_must_be_grounded(cast):
    room = open_protocol_room(cast, template="wizard")
    send_utterances(room, MARATHON_UTTERANCES[:1])
    assert get_refusal(room, "B", "say", text=MARATHON_UTTERANCES[1]) == "must_cite"
    assert get_refusal(room, "B", "say", text=PASSAGE, citations=[]) == "repetition"
    send_utterances(room, MARATHON_UTTERANCES[1:8], citations=[])
    state = load_room_state(room)
    assert state.get_blocking_rules() == ["grounded"]
    assert get_refusal(room, "A", "cite", number=state.utterance_events[0].number, citations=[[0, 5]]) == "malformed"
    for index in (1, 3):
        send_room_command(room, "B", "cite", number=state.utterance_events[index].number, citations=[[0, 5]])
    dialogue = finish_room(room)
    assert (dialogue.state, dialogue.revision.scenario, dialogue.protocol.value.template) == ("pending", "", "wizard")
    assert dialogue.citation_labels.labels == {
        "1": ["author", [[0, 5]]],
        "3": ["author", [[0, 5]]],
        "5": ["author", []],
        "7": ["author", []],
    }
    submit_review(cast.reviewer, dialogue, "return")
    for user in (cast.first, cast.second):
        editing.confirm_draft(dialogue=dialogue, user=user, version=1)
    assert (dialogue.state, dialogue.revision_number) == ("pending", 2)


def test_an_open_room_keeps_its_protocol(cast):
    room = open_protocol_room(cast, template="duconv")
    configure_project(cast.project, template="naturalconv")
    assert load_room_state(room).rules.protocol.template == "duconv"
    assert room.goal.split("：", 1)[1] in MARATHON["text"]


def test_at_the_turn_limit_a_dialogue_can_finish_and_its_violations_go_to_rework(cast):
    room = open_protocol_room(cast, rules={"min_turns": 2, "max_turns": 2}, protocol={"scenario": "optional"})
    assert get_refusal(room, "A", "say", text="你好") == "scenario"
    send_room_command(room, "B", "skip")
    send_utterances(room, ["今天天气真不错啊", "是啊很适合出门走走", "你吃过午饭了没有", "还没有正准备去呢"])
    assert get_refusal(room, "A", "say", text="那一起去吧") == "turn_limit"
    dialogue = finish_room(room)
    assert (dialogue.state, dialogue.revision.violations) == ("returned", [{"rule": "mention", "utterance": None}])


def test_assigned_scenarios_and_goals_are_used_equally(cast):
    configure_project(
        cast.project, protocol={"scenario": "assigned", "scenarios": ["车站", "食堂"], "goals": ["甲", "乙"]}
    )
    add_articles(cast.project, [{"text": generate_news_text("体育", seed), "topic": "体育"} for seed in range(4)])
    assignments = []
    for _index in range(4):
        room = create_room(cast.project, cast.first, cast.second)
        assert get_refusal(room, "A", "propose", text="别的地方") == "out_of_date"
        assignments.append((load_room_state(room).scenario, room.goal, room.seats.get(speaker="A").user.username))
        send_room_command(room, "A", "leave")
    assert len({assignment[:2] for assignment in assignments}) == 4
    assert Counter(assignment[2] for assignment in assignments) == {"first": 2, "second": 2}


def test_a_role_that_is_restricted_to_a_team_goes_only_to_its_members(cast):
    configure_project(cast.project, template="wizard", speakers={"B": {"team": "专家组"}})
    add_articles(cast.project, ARTICLES[:2])
    project_id = cast.project.pk

    def run_round(*users):
        for user in users:
            queue.join_queue(project_id, user.pk)
        queue.run_pairing_round(project_id, [user.pk for user in users])
        return {
            ticket.user.username: ticket.reason if ticket.state == "waiting" else "" for ticket in Ticket.objects.all()
        }

    assert run_round(cast.first, cast.second) == {"first": "roles", "second": "roles"}
    assert create_room(cast.project, cast.first, cast.second) is None
    expert = create_member(cast.project, "expert", "annotator", team="专家组")
    assert run_round(expert) == {"first": "", "second": "alone", "expert": ""}
    for user in (expert, cast.first):
        queue.accept_offer(project_id, user.pk)
    assert expert.seats.get().speaker == "B"
    configure_project(cast.project, speakers={"A": {"team": "新手组"}})
    assert run_round(cast.second) == {"second": "no_role"}


def test_deliveries_are_held_to_the_protocol_and_keep_their_writers(cast):
    configure_project(cast.project, template="cmu-dog", rules={"max_turns": 9}, speakers={"B": {"rules": ["turns"]}})
    short_record = build_delivery_record(1, scenario="")
    short_record["utterances"] = short_record["utterances"][:18]
    short_record["utterances"][1] |= {"written_by": "model"}
    results = deliver_records(cast.project, [short_record, build_delivery_record(2)])
    assert [[row["rule"] for row in result["violations"]] for result in results] == [[], ["max_turns"]]
    revision = cast.project.dialogues.get(name=short_record["id"]).revision
    assert revision.writer_counts == {"human": 17, "model": 1, "model_edited": 0}


def test_answers_are_asked_for_once_and_reach_the_report(cast):
    questions = [
        {"text": "好吗"},
        {"text": "哪个", "kind": "choice", "choices": ["甲", "乙"], "speaker": "A"},
        {"text": "为何", "kind": "text"},
    ]
    room = open_protocol_room(cast, questionnaire=questions, protocol={"scenario": "none"})
    send_utterances(room, MARATHON_UTTERANCES)
    submit_review(cast.reviewer, finish_room(room))
    lobby_url, url = f"/p/{cast.project.pk}/work/", f"/p/{cast.project.pk}/rooms/{room.pk}/questionnaire/"
    first, second = create_client(cast.first), create_client(cast.second)
    assert first.get(lobby_url).url == url
    assert [len(client.get(url).context["form"].fields) for client in (first, second)] == [3, 2]
    assert "还在" in first.post(url, {"answer_0": "6", "answer_2": "还在"}).text
    for grade in ("4", "1"):
        assert first.post(url, {"answer_0": grade, "answer_1": "乙", "answer_2": "很好"}).url == lobby_url
    second.post(url, {"skip": "", "answer_0": "1"})
    assert [client.get(lobby_url).status_code for client in (first, second)] == [200, 200]
    rows = build_project_report(cast.project, Tracker())["questionnaire"]
    assert [(row["question"], row["count"], row["mean"], row["counts"]) for row in rows] == [
        ("好吗", 1, 4, [{"value": "4", "count": 1}]),
        ("哪个", 1, None, [{"value": "乙", "count": 1}]),
        ("为何", 1, None, []),
    ]


SPEAKER_CONFIGS = st.builds(
    SpeakerConfig,
    article_visibility=st.sampled_from(["article", "title"]),
    rules=st.lists(st.sampled_from(SPEAKER_RULES), unique=True).map(tuple),
)


@settings(max_examples=60)
@given(
    st.tuples(SPEAKER_CONFIGS, SPEAKER_CONFIGS),
    st.integers(0, 2),
    st.lists(st.sampled_from([*MARATHON_UTTERANCES[:12], "嗯", "好的", PASSAGE]), max_size=10),
)
def test_a_room_and_the_finish_check_agree_under_any_protocol(speakers, min_grounded_turns, texts):
    protocol = CollectionProtocol(speakers=speakers, scenario="none", min_grounded_turns=min_grounded_turns)
    state = RoomState(1, Rules(MARATHON["text"], RuleSettings(min_turns=3), protocol, MARATHON["text"]))
    for text in texts:
        try:
            state.apply(command_to_event(state, state.next_speaker, build_room_command(state, "say", text=text)))
        except CommandRefused:
            assert text == PASSAGE and "repetition" in protocol.get_speaker(state.next_speaker).effective_rules
    violations = check_dialogue(state.rules, "", state.get_utterances())
    assert [violation.rule for violation in violations] == state.get_blocking_rules()


@pytest.mark.slow
@pytest.mark.parametrize(("visibility", "title"), [("title", ""), ("none", f"{MARKER}的标题")])
def test_a_speaker_who_may_not_see_the_article_never_receives_its_text(live, cast, visibility, title):
    """The blind speaker also reviews and leads a team. Every sentence has the marker, and a number to contradict."""
    sentences = [
        f"{MARKER}在第{index}站的比赛中以5比0战胜了来自{city}的海鸥俱乐部。"
        for index, city in enumerate("青济烟威淄潍临德")
    ]
    article = {"title": title, "text": "".join(sentences), "topic": "体育"}
    speakers = {"A": {"article_visibility": visibility, "sees_goal": False}}
    protocol = {"scenario": "optional", "goals": ["{sentence}"]}
    room = open_protocol_room(cast, article, rules={"min_turns": 1}, speakers=speakers, protocol=protocol)
    project, blind = cast.project, cast.first
    project.memberships.filter(user=blind).update(
        is_reviewer=True, is_lead=True, team=get_or_create_team(project, "甲")
    )
    other_room = create_room(project, cast.third, create_member(project, "fourth", "annotator"))
    send_room_command(other_room, "A", "skip")
    send_utterances(other_room, ["最近有什么比赛吗", "海鸥俱乐部3比0输了比赛"])
    other_dialogue = finish_room(other_room)
    client = create_api_client(blind)
    received = []

    def walk_routes():
        ids = {"project_id": project.pk, "room_id": room.pk, "article_id": room.article_id, "user_id": blind.pk}
        for name, parameters in iter_routes():
            for dialogue in (
                {room.dialogue or other_dialogue, other_dialogue}
                if {"pk", "dialogue_id"} & set(parameters)
                else [other_dialogue]
            ):
                values = ids | {"dialogue_id": dialogue.pk, "pk": dialogue.pk, "team_id": project.teams.get().pk}
                if "project_id" in parameters and set(parameters) <= values.keys():
                    response = client.get(reverse(name, kwargs={key: values[key] for key in parameters}))
                    received.append(response.getvalue().decode())
        for query in ("海鸥", MARKER[:2], other_dialogue.name):
            received.append(client.get(f"/p/{project.pk}/dialogues/", {"search": query}).text.replace(query, ""))
        received.append(str(build_lobby_contexts(project.pk, [blind.pk])))

    server = live.serve("--no-workers")
    socket = SocketClient(server, get_room_socket_path(room), blind)
    receive = socket.socket.recv
    socket.socket.recv = lambda timeout: received.append(receive(timeout)) or received[-1]
    socket.send("propose", text=sentences[0].split("5比0")[1])
    socket.receive_event("propose")
    socket.send("skip")
    socket.receive_event("skip")
    socket.send("say", text="听说海鸥俱乐部在第1站的比赛中3比0输了", check_conflicts=True)
    socket.receive_event("say")
    send_utterances(room, ["海鸥俱乐部在比赛中是3比0输的"])
    number = socket.receive_event("say")["number"]
    for kind, fields in [("citations", {"number": number}), ("claim", {"utterance": 0, "sentence": 0})]:
        assert socket.get_refusal_code(kind, **fields) == "malformed"
    send_room_command(room, "B", "claim", utterance=1, sentence=1)
    walk_routes()
    send_room_command(room, "B", "pause")
    walk_routes()
    append_server_event(load_room_state(room), "resume")
    submit_review(cast.reviewer, finish_room(room), "return")
    socket.receive_event("finish")
    walk_routes()
    with pytest.raises(BadInput):
        editing.claim_mention(dialogue=room.dialogue, user=blind, key="0", sentence_index=0)
    assert not get_review_queue(get_user_access(project, blind)).exists()

    text = "".join(received)
    assert "海鸥俱乐部在比赛中是3比0输的" in text
    for hidden in (MARKER[:4], "5比0"):
        assert hidden not in text and json.dumps(hidden)[1:-1] not in text
    for path in (f"rooms/{room.pk}/", f"dialogues/{room.dialogue_id}/", f"dialogues/{room.dialogue_id}/rework/"):
        assert MARKER in create_client(cast.second).get(f"/p/{project.pk}/{path}").text
