"""Options, progress and output that commands share."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from duologue.errors import BadInput
from duologue.site.startup import DEFAULT_PROJECT, open_database

if TYPE_CHECKING:
    from duologue.accounts.models import Project, Team
    from duologue.tracker import Tracker

PATH_TYPE = click.Path(path_type=Path)
SEED_TYPE = click.IntRange(0, 2**31 - 1)

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON value.")
encoding_option = click.option(
    "--encoding", default="", metavar="NAME", help="Such as gbk or cp1252. By default, detected."
)
dry_run_option = click.option("--dry-run", is_flag=True, help="Report what would happen, and store nothing.")
keep_key_option = click.option(
    "--keep-key", "keep_keys", multiple=True, metavar="KEY", help="An extra key or column to store as metadata."
)


def _check_output_directory(context: click.Context, parameter: click.Parameter, out: Path) -> Path:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise BadInput(f"--out must be a new or empty directory, but {out} is not.")
    return out


out_option = click.option(
    "--out", required=True, type=PATH_TYPE, callback=_check_output_directory, help="A new or empty folder."
)


def _get_single_project(context: click.Context, parameter: click.Parameter, names: tuple[str, ...]) -> str:
    if len(names) > 1:
        raise BadInput(f"--project is given {len(names)} times, but this command takes one project.")
    return names[0] if names else DEFAULT_PROJECT


project_option = click.option(
    "--project",
    "project_name",
    multiple=True,
    callback=_get_single_project,
    metavar="NAME",
    help=f"[default: {DEFAULT_PROJECT}]",
)


def find_project(name: str) -> Project:
    open_database()
    from duologue.accounts.models import Project

    if project := Project.objects.filter(name=name).first():
        return project
    raise BadInput(f"There is no project named {name}.")


def find_team(project: Project, name: str) -> Team:
    if team := project.teams.filter(name=name).first():
        return team
    raise BadInput(f"The project {project.name} has no team named {name}.")


def check_project_name(name: str, parameter: str) -> None:
    if not 0 < len(name) <= 80 or not name.isprintable():
        raise BadInput(f"{parameter} must have 1 to 80 printable characters, not {name!r}.")


@contextmanager
def open_import_project(name: str, language: str | None = None) -> Iterator[Project]:
    """Get or create the project `name`. A created project is deleted on exit if it is still unused."""
    open_database()
    from duologue.accounts.models import Project

    check_project_name(name, "--project")
    from corpus.languages import set_project_language
    from duologue.process_locks import hold_process_lock

    with ExitStack() as lock:
        # Imports into an empty project take turns, since a failed one deletes it or resets its language.
        lock.enter_context(hold_process_lock(f"import {name}"))
        project, created = Project.objects.get_or_create(name=name)
        stored_language = project.language
        if project.articles.exists():
            lock.close()
            if language and language != stored_language:
                raise BadInput(f"--language is {language}, but the project {name} has articles in {stored_language}.")
        elif language:
            set_project_language(project, language)
        try:
            yield project
        finally:
            if language and not project.articles.exists():
                set_project_language(project, stored_language)
            related_rows = (project.articles, project.uploads, project.memberships, project.jobs)
            if created and not any(rows.exists() for rows in related_rows):
                project.delete()
            elif created:
                click.echo(f"Created the project {name}.", err=True)


@contextmanager
def open_progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    if not sys.stderr.isatty():
        yield lambda stage, done, total: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=None)
        yield lambda stage, done, total: bar.update(
            task, description=stage, completed=done if total else 0, total=total or None
        )


@contextmanager
def track_progress() -> Iterator[Tracker]:
    from duologue.tracker import BULK_RESERVED_BYTES, Tracker

    with open_progress_bar() as update_progress:

        class ProgressBarTracker(Tracker):
            reserved_bytes = BULK_RESERVED_BYTES

            def report(self, stage: str, done: int = 0, total: int = 0) -> None:
                update_progress(stage, done, total)

        yield ProgressBarTracker()


def print_result(result: Mapping[str, Any], as_json: bool) -> None:
    click.echo(json.dumps(result, ensure_ascii=False) if as_json else "\n".join(_format_outline(result)))


def print_list(rows: Iterable[Mapping[str, Any]], as_json: bool, format_row: Callable[[Any], str]) -> None:
    """Stream `rows` one at a time, so that memory use is constant."""
    write = sys.stdout.write
    if not as_json:
        for row in rows:
            write(_replace_unprintable(format_row(row)) + "\n")
        return
    import orjson

    write("[")
    for index, row in enumerate(rows):
        write((",\n" if index else "") + orjson.dumps(row).decode())
    write("]\n")


def _replace_unprintable(text: str) -> str:
    """Replace unprintable characters with spaces, so that user text cannot inject terminal escape sequences."""
    return "".join(character if character.isprintable() or character == "\t" else " " for character in text)


def _format_outline(values: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    for key, value in values.items():
        label = _replace_unprintable(indent + key.replace("_", " "))
        if isinstance(value, Mapping) and value:
            yield f"{label}:"
            yield from _format_outline(value, indent + "  ")
        elif isinstance(value, list) and value and isinstance(value[0], str):
            yield _replace_unprintable(f"{label}: {', '.join(value)}")
        elif isinstance(value, list):
            yield from [f"{label}:"] if value else []
            yield from (f"{indent}  {', '.join(_format_outline(row))}" for row in value)
        elif isinstance(value, float):
            yield f"{label}: {value:.2f}"
        elif value is None:
            yield f"{label}: not available"
        else:
            yield _replace_unprintable(f"{label}: {0 if value == {} else value}")
