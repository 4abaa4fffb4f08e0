"""The thresholds of rules and flags, with their defaults."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RuleSettings:
    language: str = "zh"
    min_turns: int = 10
    short_turn_units: int = 4
    short_turns_counted: int = 2
    copied_run: int = 15
    patchwork_units: int = 20
    patchwork_percent: int = 80
    patchwork_run: int = 4
    rare_below_zipf: float = 3.5


@dataclass(frozen=True)
class FlagSettings:
    copy_rate_percent: int = 30
    pasted_percent: int = 30
    units_a_minute: int = 300
    farewells: int = 4
