from pathlib import Path
from typing import Any

import click

from duologue.errors import BadInput
from duologue.site.cli import common
from duologue.site.startup import DEFAULT_PROJECT
from modeling.engine.settings import GROUPINGS


@click.group()
def corpus() -> None:
    """Import and describe corpora."""


@corpus.command("import")
@click.argument("paths", nargs=-1, required=True, type=common.PATH_TYPE)
@click.option("--mix", is_flag=True, help="Confirm an import into a project that holds articles or other dialogues.")
@click.option("--source", default="", help="Where the corpus comes from; goes into releases.")
@click.option("--licence", default="", help="Its licence; goes into releases.")
@common.encoding_option
@common.dry_run_option
@common.keep_key_option
@common.project_option
@common.json_option
def import_(paths: tuple[Path, ...], project_name: str, as_json: bool, **options: Any) -> None:
    """Import a finished corpus, unfiltered and counted as accepted."""
    with common.open_import_project(project_name) as project, common.track_progress() as tracker:
        from corpus.dialogues.importing import CorpusOptions, import_corpus
        from duologue.files.sources import iter_path_sources

        sources = iter_path_sources(paths)
        result = import_corpus(project=project, sources=sources, options=CorpusOptions(**options), tracker=tracker)
    if result["splits"] == "ignored":
        click.echo(
            "The official splits need the train split and dev or test, so releases will make new splits.", err=True
        )
    common.print_result(result, as_json)


@corpus.command()
@click.option(
    "--project", "project_names", multiple=True, metavar="NAME", help="Give several to set them side by side."
)
@click.option(
    "--release", "release_number", type=click.IntRange(1, 2**31 - 1), help="Report on this release of the project."
)
@click.option("--subset", "subset_name", default="", metavar="NAME", help="Report on this saved filter.")
@click.option("--group-by", type=click.Choice(GROUPINGS), help="Add a table with a row for each such group.")
@click.option("--paper", is_flag=True, help="Set the NaturalConv paper's published figures beside them.")
@click.option("--format", "output_format", type=click.Choice(["markdown", "csv", "latex"]), default="markdown")
@common.json_option
def report(
    project_names: tuple[str, ...],
    release_number: int | None,
    subset_name: str,
    group_by: str | None,
    paper: bool,
    output_format: str,
    as_json: bool,
) -> None:
    """Print the paper's tables for the accepted dialogues."""
    projects = [common.find_project(name) for name in dict.fromkeys(project_names or [DEFAULT_PROJECT])]
    from corpus.reports import tables
    from corpus.reports.exports import EXPORT_FORMATS
    from corpus.reports.report_cache import ReportScope
    from corpus.subsets import find_subset

    if subset_name and release_number:
        raise BadInput("--subset and --release cannot be combined.")
    reports = {}
    with common.track_progress() as tracker:
        for project in projects:
            selected_release = project.releases.filter(number=release_number).first() if release_number else None
            if release_number and not selected_release:
                raise BadInput(f"The project {project.name} has no release {release_number}.")
            scope = ReportScope(project, selected_release, find_subset(project, subset_name) if subset_name else None)
            reports[project.name] = scope.build_report(group_by, tracker)
    if paper or len(reports) > 1:
        data, output_tables = tables.build_comparison(reports, with_paper=paper)
    else:
        data = reports[projects[0].name]
        output_tables = tables.build_report_tables(*reports.popitem())
    if as_json:
        common.print_result(data, as_json)
    else:
        click.echo(EXPORT_FORMATS[output_format].render(output_tables))
