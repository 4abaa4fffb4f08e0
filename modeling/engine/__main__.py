import json
import signal
import sys
from typing import IO, Any

import click

from duologue.errors import BadInput
from duologue.processes import exit_with_parent
from modeling.engine.options import add_run_options, run_with_options
from modeling.engine.run_logger import Event
from modeling.engine.settings import MODELS, SERVED, UPLOADED


def _print_event(event: Event) -> None:
    print(json.dumps({"event": event}), flush=True)


def _print_log(event: Event) -> None:
    if "log" in event:
        print(event["log"], file=sys.stderr)


@click.command()
@add_run_options(*MODELS, UPLOADED)
@click.option("--replies", type=click.File("rb"), help="For uploaded: a JSON array, in the order of the test pairs.")
@click.option("--system", default="", help="For uploaded: its name.")
@click.option("--events", is_flag=True, hidden=True, help="For a worker: print all that happens as JSON lines.")
def main(events: bool, replies: IO[bytes] | None, **options: Any) -> None:
    """Build a model from a release's train split, score it on the test split, and print the run's record."""
    exit_with_parent()
    if options["model"] == SERVED:  # so that it saves the answers in flight before it ends
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        on_event = _print_event if events else _print_log
        record = run_with_options(on_event, replies=replies and json.load(replies), **options)
    except BadInput as error:
        print(error, file=sys.stderr)
        sys.exit(2)
    if not events:
        print(json.dumps(record))


if __name__ == "__main__":
    main(prog_name="python -m modeling.engine")
