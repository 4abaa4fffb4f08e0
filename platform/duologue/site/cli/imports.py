import click

from duologue.errors import BadInput
from duologue.site.cli import common


@click.group()
def imports() -> None:
    """List and undo imports of articles, corpora and deliveries."""


@imports.command("list")
@common.project_option
@common.json_option
def list_(project_name: str, as_json: bool) -> None:
    """List the imports, oldest first."""
    records = common.find_project(project_name).imports.order_by("id")
    from django.db.models import F

    rows = records.values("id", "kind", "name", "created_at", "undone_at", "counts", author=F("created_by__username"))
    common.print_list(
        rows,
        as_json,
        lambda row: (
            f"{row['id']}\t{row['kind']}\t{row['created_at']:%Y-%m-%d %H:%M}\t{row['name']}"
            + ("\tundone" if row["undone_at"] else "")
        ),
    )


@imports.command()
@click.argument("import_id", metavar="ID", type=click.IntRange(1, 2**63 - 1))
@common.project_option
@common.json_option
def undo(import_id: int, project_name: str, as_json: bool) -> None:
    """Remove what an import stored and nothing else uses."""
    record = common.find_project(project_name).imports.filter(pk=import_id).first()
    if record is None:
        raise BadInput(f"The project {project_name} has no import {import_id}. See `duologue imports list`.")
    from corpus.import_undo import undo_import

    with common.track_progress() as tracker:
        result = undo_import(record=record, actor=None, tracker=tracker)
    common.print_result(result, as_json)
