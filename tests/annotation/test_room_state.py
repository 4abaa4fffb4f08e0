from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from annotation.rooms.commands import CommandRefused, command_to_event
from annotation.rooms.log import append_events
from annotation.rooms.log_reader import load_room_state
from annotation.rooms.state import RoomState
from annotation.rules import Rules, check_dialogue
from annotation.thresholds import RuleSettings
from tests.annotation.test_rules import PASSAGE
from tests.support.data import ARTICLES, MARATHON, MARATHON_UTTERANCES, UNGROUNDED_UTTERANCES
from tests.support.projects import (
    add_articles,
    agree_on_scenario,
    build_room_command,
    send_room_command,
    send_utterances,
)

RULES = Rules(MARATHON["text"], RuleSettings(min_turns=2))
COMMAND_TYPES = ["say"] * 8 + ["confirm"] * 4 + ["propose", "accept", "accept", "retract", "claim", "unconfirm"]


def get_refusal_code(room, speaker, kind, **fields):
    with pytest.raises(CommandRefused) as exception_info:
        send_room_command(room, speaker, kind, **fields)
    return exception_info.value.code


@given(st.randoms(use_true_random=True))
def test_random_commands_give_a_replayable_state_and_finish_only_without_violations(rng):
    state = RoomState(1, RULES)
    for step in range(120):
        latest_event = state.proposal or (state.utterance_events[-1] if state.utterance_events else None)
        command = {
            "type": rng.choice(COMMAND_TYPES),
            "id": str(step),
            "text": rng.choice([*MARATHON_UTTERANCES[:4], "嗯", "好", "哦", PASSAGE]),
            "number": latest_event.number if latest_event else 0,
            "resumed": 0,
            "utterance": rng.randrange(6),
            "sentence": 0,
        }
        with suppress(CommandRefused):
            state.apply(command_to_event(state, rng.choice("AB"), command))
    replayed = RoomState(1, RULES)
    for event in state.events:
        replayed.apply(event)
    violations = check_dialogue(RULES, state.scenario, state.get_utterances(), mention_claimed=bool(state.claim))
    assert replayed.get_status() == state.get_status()
    assert sorted(state.get_blocking_rules()) == sorted(violation.rule for violation in violations)
    assert state.phase == "open" or violations == []


def test_scenario_must_be_accepted_before_the_first_utterance(room):
    proposal = send_room_command(room, "A", "propose", text="在食堂")
    assert get_refusal_code(room, "A", "say", text="你好") == "scenario"
    assert get_refusal_code(room, "A", "accept", number=proposal.number) == "out_of_date"
    counterproposal = send_room_command(room, "B", "propose", text="在地铁上")
    assert get_refusal_code(room, "A", "accept", number=proposal.number) == "out_of_date"
    send_room_command(room, "A", "accept", number=counterproposal.number)
    assert load_room_state(room).scenario == "在地铁上"
    assert get_refusal_code(room, "B", "say", text="我先说") == "not_your_turn"


def test_utterance_can_be_retracted_until_it_has_a_reply(room):
    first_number = send_utterances(agree_on_scenario(room), ["第一句话"])
    reply_number = send_utterances(room, ["第二句话"])
    assert get_refusal_code(room, "A", "retract", number=first_number) == "answered"
    send_room_command(room, "B", "retract", number=reply_number)
    assert get_refusal_code(room, "A", "retract", number=first_number) == "answered"
    assert load_room_state(room).get_status()["counted"] == {"A": 1, "B": 0}


def test_both_speakers_confirm_the_latest_utterance_and_text_is_stored_verbatim(room, cast):
    last_number = send_utterances(agree_on_scenario(room), MARATHON_UTTERANCES[:19], seconds=7.5, pasted=0)
    assert get_refusal_code(room, "A", "confirm", number=last_number) == "blocked"
    last_number = send_utterances(room, MARATHON_UTTERANCES[19:])
    send_room_command(room, "B", "confirm", number=last_number)
    assert get_refusal_code(room, "B", "confirm", number=last_number) == "out_of_date"
    newer_number = send_utterances(room, [" 再說一句ＯＫ<b>\n"])
    assert get_refusal_code(room, "B", "confirm", number=last_number) == "out_of_date"
    send_room_command(room, "A", "confirm", number=newer_number)
    assert room.dialogue is None
    send_room_command(room, "B", "confirm", number=newer_number)
    revision = room.dialogue.revision
    assert [utterance["text"] for utterance in revision.utterances] == [*MARATHON_UTTERANCES, " 再說一句ＯＫ<b>\n"]
    assert revision.composition[0] == {"seconds": 7.5, "pasted": 0}
    assert dict(room.dialogue.authorships.values_list("speaker", "user")) == {"A": cast.first.pk, "B": cast.second.pk}
    assert room.dialogue.rule_settings["copied_run"] == 15


def test_mention_claim_allows_finishing_and_is_stored_on_the_revision(room):
    last_number = send_utterances(agree_on_scenario(room), UNGROUNDED_UTTERANCES)
    assert get_refusal_code(room, "A", "confirm", number=last_number) == "blocked"
    send_room_command(room, "B", "claim", utterance=3, sentence=0)
    for speaker in "AB":
        send_room_command(room, speaker, "confirm", number=last_number)
    assert room.dialogue.revision.mention_claim == {"utterance": 3, "sentence": MARATHON["title"]}


def test_only_one_of_two_events_with_the_same_number_is_stored(room):
    state = load_room_state(room)
    first_event, second_event = (
        command_to_event(state, speaker, build_room_command(state, "leave")) for speaker in "AB"
    )
    assert (append_events([first_event]), append_events([second_event])) == ({room.pk}, set())
    room.refresh_from_db()
    assert (room.phase, room.stopped_by.username, room.article.used_slot_count) == ("abandoned", "first", 0)


def test_reported_article_is_held_and_the_pair_gets_a_new_room(room, cast):
    add_articles(cast.project, ARTICLES[1:2])
    send_room_command(room, "B", "report", text="全是乱码")
    assert (room.article.status, room.article.reason, room.article.note) == ("held", "reported", "全是乱码")
    next_room = cast.project.rooms.get(phase="open")
    assert next_room.article.title == ARTICLES[1]["title"]
    assert {seat.user for seat in next_room.seats.all()} == {cast.first, cast.second}
