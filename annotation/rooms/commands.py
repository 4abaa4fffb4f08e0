"""Validates an annotator's command and returns the room's next event, or raises `CommandRefused`."""

import re
from collections.abc import Callable
from typing import Any

from annotation.rooms.state import OPEN, PARTNER, PAUSED, Event, RoomState
from annotation.rules import is_valid_scenario
from duologue.text.grounding import find_conflicts
from duologue.text.sentences import find_sentence_spans, parse_citations
from duologue.text.turns import MODEL, MODEL_EDITED, get_text_error
from duologue.text.units import Span

MAX_UTTERANCES = 2_000
MAX_EVENTS = 10_000
MAX_PROPOSALS = 100

_CLIENT_ID_PATTERN = re.compile(r"[A-Za-z0-9_-]{1,40}")
_MAX_TYPING_SECONDS = 86_400
_COMMANDS_THAT_END_A_ROOM = ("confirm", "leave", "report", "block")
_COMMANDS_WITH_RESUME_CHECK = ("pause", "leave", "report", "block", "confirm", "unconfirm")
_EXCLUDED_COMMANDS_BY_ROOM_KIND = {"": ("block",), "crowd": ("pause",), "practice": ("pause", "report", "block")}

type Command = dict[str, Any]
type EventPayload = tuple[str, dict[str, Any]]


class CommandRefused(Exception):
    """A rejected command. `code` identifies the cause; the page has a message for each code."""

    def __init__(self, code: str, **details: Any) -> None:
        super().__init__(code)
        self.code, self.details = code, details


def parse_client_id(command: Command) -> str:
    client_id = command.get("id")
    if not isinstance(client_id, str) or not _CLIENT_ID_PATTERN.fullmatch(client_id):
        raise CommandRefused("malformed")
    return client_id


def command_to_event(state: RoomState, speaker: str, command: Command) -> Event:
    kind = command["type"]
    if kind not in _COMMAND_HANDLERS or kind in _EXCLUDED_COMMANDS_BY_ROOM_KIND[state.kind]:
        raise CommandRefused("malformed")
    if state.phase != OPEN and not (state.phase == PAUSED and kind == "leave"):
        raise CommandRefused("not_open")
    # A command that waited in an offline client must not act on a room that has since been paused and resumed.
    if kind in _COMMANDS_WITH_RESUME_CHECK and command.get("resumed") != state.resume_number:
        raise CommandRefused("out_of_date")
    if state.number >= MAX_EVENTS and kind not in _COMMANDS_THAT_END_A_ROOM:
        raise CommandRefused("room_full")
    if kind == "choose":  # the utterance is the model's
        speaker = _get_chosen_speaker(state, speaker)
    kind, data = _COMMAND_HANDLERS[kind](state, speaker, command)
    return Event(state.room_id, state.number + 1, parse_client_id(command), speaker, kind, data)


def _parse_text(command: Command) -> str:
    text = command.get("text")
    if not isinstance(text, str):
        raise CommandRefused("malformed")
    if error := get_text_error(text):
        raise CommandRefused(error)
    return text


def _parse_measurement(command: Command, key: str, maximum: float) -> float | None:
    value = command.get(key)
    return round(min(max(value, 0), maximum), 2) if isinstance(value, int | float) else None


def _parse_index(command: Command, key: str, count: int) -> int:
    value = command.get(key)
    if type(value) is not int or not 0 <= value < count:
        raise CommandRefused("malformed")
    return value


def _check_not_copied(state: RoomState, text: str) -> None:
    if copied_spans := state.rules.find_copied_spans(text, state.rules.tokenize(text)):
        raise CommandRefused("repetition", **copied_spans._asdict())


def _check_no_conflict(state: RoomState, text: str) -> None:
    grounding = find_conflicts(state.article_text, state.get_context(len(state.utterance_events)), text)
    if grounding:
        citations = grounding["citations"][: len(grounding["conflicts"])]
        raise CommandRefused("conflict", conflicts=grounding["conflicts"], citations=citations)


def _sees_article(state: RoomState, speaker: str) -> bool:
    return state.rules.protocol.get_speaker(speaker).sees_article


def _parse_citations(state: RoomState, speaker: str, command: Command) -> list[Span]:
    citations = parse_citations(command.get("citations"), len(state.article_text))
    if citations is None or not _sees_article(state, speaker):
        raise CommandRefused("malformed")
    return citations


def _handle_cite(state: RoomState, speaker: str, command: Command) -> EventPayload:
    index = state.find_utterance_index(command.get("number"))
    if index is None:
        raise CommandRefused("out_of_date")
    if state.utterance_events[index].speaker != speaker:
        raise CommandRefused("malformed")
    return "cite", {"number": command["number"], "citations": _parse_citations(state, speaker, command)}


def _check_turn(state: RoomState, speaker: str, command: Command) -> None:
    if not state.has_begun:
        raise CommandRefused("scenario")
    if command.get("number") != state.last_utterance_number:
        raise CommandRefused("question_changed")
    if speaker != state.next_speaker:
        raise CommandRefused("not_your_turn")
    if len(state.utterance_events) >= MAX_UTTERANCES:
        raise CommandRefused("room_full")
    if state.is_at_turn_limit:
        raise CommandRefused("turn_limit")


def _handle_say(state: RoomState, speaker: str, command: Command) -> EventPayload:
    text = _parse_text(command)
    _check_turn(state, speaker, command)
    if state.rules.applies("repetition", speaker):
        _check_not_copied(state, text)
    config = state.rules.protocol.get_speaker(speaker)
    if speaker == state.rules.protocol.model_speaker:
        return "say", {"text": text, "seconds": None, "pasted": None, "written_by": MODEL}
    data = {
        "text": text,
        "seconds": _parse_measurement(command, "seconds", _MAX_TYPING_SECONDS),
        "pasted": _parse_measurement(command, "pasted", 1),
    }
    if state.kind and (rhythm := _parse_measurement(command, "rhythm", 100)) is not None:
        data["rhythm"] = rhythm
    if config.must_cite:
        if command.get("citations") is None:
            raise CommandRefused("must_cite")
        data["citations"] = _parse_citations(state, speaker, command)  # type: ignore[assignment]
    if command.get("check_conflicts") and config.sees_article:  # the author may send it again without this
        _check_no_conflict(state, text)
    return "say", data


def _handle_suggest(state: RoomState, speaker: str, command: Command) -> EventPayload:
    if speaker != state.rules.protocol.model_speaker:
        raise CommandRefused("malformed")
    if state.suggestion:
        raise CommandRefused("out_of_date")
    for text in command["texts"]:
        _handle_say(state, speaker, command | {"text": text})
    return "suggest", {"texts": command["texts"]}


def _get_chosen_speaker(state: RoomState, speaker: str) -> str:
    if PARTNER[speaker] != state.rules.protocol.model_speaker:
        raise CommandRefused("malformed")
    return PARTNER[speaker]


def _handle_choose(state: RoomState, speaker: str, command: Command) -> EventPayload:
    text = _parse_text(command)
    if not state.suggestion or command.get("suggestion") != state.suggestion.number:
        raise CommandRefused("out_of_date")
    texts = state.suggestion.data["texts"]
    index = _parse_index(command, "index", len(texts))
    if text != texts[index] and state.rules.applies("repetition", speaker) and _sees_article(state, PARTNER[speaker]):
        _check_not_copied(state, text)
    writer = MODEL if text == texts[index] else MODEL_EDITED
    return "say", {
        "text": text,
        "seconds": None,
        "pasted": None,
        "written_by": writer,
        "rejected_text": texts[1 - index],
    }


def _handle_retract(state: RoomState, speaker: str, command: Command) -> EventPayload:
    if (
        not state.retractable
        or state.get_person(state.utterance_events[-1].speaker) != speaker
        or command.get("number") != state.last_utterance_number
    ):
        raise CommandRefused("answered")
    return "retract", {}


def _handle_propose(state: RoomState, speaker: str, command: Command) -> EventPayload:
    text = _parse_text(command)
    if state.has_begun:
        raise CommandRefused("out_of_date")
    if state.proposal_count >= MAX_PROPOSALS:
        raise CommandRefused("too_many_proposals")
    if not is_valid_scenario(text):
        raise CommandRefused("blank")
    if state.rules.checks_scenario:
        _check_not_copied(state, text)
    return ("accept" if state.rules.protocol.model_speaker else "propose"), {"text": text}


def _handle_skip(state: RoomState, speaker: str, command: Command) -> EventPayload:
    if state.has_begun or state.rules.protocol.scenario != "optional":
        raise CommandRefused("out_of_date")
    return "skip", {}


def _handle_accept(state: RoomState, speaker: str, command: Command) -> EventPayload:
    proposal = state.proposal
    if proposal is None or proposal.speaker == speaker or command.get("number") != proposal.number:
        raise CommandRefused("out_of_date")
    return "accept", {"text": proposal.data["text"]}


def _handle_claim(state: RoomState, speaker: str, command: Command) -> EventPayload:
    if not _sees_article(state, speaker):
        raise CommandRefused("malformed")
    article_text = state.rules.index.text
    sentences = find_sentence_spans(article_text)
    start, end = sentences[_parse_index(command, "sentence", len(sentences))]
    if command.get("number") != state.last_utterance_number:
        raise CommandRefused("out_of_date")
    utterance_index = _parse_index(command, "utterance", len(state.utterance_events))
    return "claim", {"utterance": utterance_index, "sentence": article_text[start:end]}


def _handle_confirm(state: RoomState, speaker: str, command: Command) -> EventPayload:
    if blocking_rules := state.get_blocking_rules():
        raise CommandRefused("blocked", blocks=blocking_rules)
    # `number` must be the latest utterance's, so that a confirmation covers only what the client has displayed.
    if command.get("number") != state.last_utterance_number or state.confirmed_by == speaker:
        raise CommandRefused("out_of_date")
    return ("finish" if state.confirmed_by or state.rules.protocol.model_speaker else "confirm"), {}


def _handle_unconfirm(state: RoomState, speaker: str, command: Command) -> EventPayload:
    if not state.confirmed_by:
        raise CommandRefused("out_of_date")
    return "unconfirm", {}


def _handle_block(state: RoomState, speaker: str, command: Command) -> EventPayload:
    if state.rules.protocol.model_speaker:
        raise CommandRefused("malformed")
    return "block", {"text": _parse_text(command)}


_COMMAND_HANDLERS: dict[str, Callable[[RoomState, str, Command], EventPayload]] = {
    "say": _handle_say,
    "suggest": _handle_suggest,
    "choose": _handle_choose,
    "skip": _handle_skip,
    "block": _handle_block,
    "cite": _handle_cite,
    "retract": _handle_retract,
    "propose": _handle_propose,
    "accept": _handle_accept,
    "claim": _handle_claim,
    "confirm": _handle_confirm,
    "unconfirm": _handle_unconfirm,
    "pause": lambda state, speaker, command: ("pause", {}),
    "leave": lambda state, speaker, command: ("leave", {}),
    "report": lambda state, speaker, command: ("report", {"text": _parse_text(command)}),
}
