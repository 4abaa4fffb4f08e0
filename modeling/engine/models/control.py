"""A control system, as a run of its own. Every other run scores both controls beside its replies."""

from modeling.engine.controls import get_echo_replies, select_constant_reply
from modeling.engine.models import ReplyFunction
from modeling.engine.run_context import RunContext


def build(run_context: RunContext) -> ReplyFunction:
    if run_context.settings.model == "echo":
        return get_echo_replies
    constant_reply = select_constant_reply(run_context.release)
    return lambda pairs: [constant_reply] * len(pairs)
