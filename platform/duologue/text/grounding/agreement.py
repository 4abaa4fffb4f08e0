"""Compares a quantity of an utterance with one of the article."""

from functools import cache
from math import isinf

from duologue.text.grounding.quantities import Quantity

_BARE_COMPATIBLE = frozenset({"", "points", "money", "people", "count", "ordinal", "age", "length", "mass"})
_MAX_BOUND_RATIO = 2
_PEOPLE = frozenset({"people", "count"})
_YEARS = frozenset({"years", "age"})


def _get_shared_parts(claim: Quantity, fact: Quantity) -> list[tuple[float, float]]:
    pairs = zip(claim.parts, fact.parts, strict=True)
    return [(first, second) for first, second in pairs if first is not None and second is not None]


def _differ_in_currency(claim: Quantity, fact: Quantity) -> bool:
    return bool(claim.currencies and fact.currencies and claim.currencies.isdisjoint(fact.currencies))


def are_comparable(claim: Quantity, fact: Quantity) -> bool:
    """Whether the two can measure the same thing."""
    if _differ_in_currency(claim, fact):
        return claim.numeral == fact.numeral  # another sum may be a conversion
    if claim.dimension == fact.dimension:
        return len(claim.parts) == 1 or bool(_get_shared_parts(claim, fact))
    return _are_dimensions_comparable(claim.dimension, fact.dimension)


@cache
def _are_dimensions_comparable(first: str, second: str) -> bool:
    dimensions = {first, second}
    if all(dimension.startswith("ordinal") for dimension in dimensions):
        return "ordinal" in dimensions
    return dimensions in (_PEOPLE, _YEARS) or ("" in dimensions and dimensions <= _BARE_COMPATIBLE)


def _get_implied_values(quantity: Quantity) -> list[float]:
    """What a bare number may refer to: a score's sides, margin and total, or a date's parts and two-digit year."""
    values = [part for part in quantity.parts if part is not None]
    if quantity.dimension == "score":
        return [*values, abs(values[0] - values[1]), sum(values)]
    return [*values, values[0] % 100] if quantity.dimension == "date" else values


def _is_near_bound(value: float, fact: Quantity) -> bool:
    """An article that says "over a million" does not mean three million."""
    stated = fact.parts[0] or 0
    low = stated / _MAX_BOUND_RATIO if isinf(fact.low) else fact.low
    return low <= value <= (stated * _MAX_BOUND_RATIO if isinf(fact.high) else fact.high)


def are_consistent(claim: Quantity, fact: Quantity) -> bool:
    """Whether `claim` may be `fact` in another spelling, rounded, or a part of it."""
    if claim.high and fact.high:
        if claim.numeral == fact.numeral and not fact.is_vague and claim.dimension != fact.dimension:
            return True  # people omit the unit, or vary the classifier: 三场 and 三次
        if _differ_in_currency(claim, fact) or not are_comparable(claim, fact):
            return False
        (claimed,), (stated,) = claim.parts, fact.parts
        return claim.low <= (stated or 0) <= claim.high or _is_near_bound(claimed or 0, fact)
    if claim.dimension == fact.dimension:
        if claim.dimension == "score":
            return claim.parts in (fact.parts, fact.parts[::-1])
        modulus = 12 if claim.dimension == "clock" else 100
        shared_parts = _get_shared_parts(claim, fact)
        is_short_year = min(claim.parts[0] or 0, fact.parts[0] or 0) < 100
        if shared_parts and is_short_year and None not in (claim.parts[0], fact.parts[0]):
            shared_parts[0] = (shared_parts[0][0] % modulus, shared_parts[0][1] % modulus)
        return bool(shared_parts) and all(first == second for first, second in shared_parts)
    if {claim.dimension, fact.dimension} == {"score", "clock"}:  # 12:10 can be either
        return claim.parts in (fact.parts, fact.parts[::-1])
    if claim.high:
        return claim.dimension in _get_part_dimensions(fact) and claim.parts[0] in _get_implied_values(fact)
    return bool(fact.high) and fact.dimension in ("", "years") and fact.parts[0] in _get_implied_values(claim)[::3]


def _get_part_dimensions(quantity: Quantity) -> tuple[str, ...]:
    return ("", "points", "goals", "count") if quantity.dimension == "score" else ("", "years", "号")


def compute_distance(claim: Quantity, fact: Quantity) -> float:
    """From 0 to 1, for comparable quantities. A mistaken value is usually near the right one."""
    pairs = _get_shared_parts(claim, fact)
    if claim.dimension == "score":
        pairs = list(zip(*(sorted(side) for side in zip(*pairs, strict=True)), strict=True))
    differences = [
        min(abs(first - second) / 60, 1) if first > 1000 and claim.dimension == "date" else
        abs(first - second) / (max(first, second) or 1)
        for first, second in pairs
    ]  # fmt: skip
    return sum(differences) / len(differences)
