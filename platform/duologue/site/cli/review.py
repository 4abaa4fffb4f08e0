from pathlib import Path
from typing import Any

import click

from duologue.errors import BadInput
from duologue.site.cli import common


def _format_result(result: dict[str, Any]) -> str:
    violations = [
        violation["rule"] + ("" if violation["utterance"] is None else f"[{violation['utterance']}]")
        for violation in result["violations"]
    ]
    if "status" not in result:
        return f"{result['id']}\t{' '.join(violations) or 'ok'}"
    flags = " ".join(flag["kind"] for flag in result["flags"])
    return "\t".join([result["id"], result["status"], result["outcome"], " ".join(violations) or "-", flags or "-"])


@click.group()
def rules() -> None:
    """Check dialogues against the rules."""


@rules.command()
@click.argument("file", type=click.Path(path_type=Path, dir_okay=False))
@common.encoding_option
@common.project_option
@common.json_option
def check(file: Path, encoding: str, project_name: str, as_json: bool) -> int:
    """Check a file in Duologue's format by the project's settings. Exits with 1 on any violation."""
    project = common.find_project(project_name)
    from annotation.models import RoomSettings
    from annotation.rule_checks import check_file
    from corpus.models.protocols import get_protocol
    from duologue.files.sources import apply_encoding, iter_path_sources

    settings = RoomSettings.get_for_project(project)
    source = apply_encoding(iter_path_sources([file]), encoding)[0]
    results = list(check_file(source, settings.get_rule_settings(), get_protocol(settings)))
    if not results:
        raise BadInput(f"{file} contains no dialogues.")

    common.print_list(results, as_json, _format_result)
    return int(any(result["violations"] for result in results))


@click.group()
def review() -> None:
    """Take in dialogues for review."""


@review.command("import")
@click.argument("paths", nargs=-1, required=True, type=common.PATH_TYPE)
@click.option("--team", default="", metavar="NAME", help="The supplier. Ids need only be unique within a team.")
@click.option(
    "--column", "columns", multiple=True, metavar="FIELD=NAME", help="The column of a field, such as speaker."
)
@common.encoding_option
@common.dry_run_option
@common.keep_key_option
@common.project_option
@common.json_option
def import_(
    paths: tuple[Path, ...], team: str, columns: tuple[str, ...], project_name: str, as_json: bool, **options: Any
) -> int:
    """Check a supplier's delivery and queue it. Exits with 1 if any dialogue failed."""
    with common.open_import_project(project_name) as project, common.track_progress() as tracker:
        from annotation.review.deliveries import DeliveryOptions, get_failed_results, import_delivery
        from annotation.review.delivery_files import COLUMN_ALIASES
        from duologue.files.sources import iter_path_sources
        from duologue.files.tables import parse_column_mapping

        delivery_options = DeliveryOptions(parse_column_mapping(columns, COLUMN_ALIASES), **options)
        result = import_delivery(
            project=project, team_name=team, sources=iter_path_sources(paths), tracker=tracker, options=delivery_options
        )
    if result["encoding"]:
        click.echo(f"encoding: {result['encoding']}", err=True)
    if result["ignored_keys"]:
        click.echo(f"Not stored, for lack of --keep-key: {result['ignored_keys']!r}", err=True)
    common.print_list(result["dialogues"], as_json, _format_result)
    return int(bool(get_failed_results(result["dialogues"])))


@review.command()
@common.project_option
@common.json_option
def scan(project_name: str, as_json: bool) -> None:
    """Add the content flags that accepted and waiting dialogues lack."""
    project = common.find_project(project_name)
    from annotation.review.scanning import scan_dialogues

    with common.track_progress() as tracker:
        result = scan_dialogues(project=project, tracker=tracker)
    common.print_result(result, as_json)
