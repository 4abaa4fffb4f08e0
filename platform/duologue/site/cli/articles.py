from pathlib import Path

import click

from duologue.site.cli import common


@click.group()
def articles() -> None:
    """Import and list news articles."""


@articles.command("import")
@click.argument("paths", nargs=-1, required=True, type=common.PATH_TYPE)
@click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="FIELD=NAME",
    help="The column of text, title, label, url, date, id or licence.",
)
@click.option("--date-order", type=click.Choice(["day-first", "month-first"]), help="For dates such as 01/02/2024.")
@click.option("--training-only", is_flag=True, help="Only train the classifier on these articles.")
@click.option("--topic", default="", metavar="NAME", help="Give every article this topic, whatever its label.")
@click.option("--language", type=click.Choice(["zh", "en"]), help="Of a project that has no articles yet.")
@common.encoding_option
@common.dry_run_option
@common.keep_key_option
@common.project_option
@common.json_option
def import_(
    paths: tuple[Path, ...],
    columns: tuple[str, ...],
    date_order: str | None,
    training_only: bool,
    topic: str,
    language: str | None,
    encoding: str,
    dry_run: bool,
    keep_keys: tuple[str, ...],
    project_name: str,
    as_json: bool,
) -> None:
    """Import and filter articles from files, folders and zips. Long documents are split into passages."""
    with common.open_import_project(project_name, language) as project, common.track_progress() as tracker:
        from corpus.articles.importing import import_articles
        from corpus.articles.parsing import ImportOptions
        from corpus.articles.records import COLUMN_NAMES
        from duologue.files.sources import iter_path_sources
        from duologue.files.tables import parse_column_mapping

        column_mapping = parse_column_mapping(columns, COLUMN_NAMES)
        options = ImportOptions(
            column_mapping, (date_order or "").replace("-", "_"), training_only, encoding, dry_run, keep_keys, topic
        )
        result = import_articles(project=project, sources=iter_path_sources(paths), options=options, tracker=tracker)
    common.print_result(result, as_json)


@articles.command("list")
@click.option("--status", type=click.Choice(["accepted", "held", "rejected", "imported", "training"]))
@common.project_option
@common.json_option
def list_(status: str | None, project_name: str, as_json: bool) -> None:
    """List articles with what the filter made of them."""
    queryset = common.find_project(project_name).articles.order_by("id")
    queryset = queryset.filter(status=status) if status else queryset
    rows = queryset.values(
        "id", "title", "text", "topic", "status", "reason", "label", "url", "published_on", "document_id", "superseded"
    )
    common.print_list(
        ({**row, "topic": row["topic"] or None, "reason": row["reason"] or None} for row in rows.iterator()),
        as_json,
        lambda row: "\t".join(
            [str(row["id"]), row["status"], row["reason"] or "-", row["topic"] or "-", row["title"] or row["text"][:36]]
        ),
    )


@articles.command()
@click.option("--team", required=True, metavar="NAME", help="The supplier; it is created if need be.")
@click.option("--count", type=click.IntRange(1, 20_000), help="Reserve this many more unused articles.")
@click.option("--topic", default="", help="Take them from this topic.")
@click.option("--cancel", is_flag=True, help="Give the team's articles back to the rooms.")
@common.project_option
@common.json_option
def reserve(team: str, count: int | None, topic: str, cancel: bool, project_name: str, as_json: bool) -> None:
    """Reserve articles for a team's deliveries, and list all that it has."""
    project = common.find_project(project_name)
    from django.db import transaction

    from corpus.articles import reservations
    from duologue.accounts.members import get_or_create_team

    with transaction.atomic():
        supplier = (count and get_or_create_team(project, team)) or common.find_team(project, team)
        if cancel:
            reservations.cancel_reservations(team=supplier)
        if count:
            reservations.reserve_articles(team=supplier, count=count, topic=topic)
    rows = reservations.list_reserved_articles(project, supplier.pk)
    common.print_list(
        rows, as_json, lambda row: f"{row['article_id']}\t{row['free_slots']}\t{row['title'] or row['article'][:36]}"
    )
