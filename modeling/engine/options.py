"""The options of a run, which `duologue benchmark run` and `python -m modeling.engine` share."""

import gc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from modeling.engine import settings

type Command = Callable[..., Any]

_PATH = click.Path(path_type=Path)

release_argument = click.argument("release", type=_PATH)
out_option = click.option("--out", required=True, type=_PATH, help="The run's folder. A stopped run goes on in it.")
bertscore_option = click.option(
    "--bertscore/--no-bertscore", default=True, help="With contradiction_rate. They need models, and are slow on a CPU."
)

group_by_option = click.option("--group-by", type=click.Choice(settings.GROUPINGS), help="Also score each such group.")

_RUN_OPTIONS = [
    release_argument,
    click.option("--with-doc", is_flag=True, help="Let the model read the article."),
    click.option("--preset", type=click.Choice(settings.PRESETS), default=settings.DEFAULT_PRESET, show_default=True),
    click.option("--seed", type=click.IntRange(0, settings.MAX_SEED), default=0, show_default=True),
    click.option("--beam", type=click.IntRange(1, settings.MAX_BEAM), help="1 is greedy. By default, the preset's."),
    click.option(
        "--checkpoint",
        default="",
        help=f"For pretrained: a name or folder; {settings.DEFAULT_CHECKPOINT}. For served: its name.",
    ),
    click.option(
        "--endpoint",
        default="",
        metavar="URL",
        help="For served: an OpenAI-compatible address, such as http://localhost:8080/v1.",
    ),
    click.option(
        "--key-variable",
        default=settings.DEFAULT_KEY_VARIABLE,
        show_default=True,
        help="For served: the variable that holds the key.",
    ),
    click.option(
        "--concurrency",
        type=click.IntRange(1, settings.MAX_CONCURRENCY),
        default=settings.DEFAULT_CONCURRENCY,
        show_default=True,
        help="For served: requests at once.",
    ),
    click.option(
        "--max-tokens",
        type=click.IntRange(1),
        help=f"For served: of an answer, with reasoning; {settings.DEFAULT_MAX_TOKENS}.",
    ),
    click.option("--train-on", type=_PATH, multiple=True, metavar="RELEASE", help="Train on these releases instead."),
    click.option(
        "--train-percent", type=click.IntRange(1, 100), default=100, help="Train on this share of the articles."
    ),
    click.option("--train-tokens", type=click.IntRange(1), help="Train on articles up to this many tokens."),
    click.option(
        "--tuning", type=click.Choice(settings.TUNINGS), default="none", help="For pretrained: how to train it."
    ),
    click.option("--accumulate", type=click.IntRange(1), default=1, help="Cut each batch into this many parts."),
    bertscore_option,
    group_by_option,
    out_option,
]


def add_run_options(*models: str) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed([click.option("--model", type=click.Choice(models), required=True), *_RUN_OPTIONS]):
            command = option(command)
        return command

    return decorate


def run_with_options(on_event: Callable[[Any], None], *, release: Path, out: Path, **options: Any) -> dict[str, Any]:
    from modeling.engine.run import run_benchmark
    from modeling.engine.run_logger import RunLogger

    gc.set_threshold(100_000)  # a split is millions of objects without cycles
    run_arguments: dict[str, Any] = {
        key: options.pop(key)
        for key in ("bertscore", "accumulate", "replies", "group_by", "train_on")
        if key in options
    }
    connection = {key: options.pop(key) for key in ("key_variable", "concurrency") if key in options}
    run_arguments["connection"] = settings.Connection(**connection)
    return run_benchmark(release, out, settings.Settings(**options), logger=RunLogger(on_event), **run_arguments)
