from itertools import count
from math import ceil

_MAX_INTERVALS = 5


def compute_axis_ticks(max_value: float) -> list[int]:
    """Round, evenly spaced values from 0 to at least `max_value`."""
    steps = (factor * 10**exponent for exponent in count() for factor in (1, 2, 5))
    step = next(step for step in steps if step * _MAX_INTERVALS >= max_value)
    return [step * index for index in range(max(ceil(max_value / step), 1) + 1)]
