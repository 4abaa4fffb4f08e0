"""Flags that depend only on a dialogue and its article. Like the rules, these are pure functions."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from annotation.rules import Rules
from annotation.thresholds import FlagSettings
from duologue.text.copy_rate import count_copied_units
from duologue.text.personal_data import PublicText
from duologue.text.turns import UtteranceRecord
from duologue.text.units import split_units

_FAREWELL_PATTERN = re.compile(
    r"再 见|拜 拜|晚 安|回 见|告 辞|(?:回 头|下 次|改 天|明 天|待 会 儿?|到 时 候?) 再? ?[见聊]|慢 走"
    r"|\b(?:(?:good)?bye+|good ?night|see (?:you|ya)|take care|cya|88+)\b"
)
_MAX_FAREWELL_UNITS = 10  # a longer utterance has other content too
_MIN_TIMED_UNITS = 40
_MIN_RHYTHM_COUNT = 3
_MIN_HUMAN_RHYTHM = 0.2  # a script with a fixed delay is near 0


class DetectedFlag(NamedTuple):
    kind: str
    details: dict[str, Any]


@dataclass
class SpeakerStats:
    """Totals over one speaker's utterances."""

    utterances: int = 0
    units: int = 0
    copied_units: int = 0
    pasted_units: float = 0
    typed_units: float = 0  # of utterances whose typing was timed
    seconds: float = 0


def compute_speaker_stats(rules: Rules, utterances: Sequence[UtteranceRecord]) -> dict[str, SpeakerStats]:
    speaker_stats: dict[str, SpeakerStats] = {}
    counts = count_copied_units([(rules.index.text, [utterance["text"] for utterance in utterances])])
    rows = zip(utterances, *map(np.ndarray.tolist, counts), strict=True)
    for utterance, unit_count, copied_units in rows:
        stats = speaker_stats.setdefault(utterance["speaker"], SpeakerStats())
        pasted_units = unit_count * (utterance["pasted"] or 0)
        stats.utterances += 1
        stats.units += unit_count
        stats.copied_units += copied_units
        stats.pasted_units += pasted_units
        if utterance["seconds"] is not None:
            stats.typed_units += unit_count - pasted_units
            stats.seconds += utterance["seconds"]
    return speaker_stats


def find_flags(
    rules: Rules,
    scenario: str,
    utterances: Sequence[UtteranceRecord],
    speaker_stats: Mapping[str, SpeakerStats],
    settings: FlagSettings,
) -> Iterator[DetectedFlag]:
    texts_by_key = {None: scenario} | {utterance["key"]: utterance["text"] for utterance in utterances}
    for details in PublicText(rules.index.text).find_private_data(texts_by_key):
        yield DetectedFlag("personal_data", details)

    copied_units = sum(stats.copied_units for stats in speaker_stats.values())
    total_units = sum(stats.units for stats in speaker_stats.values())
    if total_units and 100 * copied_units >= settings.copy_rate_percent * total_units:
        yield DetectedFlag("high_copy_rate", {"percent": round(100 * copied_units / total_units)})

    for speaker, stats in speaker_stats.items():
        if stats.units and 100 * stats.pasted_units >= settings.pasted_percent * stats.units:
            yield DetectedFlag("pasted", {"speaker": speaker, "percent": round(100 * stats.pasted_units / stats.units)})
        units_per_minute = 60 * stats.typed_units / max(stats.seconds, 1)
        if stats.typed_units >= _MIN_TIMED_UNITS and units_per_minute > settings.units_a_minute:
            yield DetectedFlag("too_fast", {"speaker": speaker, "units_a_minute": round(units_per_minute)})

    for speaker in speaker_stats:
        rhythms = [record["rhythm"] for record in utterances if record["speaker"] == speaker and "rhythm" in record]
        if len(rhythms) >= _MIN_RHYTHM_COUNT and (rhythm := median(rhythms)) < _MIN_HUMAN_RHYTHM:
            yield DetectedFlag("even_typing", {"speaker": speaker, "percent": round(100 * rhythm)})

    farewell_count = sum(_is_farewell(split_units(utterance["text"])) for utterance in utterances)
    if farewell_count >= settings.farewells:
        yield DetectedFlag("padding", {"farewells": farewell_count})


def _is_farewell(text_units: list[str]) -> bool:
    return len(text_units) <= _MAX_FAREWELL_UNITS and bool(_FAREWELL_PATTERN.search(" ".join(text_units)))
