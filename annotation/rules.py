"""The rules, as pure functions of text, settings and protocol. Rooms, checks and commands all call these."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import filterfalse, groupby
from typing import NamedTuple

from annotation.thresholds import RuleSettings
from corpus.protocols import DEFAULT_PROTOCOL, SPEAKERS, CollectionProtocol
from duologue.text.grounding import ground_utterance
from duologue.text.grounding.features import CONTEXT_UTTERANCES
from duologue.text.overlap import ArticleIndex, count_covered_units
from duologue.text.rarity import find_rare_words, split_dictionary_words
from duologue.text.turns import Utterance, anonymize_speakers, get_text_error, merge_into_turns
from duologue.text.units import Span, find_unit_spans, split_units

_MIN_UNAMBIGUOUS_UNITS = 4  # a shorter title, such as 《我们》, may be a common word
_MIN_ECHO_SHARE = 0.8  # of the partner's units
_PARTICLES = frozenset("吗吧呢嘛啦呗了")
_ACKNOWLEDGEMENT_UNITS = frozenset(
    [*"好的是对行没错", *_PARTICLES, "ok", "okay", "yes", "yeah", "yep", "right", "sure"]
)
_REPEATED_WORD = re.compile(r"\b(\S+ )\1{2,}|\b((?:\S+ ){2,4}?)\2+")  # a doubled unit, as in 谢谢, is one word
_FILLER = re.compile("[哈嘿呵嘻嗯哦噢喔啊呀哇额呃唉]|(?:h[aeo]){2,}h?|ha|lo+l|h+m+|u+[hm]+|[ao]+h+|h{2,}|23{2,}|6{3,}")


type CitationLabels = Mapping[int, Sequence[Span]]  # the citations that people gave, by the utterance's index


class Violation(NamedTuple):
    rule: str
    utterance: int | None = None  # 0-based index, if the violation is in a single utterance


class CopiedSpans(NamedTuple):
    in_utterance: list[Span]
    in_article: list[Span]


class TokenizedText(NamedTuple):
    """A text with its units and their encoding by the article's index."""

    text: str
    units: list[str]
    encoded: str
    encoded_with_phrases: str  # `encoded`, with each of the article's titles, addresses and times as one unit


@lru_cache(maxsize=2**14)
def _is_filler(unit: str) -> bool:
    return bool(_FILLER.fullmatch(unit))


def _remove_filler(units: Sequence[str]) -> list[str]:
    return list(filterfalse(_is_filler, units))


class Rules:
    """Evaluates the rules against one article, which is indexed once."""

    def __init__(
        self, article: str, settings: RuleSettings, protocol: CollectionProtocol = DEFAULT_PROTOCOL, body: str = ""
    ) -> None:
        """`body` is the article without its title, of which citations are spans."""
        self.settings = settings
        self.protocol = protocol
        self.body = body
        self.index = ArticleIndex(article)

    def applies(self, rule: str, speaker: str) -> bool:
        return rule in self.protocol.get_speaker(speaker).effective_rules

    @property
    def checks_scenario(self) -> bool:
        """Whether a scenario may not be copied. Both speakers edit it, so the rule must hold for both."""
        return self.protocol.scenario != "assigned" and all(self.applies("repetition", letter) for letter in SPEAKERS)

    def is_grounded(self, speaker: str, context: Sequence[str], text: str, label: Sequence[Span] | None) -> bool:
        """`label` holds the citations that a person gave, if any did."""
        if not self.protocol.get_speaker(speaker).sees_article:
            return False
        return bool(ground_utterance(self.body, context, text)["citations"] if label is None else label)

    def tokenize(self, text: str) -> TokenizedText:
        text_units = split_units(text)
        encoded = self.index.encode_units(text_units)
        return TokenizedText(text, text_units, encoded, self.index.join_phrases(encoded))

    def find_copied_spans(self, text: str, tokenized: TokenizedText) -> CopiedSpans | None:
        """The `repetition` rule: returns the spans of a long run shared with the article, or of many short runs."""
        settings = self.settings
        encoded = tokenized.encoded_with_phrases
        if starts := self.index.find_shared_ngrams(encoded, settings.copied_run):
            return CopiedSpans(*self.index.locate_spans(text, starts, settings.copied_run))
        if len(encoded) >= settings.patchwork_units:
            starts = self.index.find_shared_ngrams(encoded, settings.patchwork_run)
            if 100 * count_covered_units(starts, settings.patchwork_run) >= settings.patchwork_percent * len(encoded):
                return CopiedSpans(*self.index.locate_spans(text, starts, settings.patchwork_run))
        return None

    def is_short(self, tokenized: TokenizedText) -> bool:
        """Laughter and other filler count as one unit, and a word said over and over counts once."""
        min_units = self.settings.short_turn_units
        if self.index.count_units(tokenized.encoded) < min_units:
            return True
        content_units = _remove_filler(tokenized.units)
        if _ACKNOWLEDGEMENT_UNITS.issuperset(content_units):
            return min_units > 1
        if len(set(content_units)) >= min_units:
            return False
        collapsed = _REPEATED_WORD.sub(r"\1\2", "".join(f"{unit} " for unit in content_units))
        return collapsed.count(" ") + (len(content_units) < len(tokenized.units)) < min_units

    @cached_property
    def mention_terms(self) -> dict[str, str]:
        """Maps the article's encoded rare words and titles to "", or to the word if segmentation must confirm it."""
        settings = self.settings
        terms = {title: "" for title in self.index.titles if len(title) >= _MIN_UNAMBIGUOUS_UNITS}
        for word in find_rare_words(self.index.text, language=settings.language, below_zipf=settings.rare_below_zipf):
            term = self.index.encode_units(split_units(word))
            if self.index.has_all_units(term):
                # Two or three Chinese characters can also match by chance, across a word boundary.
                terms[term] = word if 1 < len(term) < _MIN_UNAMBIGUOUS_UNITS else ""
        return terms

    def find_mentions(self, tokenized: TokenizedText) -> list[str]:
        candidates = {term: word for term, word in self.mention_terms.items() if term in tokenized.encoded}
        words = split_dictionary_words(tokenized.text, self.settings.language) if any(candidates.values()) else []
        return [term for term, word in candidates.items() if not word or word in words]

    def find_term_spans(self, text: str, terms: Sequence[str]) -> list[Span]:
        encoded = self.tokenize(text).encoded
        spans = find_unit_spans(text) if terms else []
        return [
            (spans[start][0], spans[start + len(term) - 1][1])
            for term in terms
            for start in range(len(encoded))
            if encoded.startswith(term, start)
        ]


get_cached_rules = lru_cache(maxsize=64)(Rules)


class TurnCounter:
    """Tracks a dialogue's turn counts and article mention, updated one turn at a time."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._texts_by_speaker: dict[str, set[str]] = defaultdict(set)
        self._short_turn_counts: Counter[str] = Counter()
        self.turn_counts: Counter[str] = Counter()
        self.counted_turns: Counter[str] = Counter()
        self._previous_turn: TokenizedText | None = None
        self.has_mention = False
        self.last_uncounted_reason = ""  # why the latest turn did not count: "repeat", "short" or "echo"
        self._undo_last_turn: Callable[[], None] | None = None

    def add(self, speaker: str, tokenized: TokenizedText) -> None:
        settings = self._rules.settings
        normalized_text = " ".join(tokenized.units)
        self._undo_last_turn = self._build_undo(speaker, normalized_text)
        self.last_uncounted_reason = ""
        if normalized_text in self._texts_by_speaker[speaker]:
            self.last_uncounted_reason = "repeat"
        elif (is_echo := self._is_echo(tokenized)) or self._rules.is_short(tokenized):
            self._short_turn_counts[speaker] += 1
            if self._short_turn_counts[speaker] > settings.short_turns_counted:
                self.last_uncounted_reason = "echo" if is_echo else "short"
        self._previous_turn = tokenized
        self._texts_by_speaker[speaker].add(normalized_text)
        self.turn_counts[speaker] += 1
        self.counted_turns[speaker] += not self.last_uncounted_reason
        if not self.has_mention and self._rules.applies("mention", speaker):
            self.has_mention = bool(self._rules.find_mentions(tokenized))

    def _build_undo(self, speaker: str, normalized_text: str) -> Callable[[], None]:
        counts = (self._short_turn_counts.copy(), self.turn_counts.copy(), self.counted_turns.copy())
        values = (self._previous_turn, self.has_mention, self.last_uncounted_reason)
        is_new_text = normalized_text not in self._texts_by_speaker[speaker]

        def undo() -> None:
            self._short_turn_counts, self.turn_counts, self.counted_turns = counts
            self._previous_turn, self.has_mention, self.last_uncounted_reason = values
            if is_new_text:
                self._texts_by_speaker[speaker].remove(normalized_text)

        return undo

    def remove_last_turn(self) -> None:
        """Undoes the latest `add`, and no earlier one."""
        assert self._undo_last_turn
        self._undo_last_turn()
        self._undo_last_turn = None

    def _is_echo(self, tokenized: TokenizedText) -> bool:
        """Whether the turn is the partner's last one, filler and particles aside. It counts as a short turn."""
        previous_units = set(_remove_filler(self._previous_turn.units if self._previous_turn else [])) - _PARTICLES
        content_units = set(_remove_filler(tokenized.units)) - _PARTICLES
        return content_units <= previous_units and len(content_units) > _MIN_ECHO_SHARE * len(previous_units)

    def get_violated_rules(self, *, mention_claimed: bool, grounded_count: int = 0) -> list[str]:
        rules, turn_counts = self._rules, self.turn_counts
        min_turns = rules.settings.min_turns
        violated_rules = []
        if len(turn_counts) < 2 or any(
            count < min_turns and rules.applies("turns", speaker) for speaker, count in turn_counts.items()
        ):
            violated_rules.append("turns")
        if any(
            count >= min_turns > self.counted_turns[speaker] and rules.applies("perfunctory", speaker)
            for speaker, count in turn_counts.items()
        ):
            violated_rules.append("perfunctory")
        if not (self.has_mention or mention_claimed) and rules.protocol.needs_mention:
            violated_rules.append("mention")
        if grounded_count < rules.protocol.min_grounded_turns:
            violated_rules.append("grounded")
        if 0 < rules.protocol.max_turns < max(turn_counts.values(), default=0):
            violated_rules.append("max_turns")
        return violated_rules


def is_valid_scenario(text: str) -> bool:
    return bool(split_units(text))


def _count_grounded_turns(rules: Rules, utterances: Sequence[Utterance], labels: CitationLabels) -> int:
    texts = [utterance["text"] for utterance in utterances]
    return sum(
        any(
            rules.is_grounded(
                speaker, texts[max(index - CONTEXT_UTTERANCES, 0) : index], texts[index], labels.get(index)
            )
            for index in indexes
        )
        for speaker, indexes in groupby(range(len(texts)), lambda index: utterances[index]["speaker"])
    )


def check_dialogue(
    rules: Rules,
    scenario: str,
    utterances: Sequence[Utterance],
    *,
    mention_claimed: bool = False,
    labels: CitationLabels | None = None,
) -> list[Violation]:
    utterances = anonymize_speakers(utterances)
    needs_scenario = rules.protocol.scenario in ("required", "assigned")
    violations = [Violation("scenario")] if needs_scenario and not is_valid_scenario(scenario) else []
    if rules.checks_scenario and rules.find_copied_spans(scenario, rules.tokenize(scenario)):
        violations.append(Violation("repetition"))
    if len({utterance["speaker"] for utterance in utterances}) > 2:
        violations.append(Violation("speakers"))
    for index, utterance in enumerate(utterances):
        if error := get_text_error(utterance["text"]):
            violations.append(Violation(error, index))
        if rules.applies("repetition", utterance["speaker"]) and rules.find_copied_spans(
            utterance["text"], rules.tokenize(utterance["text"])
        ):
            violations.append(Violation("repetition", index))
    turn_counter = TurnCounter(rules)
    for turn in merge_into_turns(utterances):
        turn_counter.add(turn["speaker"], rules.tokenize(turn["text"]))
    grounded_count = _count_grounded_turns(rules, utterances, labels or {}) if rules.protocol.min_grounded_turns else 0
    violated_rules = turn_counter.get_violated_rules(mention_claimed=mention_claimed, grounded_count=grounded_count)
    return violations + list(map(Violation, violated_rules))
