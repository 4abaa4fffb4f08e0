import json
from pathlib import Path

import click

from duologue.errors import BadInput
from duologue.site.cli import common
from duologue.site.startup import open_database


@click.group()
def project() -> None:
    """Create a project, and keep its settings as a file."""


@project.command()
@click.argument("name")
@click.option("--template", default="naturalconv", metavar="NAME", help="naturalconv, wizard, cmu-dog or duconv.")
@click.option("--language", type=click.Choice(["zh", "en"]), default="zh", show_default=True)
@common.json_option
def create(name: str, template: str, language: str, as_json: bool) -> None:
    """Create a project with a template's protocol."""
    open_database()
    from django.db import IntegrityError

    from duologue.accounts.projects import create_project

    common.check_project_name(name, "NAME")
    try:
        create_project(name=name, language=language, template=template, actor=None)
    except IntegrityError as error:
        raise BadInput(f"A project named {name} exists already.") from error
    common.print_result({"project": name, "template": template, "language": language}, as_json)


@project.command()
@common.project_option
@common.json_option
def export(project_name: str, as_json: bool) -> None:
    """Print the settings that differ from the template, as TOML."""
    found_project = common.find_project(project_name)
    from duologue.site.project_settings.documents import format_toml
    from duologue.site.project_settings.services import export_settings

    document = export_settings(found_project)
    click.echo(json.dumps(document, ensure_ascii=False) if as_json else format_toml(document).rstrip())


@project.command()
@click.argument("file", type=click.Path(path_type=Path, dir_okay=False))
@common.encoding_option
@common.dry_run_option
@common.project_option
@common.json_option
def apply(file: Path, encoding: str, dry_run: bool, project_name: str, as_json: bool) -> None:
    """Apply a TOML file: all of it or, on an error, none. What it does not name is left alone."""
    found_project = common.find_project(project_name)
    from duologue.files.sources import apply_encoding, iter_path_sources
    from duologue.site.project_settings.documents import read_toml
    from duologue.site.project_settings.services import apply_settings

    document = read_toml(apply_encoding(iter_path_sources([file]), encoding)[0])
    with common.track_progress() as tracker:
        changes = apply_settings(project=found_project, document=document, actor=None, dry_run=dry_run, tracker=tracker)
    common.print_result({"changed_keys": list(changes), "changed_count": len(changes)}, as_json)
