"""How a dialogue is collected, as a frozen value. The defaults are the NaturalConv paper's method."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from corpus.questions import MAX_QUESTIONS, Question
from duologue.typed_values import Bounds

SPEAKERS = ("A", "B")
SPEAKER_RULES = ("turns", "perfunctory", "repetition", "mention")
PERSON, MODEL, FALLBACK = "person", "model", "fallback"

Visibility = Literal["article", "title", "none"]
TextList = Annotated[tuple[Annotated[str, Bounds(1, 1_000)], ...], Bounds(0, 1_000)]

_RULES_THAT_READ_THE_ARTICLE = ("repetition", "mention")
_PRIVATE_SPEAKER_FIELDS = ("team", "endpoint", "key_variable", "timeout_seconds")


@dataclass(frozen=True)
class SpeakerConfig:
    role: Annotated[str, Bounds(0, 40)] = ""
    instructions: Annotated[str, Bounds(0, 5_000)] = ""
    article_visibility: Visibility = "article"
    rules: tuple[Literal["turns", "perfunctory", "repetition", "mention"], ...] = SPEAKER_RULES  # type: ignore[assignment]
    must_cite: bool = False
    sees_goal: bool = True
    team: Annotated[str, Bounds(0, 80)] = ""  # if set, only its members get this role
    filled_by: Literal["person", "model", "fallback"] = "person"  # fallback: a model, for someone who found no partner
    model: Annotated[str, Bounds(0, 300)] = ""
    prompt: Annotated[str, Bounds(0, 5_000)] = ""
    candidate_count: Annotated[int, Bounds(1, 2)] = 1
    endpoint: Annotated[str, Bounds(0, 300)] = ""
    key_variable: Annotated[str, Bounds(0, 100)] = ""
    timeout_seconds: Annotated[int, Bounds(1, 300)] = 60

    @cached_property
    def sees_article(self) -> bool:
        return self.article_visibility == "article"

    @cached_property
    def effective_rules(self) -> frozenset[str]:
        """A rule that compares with the article would reveal its text to a speaker who may not see it."""
        return frozenset(self.rules).difference(() if self.sees_article else _RULES_THAT_READ_THE_ARTICLE)

    def remove_model(self) -> Self:
        return replace(self, filled_by="person", model="", prompt="", candidate_count=1, endpoint="", key_variable="")


@dataclass(frozen=True)
class CollectionProtocol:
    """A room stores it beside the rules' thresholds."""

    template: Annotated[str, Bounds(1, 40)] = "naturalconv"
    speakers: Annotated[tuple[SpeakerConfig, ...], Bounds(2, 2)] = (SpeakerConfig(), SpeakerConfig())
    scenario: Literal["required", "optional", "assigned", "none"] = "required"
    scenarios: TextList = ()  # to assign, or else to suggest
    goals: TextList = ()  # each room gets one
    max_turns: Annotated[int, Bounds(0, 1_000)] = 0  # of each speaker; 0 for no limit
    min_grounded_turns: Annotated[int, Bounds(0, 200)] = 0
    questionnaire: Annotated[tuple[Question, ...], Bounds(0, MAX_QUESTIONS)] = ()

    def get_speaker(self, speaker: str) -> SpeakerConfig:
        return self.speakers[speaker != "A"]

    def find_speakers(self, predicate: Callable[[SpeakerConfig], object]) -> str:
        return "".join(speaker for speaker, config in zip(SPEAKERS, self.speakers, strict=True) if predicate(config))

    @cached_property
    def model_speaker(self) -> str:
        """The speaker that a model fills, or ""."""
        return self.find_speakers(lambda config: config.filled_by == MODEL)

    @cached_property
    def has_fallback(self) -> bool:
        return any(config.filled_by == FALLBACK for config in self.speakers)

    @cached_property
    def needs_mention(self) -> bool:
        return any("mention" in config.effective_rules for config in self.speakers)

    def get_questions(self, speaker: str) -> list[Question]:
        return [question for question in self.questionnaire if question.speaker in ("", speaker)]

    def resolve_model(self, *, uses_model: bool) -> Self:
        """The protocol of one room: each speaker is either a person or a model."""
        speakers = tuple(
            replace(config, filled_by="model") if uses_model and config.filled_by != PERSON else config.remove_model()
            for config in self.speakers
        )
        # A person who cannot see the article must not lose pay because a model did not cite it.
        can_cite = any(config.sees_article and config.filled_by == PERSON for config in speakers)
        return replace(self, speakers=speakers, min_grounded_turns=self.min_grounded_turns if can_cite else 0)

    def to_public_dict(self) -> dict[str, Any]:
        """For releases. It omits addresses and teams, and the lists from which a dialogue has its own item."""
        data = asdict(self)
        del data["scenarios"], data["goals"]
        for speaker in data["speakers"]:
            for name in _PRIVATE_SPEAKER_FIELDS:
                del speaker[name]
        return data


DEFAULT_PROTOCOL = CollectionProtocol()
