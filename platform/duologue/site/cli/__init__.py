"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import io
import sys
from contextlib import nullcontext
from typing import NoReturn

import click

from duologue.errors import BadInput
from duologue.option_names import use_flag_names
from duologue.site.cli import (
    articles,
    backup,
    benchmark,
    corpus,
    crowd,
    grounding,
    imports,
    project,
    release,
    review,
    sample,
    server,
)


@click.group(epilog="Django's own commands, such as `migrate`, `check` and `shell`, work here too.")
@click.version_option(package_name="duologue")
def duologue() -> None:
    """Collect, review, release and benchmark document-grounded dialogues."""


for command in (
    server.serve,
    server.worker,
    server.login_link,
    sample.sample,
    project.project,
    articles.articles,
    imports.imports,
    corpus.corpus,
    crowd.crowd,
    review.rules,
    grounding.grounding,
    review.review,
    release.release,
    benchmark.benchmark,
    backup.backup,
    backup.restore,
):
    duologue.add_command(command)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # Chinese output needs UTF-8 in any locale
            stream.reconfigure(encoding="utf-8", errors="replace")
    try:
        command_name = sys.argv[1] if len(sys.argv) > 1 else "--help"
        if (
            not command_name.startswith("-")
            and command_name not in duologue.commands
            and _is_django_command(command_name)
        ):
            from django.core.management import execute_from_command_line

            execute_from_command_line(sys.argv)
            return
        is_server = command_name in (server.serve.name, server.worker.name)  # their messages are read on pages
        with nullcontext() if is_server else use_flag_names():
            sys.exit(duologue.main(prog_name="duologue", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
    except click.ClickException as error:
        _exit_with_error(error.format_message())
    except BadInput as error:
        _exit_with_error(str(error))
    except OSError as error:
        _exit_with_error(f"{error.filename}: {error.strerror}." if error.filename else f"{error}.")
    except click.Abort:
        sys.exit(130)
    except Exception as error:
        from duologue.database import is_disk_full_error

        if not is_disk_full_error(error):
            raise
        _exit_with_error("The database's disk is full.")


def _is_django_command(command_name: str) -> bool:
    from django.core.management import get_commands

    from duologue.site.startup import start_django

    start_django()
    return command_name in get_commands()


def _exit_with_error(message: str) -> NoReturn:
    click.echo(" ".join(message.split()), err=True)
    sys.exit(2)
