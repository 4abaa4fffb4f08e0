"""A room's state, derived only from its event log."""

from bisect import bisect_left
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple

from annotation.rules import Rules, TurnCounter
from corpus.protocols import DEFAULT_PROTOCOL, SPEAKERS
from duologue.text.grounding import ground_utterance
from duologue.text.grounding.features import CONTEXT_UTTERANCES
from duologue.text.turns import Utterance, UtteranceRecord, build_utterance_records
from duologue.text.units import Span

OPEN, PAUSED, FINISHED, ABANDONED = "open", "paused", "finished", "abandoned"

PHASE_BY_EVENT_KIND = {
    "pause": PAUSED,
    "timeout": PAUSED,
    "stall": PAUSED,  # the model gave no reply
    "rework": PAUSED,  # resets the transcript; the draft's utterances follow as events
    "resume": OPEN,
    "finish": FINISHED,
    "leave": ABANDONED,
    "report": ABANDONED,
    "block": ABANDONED,  # reports the partner
    "idle_end": ABANDONED,  # a timeout among strangers, who would not come back to resume
    "close": ABANDONED,
    "expire": ABANDONED,
}
PARTNER = {"A": "B", "B": "A"}


class Event(NamedTuple):
    room_id: int
    number: int
    client_id: str
    speaker: str  # "" when neither annotator caused it
    kind: str
    data: dict[str, Any]

    def to_public_dict(self) -> dict[str, Any]:
        """Returns the fields sent to both annotators. They hold no typing metrics, and nothing from the article."""
        fields = {
            "number": self.number,
            "id": self.client_id,
            "speaker": self.speaker,
            "kind": self.kind,
            "text": None if self.kind in ("report", "block") else self.data.get("text"),
        }
        for name in ("written_by", "cause"):
            if name in self.data:
                fields[name] = self.data[name]
        return fields


@dataclass
class RoomState:
    room_id: int
    rules: Rules
    kind: str = ""  # as `Room.kind`
    events: list[Event] = field(default_factory=list)
    client_ids: set[str] = field(default_factory=set)
    phase: str = OPEN
    stop_event: Event | None = None
    proposal: Event | None = None
    scenario: str = ""
    is_scenario_skipped: bool = False
    suggestion: Event | None = None  # the model's candidates for its next utterance
    utterance_events: list[Event] = field(default_factory=list)
    citations: dict[int, list[Span]] = field(default_factory=dict)  # authors' own, by the utterance's event number
    retractable: bool = False
    claim: dict[str, Any] | None = None
    confirmed_by: str = ""
    resume_number: int = 0  # of the latest `resume` event
    proposal_count: int = 0
    _turn_counter: TurnCounter | None = None
    _chosen_suggestion: Event | None = None  # offered again if the choice is retracted
    _is_grounded: dict[int, bool] = field(default_factory=dict)  # a cache, by the utterance's event number

    @property
    def article_text(self) -> str:
        return self.rules.body

    @property
    def has_begun(self) -> bool:
        """Whether the scenario is settled, so that utterances may follow."""
        return bool(self.scenario) or self.is_scenario_skipped or self.rules.protocol.scenario == "none"

    @property
    def is_at_turn_limit(self) -> bool:
        return 0 < 2 * self.rules.protocol.max_turns <= len(self.utterance_events)

    @property
    def awaits_model(self) -> bool:
        is_model_next = self.next_speaker == self.rules.protocol.model_speaker
        return (
            is_model_next and self.phase == OPEN and self.has_begun and not (self.suggestion or self.is_at_turn_limit)
        )

    def get_person(self, speaker: str) -> str:
        """Who acts for `speaker`: a model's partner chooses among its candidates."""
        return PARTNER[speaker] if speaker == self.rules.protocol.model_speaker else speaker

    @property
    def turn_counter(self) -> TurnCounter:
        """Counts on demand: a long room takes seconds, and most readers of a log need no counts."""
        counter = self._turn_counter = self._turn_counter or TurnCounter(self.rules)
        for event in self.utterance_events[counter.turn_counts.total() :]:
            counter.add(event.speaker, self.rules.tokenize(event.data["text"]))
        return counter

    @property
    def number(self) -> int:
        return len(self.events)

    @property
    def last_utterance_number(self) -> int:
        return self.utterance_events[-1].number if self.utterance_events else 0

    @property
    def next_speaker(self) -> str:
        return "AB"[len(self.utterance_events) % 2]

    @property
    def awaited_speaker(self) -> str:
        """The speaker who must act next, or "" if either can."""
        if self.rules.protocol.model_speaker:
            return self.next_speaker if self.awaits_model else self.get_person(self.rules.protocol.model_speaker)
        if self.has_begun:
            return PARTNER[self.confirmed_by] if self.confirmed_by else self.next_speaker
        return PARTNER[self.proposal.speaker] if self.proposal else ""

    def get_utterances(self) -> list[UtteranceRecord]:
        """Each key is the index."""
        events = self.utterance_events
        utterances = [Utterance(speaker=event.speaker, text=event.data["text"]) for event in events]
        records = build_utterance_records(utterances, composition=[event.data for event in events])
        for record, event in zip(records, events, strict=True):
            if event.number in self.citations:
                record["citations"] = self.citations[event.number]
        return records

    def find_utterance_index(self, number: Any) -> int | None:
        """`number` is that of the utterance's event."""
        index = bisect_left(self.utterance_events, number, key=attrgetter("number")) if type(number) is int else -1
        return (
            index if 0 <= index < len(self.utterance_events) and self.utterance_events[index].number == number else None
        )

    def get_context(self, index: int) -> list[str]:
        """The texts before `index` that its citations can depend on."""
        return [event.data["text"] for event in self.utterance_events[max(index - CONTEXT_UTTERANCES, 0) : index]]

    def get_citations(self, index: int) -> dict[str, Any]:
        event = self.utterance_events[index]
        if event.number in self.citations:
            source, citations = "author", self.citations[event.number]
        elif "label" in event.data:
            source, citations = event.data["label"]
        else:
            grounding = ground_utterance(self.article_text, self.get_context(index), event.data["text"])
            source, citations = "automatic", grounding["citations"]
        return {"number": event.number, "speaker": event.speaker, "citations": citations, "source": source}

    def get_blocking_rules(self) -> list[str]:
        """Returns the names of the violated rules. At the turn limit none blocks: the dialogue goes to rework."""
        return [] if self.is_at_turn_limit else self._get_violated_rules()

    def _get_violated_rules(self) -> list[str]:
        violated_rules = self.turn_counter.get_violated_rules(
            mention_claimed=self.claim is not None, grounded_count=self._count_grounded_turns()
        )
        return violated_rules if self.has_begun else ["scenario", *violated_rules]

    def _count_grounded_turns(self) -> int:
        if not self.rules.protocol.min_grounded_turns:
            return 0
        for index, event in enumerate(self.utterance_events):
            if event.number not in self._is_grounded:
                label = self.citations.get(event.number, event.data.get("label", (None, None))[1])
                self._is_grounded[event.number] = self.rules.is_grounded(
                    event.speaker, self.get_context(index), event.data["text"], label
                )
        return sum(self._is_grounded[event.number] for event in self.utterance_events)

    def apply(self, event: Event) -> None:
        self.events.append(event)
        self.client_ids.add(event.client_id)
        match event.kind:
            case "say":
                self.utterance_events.append(event)
                self._chosen_suggestion, self.suggestion = self.suggestion, None
                self.retractable = event.speaker != self.rules.protocol.model_speaker or bool(self._chosen_suggestion)
                self.confirmed_by = ""
                if "citations" in event.data:
                    self.citations[event.number] = event.data["citations"]
            case "suggest":
                self.suggestion = event
            case "skip":
                self.proposal = None
                self.is_scenario_skipped = True
            case "cite":
                self.citations[event.data["number"]] = event.data["citations"]
                self._is_grounded.pop(event.data["number"], None)
            case "retract":
                self._retract_last_utterance()
            case "propose":
                self.proposal = event
                self.proposal_count += 1
            case "accept":
                self.proposal = None
                self.scenario = event.data["text"]
            case "claim":
                self.claim = event.data
            case "confirm":
                self.confirmed_by = event.speaker
            case "unconfirm":
                self.confirmed_by = ""
            case kind:
                if kind == "rework":
                    self.scenario, self.claim = event.data["text"], event.data["claim"]
                    self.utterance_events = []
                    self.suggestion = None
                    self.is_scenario_skipped = True
                    self._turn_counter = None
                elif kind == "resume":
                    self.resume_number = event.number
                self.phase = PHASE_BY_EVENT_KIND[kind]
                self.confirmed_by = ""
                self.stop_event = None if self.phase == OPEN else event

    def _retract_last_utterance(self) -> None:
        self.utterance_events.pop()
        self.suggestion, self._chosen_suggestion = self._chosen_suggestion, None
        # The previous utterance has already had a reply, so it is not retractable.
        self.retractable = False
        self.confirmed_by = ""
        if self.claim and self.claim["utterance"] == len(self.utterance_events):
            self.claim = None
        if self._turn_counter and self._turn_counter.turn_counts.total() > len(self.utterance_events):
            self._turn_counter.remove_last_turn()

    def get_status(self) -> dict[str, Any]:
        turn_counter = self.turn_counter
        status = {
            "number": self.number,
            "phase": self.phase,
            "resumed": self.resume_number,
            "stopped": self.stop_event and self.stop_event.to_public_dict(),
            "proposal": self.proposal and self.proposal.to_public_dict(),
            "scenario": self.scenario,
            "turn": self.next_speaker,
            "retractable": self.retractable,
            "counted": {"A": turn_counter.counted_turns["A"], "B": turn_counter.counted_turns["B"]},
            "last_uncounted": turn_counter.last_uncounted_reason,
            "mentioned": turn_counter.has_mention,
            "claimed": self.claim is not None,
            "blocks": self.get_blocking_rules(),
            "confirmed_by": self.confirmed_by,
            "begun": self.has_begun,
        }
        if self.rules.protocol is not DEFAULT_PROTOCOL:
            status |= {
                "counted": {speaker: self.count_turns(speaker) for speaker in SPEAKERS},
                "grounded": self._count_grounded_turns(),
                "at_turn_limit": self.is_at_turn_limit,
                "needs_rework": self.is_at_turn_limit and bool(self._get_violated_rules()),
                "awaits_model": self.awaits_model,
                "suggestion": self.suggestion and {"number": self.suggestion.number, **self.suggestion.data},
            }
            if self.utterance_events and not self.rules.applies("perfunctory", self.utterance_events[-1].speaker):
                status["last_uncounted"] = ""
        return status

    def count_turns(self, speaker: str) -> int:
        counter = self.turn_counter
        return (counter.counted_turns if self.rules.applies("perfunctory", speaker) else counter.turn_counts)[speaker]
