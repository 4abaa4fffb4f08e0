from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from duologue.site.cli import common
from duologue.site.startup import start_django
from modeling.engine import options
from modeling.engine.run_logger import Event, RunLogger
from modeling.engine.settings import MODELS, UPLOADED

_SUMMARY_KEYS = (
    "metrics",
    "groups",
    "controls",
    "signature",
    "bertscore_signature",
    "grounding_signature",
    "contradiction_signature",
    "contradiction_failure",
    "pairs",
    "pairs_with_article_text",
    "train_pair_count",
    "excluded_dialogue_count",
    "usage",
    "device",
    "seconds",
)
_VERDICT_TEXTS = {
    "better": "better",
    "worse": "worse",
    "unclear": "no verdict",
    "below_control": "a control beats both",
}


@click.group()
def benchmark() -> None:
    """Score models on a release folder. These commands need no database."""


@contextmanager
def _open_event_listener() -> Iterator[Callable[[Event], None]]:
    with common.open_progress_bar() as update_progress:

        def handle_event(event: Event) -> None:
            if "stage" in event:
                update_progress(event["stage"].capitalize(), event["done"], event["total"])
            elif "log" in event:
                click.echo(event["log"], err=True)

        yield handle_event


def _print_record(record: dict[str, Any], as_json: bool) -> None:
    common.print_result(record if as_json else {key: record[key] for key in _SUMMARY_KEYS if key in record}, as_json)


@benchmark.command()
@options.add_run_options(*MODELS)
@common.json_option
def run(as_json: bool, **run_arguments: Any) -> None:
    """Build a model from the train split and score it on the test split."""
    with _open_event_listener() as listener:
        record = options.run_with_options(listener, **run_arguments)
    _print_record(record, as_json)


@benchmark.command()
@click.argument("hypotheses", type=common.PATH_TYPE)
@click.argument("references", type=common.PATH_TYPE)
@click.option("--language", type=click.Choice(["zh", "en"]), help="By default, zh if the references hold Chinese.")
@common.encoding_option
@options.bertscore_option
@common.json_option
def score(
    hypotheses: Path, references: Path, language: str | None, encoding: str, bertscore: bool, as_json: bool
) -> None:
    """Score a file of replies against a file of gold ones, a reply a line."""
    start_django()
    from modeling.engine import scoring
    from modeling.reply_files import detect_reply_language, read_paired_lines

    replies, reference_replies = read_paired_lines(hypotheses, references, encoding)
    with _open_event_listener() as listener:
        language = language or detect_reply_language(reference_replies)
        scores = scoring.score_replies(
            [replies], reference_replies, language=language, bertscore=bertscore, logger=RunLogger(listener)
        )
    _print_record(scores.summary, as_json)


@benchmark.command()
@click.argument("first", type=common.PATH_TYPE)
@click.argument("second", type=common.PATH_TYPE)
@click.option("--resamples", type=click.IntRange(100, 1_000_000), default=10_000, show_default=True)
@common.json_option
def compare(first: Path, second: Path, resamples: int, as_json: bool) -> None:
    """Test whether two runs differ: the first one's scores less the second's, by a paired bootstrap over articles."""
    from modeling.engine.statistics import compare_runs

    comparisons = compare_runs(first, second, resamples)
    if as_json:
        common.print_result(comparisons, as_json)
    else:
        summaries = {metric: _format_comparison(**comparison) for metric, comparison in comparisons.items()}
        common.print_result(summaries, as_json)


def _format_comparison(
    difference: float | None, p_value: float | None, low: float, high: float, verdict: str
) -> str | None:
    if difference is None or p_value is None:
        return None if difference is None else f"{difference:+.2f} (a test needs two articles)"
    return f"{difference:+.2f} (95% interval {low:+.2f} to {high:+.2f}, p = {p_value:.2g}): {_VERDICT_TEXTS[verdict]}"


@benchmark.command()
@options.release_argument
def contexts(release: Path) -> None:
    """Print the test contexts as JSON Lines, for a system of your own to reply to."""
    from modeling.engine.data import open_release

    click.echo(open_release(release).export_test_contexts(), nl=False)


@benchmark.command()
@options.release_argument
@click.argument("replies", type=common.PATH_TYPE)
@click.option("--system", required=True, help="The name of the system that replied.")
@common.encoding_option
@options.bertscore_option
@options.group_by_option
@options.out_option
@common.json_option
def submit(release: Path, replies: Path, encoding: str, as_json: bool, **run_arguments: Any) -> None:
    """Score a system's replies to the test contexts, a table or JSON with `id` and `reply`, as a run."""
    start_django()
    from modeling.engine.data import open_release
    from modeling.reply_files import get_file_source, read_ordered_replies

    ordered_replies = read_ordered_replies(get_file_source(replies, encoding), open_release(release).read_pairs("test"))
    with _open_event_listener() as listener:
        record = options.run_with_options(
            listener, release=release, model=UPLOADED, replies=ordered_replies, **run_arguments
        )
    _print_record(record, as_json)
