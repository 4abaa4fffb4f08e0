from pathlib import Path

import click

from duologue.site.cli import common
from duologue.site.startup import catch_database_errors, start_django


@click.command()
@click.argument("file", type=common.PATH_TYPE)
@common.json_option
def backup(file: Path, as_json: bool) -> None:
    """Copy the database and all stored files into one new file. The site may be in use."""
    start_django()
    from duologue.site.backup.saving import save_backup

    with catch_database_errors(), common.track_progress() as tracker:
        result = save_backup(file, tracker)
    common.print_result(result, as_json)


@click.command()
@click.argument("file", type=common.PATH_TYPE)
@click.option("--keep-tokens", is_flag=True, help="Keep its API tokens valid, as when moving an installation.")
@common.json_option
def restore(file: Path, keep_tokens: bool, as_json: bool) -> None:
    """Fill an empty installation from a backup, on either database."""
    start_django()
    from duologue.site.backup.restoring import restore_backup

    with catch_database_errors(), common.track_progress() as tracker:
        result = restore_backup(file, tracker, keep_tokens=keep_tokens)
    common.print_result(result, as_json)
