from pathlib import Path
from typing import Any

import click

from corpus.releases.options import ASSISTANT_SPEAKERS, EXTRA_FORMATS, MIN_MAX_TOKENS, ChatOptions, ReleaseOptions
from duologue.errors import BadInput
from duologue.site.cli import common
from duologue.site.startup import open_database, start_django


@click.group()
def release() -> None:
    """Freeze the accepted dialogues into splits, and export and publish them."""


@release.command()
@common.out_option
@click.option("--seed", type=common.SEED_TYPE, default=0, show_default=True, help="Decides where new articles go.")
@click.option(
    "--held-out-percent", type=click.FloatRange(0.1, 33), default=5, show_default=True, help="For dev, and for test."
)
@click.option(
    "--format", "formats", type=click.Choice(EXTRA_FORMATS), multiple=True, help="Also write it in this format."
)
@click.option("--article-text/--no-article-text", default=True, help="Whether the articles' texts go in.")
@click.option(
    "--resplit", is_flag=True, help="Place every article again. Scores then do not compare with earlier ones."
)
@click.option("--licence", default="", help="The release's licence, for its datasheet.")
@click.option("--subset", default="", metavar="NAME", help="Release only the dialogues of this saved filter.")
@click.option("--metadata-key", "metadata_keys", multiple=True, metavar="KEY", help="Publish this key of the metadata.")
@click.option(
    "--article-licence",
    "article_licences",
    multiple=True,
    metavar="LICENCE",
    help="Include only the texts with this licence.",
)
@click.option("--require-reviewed", is_flag=True, help="Put only dialogues that a reviewer read in dev and test.")
@common.project_option
@common.json_option
def create(out: Path, project_name: str, as_json: bool, **options: Any) -> None:
    """Make a release, and write it to a folder."""
    project = common.find_project(project_name)
    from corpus.releases.building import create_release, were_options_applied
    from corpus.releases.chat import get_article_warning

    with common.track_progress() as tracker:
        new_release = create_release(
            project=project, options=ReleaseOptions(**options), tracker=tracker, output_directory=out
        )
    if "chat" in options["formats"] and (warning := get_article_warning(new_release.manifest, ChatOptions())):
        click.echo(f"Warning: {warning}", err=True)
    if new_release.missing_article_count:
        click.echo(
            f"Three splits need accepted dialogues on {new_release.missing_article_count} more article(s).", err=True
        )
    if not were_options_applied(new_release, seed=options["seed"], held_out_percent=options["held_out_percent"]):
        click.echo(
            "--seed and --held-out-percent placed no article: each kept the split of its corpus "
            "or of an earlier release. --resplit places again those that have no official split.",
            err=True,
        )
    common.print_result(
        {
            "number": new_release.number,
            **{
                key: new_release.manifest[key]
                for key in ("lineage", "splitting", "splits", "left_out", "official_overlaps", "omitted_metadata_keys")
            },
        },
        as_json,
    )


@release.command()
@click.argument("directory", metavar="RELEASE", type=common.PATH_TYPE)
@click.option("--format", "format_name", type=click.Choice(EXTRA_FORMATS), required=True)
@common.out_option
@click.option(
    "--assistant-speaker",
    type=click.Choice(ASSISTANT_SPEAKERS, case_sensitive=False),
    default="auto",
    show_default=True,
)
@click.option(
    "--system-template", metavar="TEXT", help="The system prompt, with {scenario}, {title}, {article} and {topic}."
)
@click.option("--max-tokens", type=click.IntRange(MIN_MAX_TOKENS), help="Cut longer dialogues into several examples.")
@click.option("--tokenizer", default="", metavar="NAME", help="The model, or its folder, that counts --max-tokens.")
@common.json_option
def export(directory: Path, format_name: str, out: Path, as_json: bool, **chat_options: Any) -> None:
    """Convert a release folder to another format. It needs no database."""
    start_django()
    from corpus.releases.chat import check_chat_options, get_article_warning
    from corpus.releases.directories import read_manifest, stage_directory
    from modeling.exports import export_release

    options = ChatOptions(**chat_options)
    if format_name != "chat" and options != ChatOptions():
        raise BadInput("--assistant-speaker, --system-template, --max-tokens and --tokenizer need --format chat.")
    check_chat_options(options)
    manifest = read_manifest(directory)
    if format_name == "chat" and (warning := get_article_warning(manifest, options)):
        click.echo(f"Warning: {warning}", err=True)
    with common.track_progress() as tracker, stage_directory(out) as staged_directory:
        result = export_release(directory, staged_directory, format_name=format_name, options=options, tracker=tracker)
        staged_directory.replace(out.resolve())
    if count := result.get("replies_too_long"):
        click.echo(
            f"Warning: {count} replies were left out. With the sentences that they cite, they exceed --max-tokens.",
            err=True,
        )
    common.print_result(result, as_json)


@release.command()
@click.argument("directories", metavar="RELEASE...", nargs=-1, required=True, type=common.PATH_TYPE)
@click.option("--repo-id", required=True, metavar="NAME", help="The dataset, such as my-lab/news-dialogues.")
@click.option("--public", "is_public", is_flag=True, help="Let anyone download it. By default it is private.")
@common.json_option
def publish(directories: tuple[Path, ...], as_json: bool, **options: Any) -> None:
    """Upload release folders to Hugging Face as one dataset, with a config named after each folder."""
    open_database()
    from corpus.releases.publishing import get_config_name, publish_releases

    directories_by_config = {get_config_name(directory.resolve().name): directory for directory in directories}
    if len(directories_by_config) < len(directories):
        raise BadInput("Each RELEASE needs a directory name of its own, which becomes the name of its config.")
    common.print_result(publish_releases(directories_by_config, **options), as_json)
