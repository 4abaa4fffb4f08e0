"""The benchmark models. Each is a module whose `build(run_context)` trains a model or loads a saved one."""

from collections.abc import Callable, Sequence
from importlib import import_module

from modeling.engine.data import Pair
from modeling.engine.run_context import RunContext

type ReplyFunction = Callable[[Sequence[Pair]], list[str]]  # the pairs have empty reference replies


def build_model(run_context: RunContext) -> ReplyFunction:
    return import_module(f"{__name__}.{run_context.settings.capabilities.module}").build(run_context)
