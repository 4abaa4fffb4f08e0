from typing import TYPE_CHECKING, Any

import click

from duologue.errors import BadInput
from duologue.site.cli import common

if TYPE_CHECKING:
    from annotation.models import JoinLink

link_argument = click.argument("link_id", type=click.IntRange(1, 2**31 - 1))


def _find_link(project_name: str, link_id: int) -> JoinLink:
    if join_link := common.find_project(project_name).join_links.filter(pk=link_id).first():
        return join_link
    raise BadInput(f"The project {project_name} has no join link with the id {link_id}.")


def _describe_link(join_link: JoinLink) -> dict[str, Any]:
    from annotation.crowd.funnel import build_funnel
    from annotation.crowd.links import get_study_url

    fields = {"id": join_link.pk, "url": get_study_url(join_link), "is_active": join_link.is_active}
    return fields | {"codes": join_link.codes} | build_funnel(join_link)


@click.group()
def crowd() -> None:
    """Recruit through join links, and export payments."""


@crowd.command()
@click.option("--team", required=True, metavar="NAME")
@click.option("--capacity", required=True, type=int)
@click.option("--days", type=click.IntRange(1, 365), default=7, show_default=True, help="Until it expires.")
@click.option("--platform", type=click.Choice(["prolific", "mturk"]))
@click.option("--base-reward", default="0", metavar="AMOUNT", help="What the platform pays on approval.")
@click.option("--approval", "needs_approval", is_flag=True, help="An admin approves each arrival.")
@common.project_option
@common.json_option
def link(platform: str | None, project_name: str, as_json: bool, **fields: Any) -> None:
    """Create a join link."""
    project = common.find_project(project_name)
    from annotation.crowd.links import create_link

    join_link = create_link(project=project, actor=None, platform=platform or "", **fields)
    description = _describe_link(join_link)
    common.print_result(
        {"project": project.name} | {name: description[name] for name in ("id", "url", "codes")}, as_json
    )


@crowd.command()
@link_argument
@common.project_option
@common.json_option
def status(link_id: int, project_name: str, as_json: bool) -> None:
    """Show a link's funnel."""
    common.print_result(_describe_link(_find_link(project_name, link_id)), as_json)


@crowd.command()
@link_argument
@common.project_option
def revoke(link_id: int, project_name: str) -> None:
    """Let nobody else join through a link."""
    join_link = _find_link(project_name, link_id)
    from annotation.crowd.links import update_link

    update_link(join_link, None, is_revoked=True)


@crowd.command()
@link_argument
@click.argument("kind", type=click.Choice(["approvals", "bonuses"]))
@common.project_option
def export(link_id: int, kind: str, project_name: str) -> None:
    """Print the payments that are due, and mark them as exported. The link's page keeps a copy."""
    join_link = _find_link(project_name, link_id)
    from annotation.crowd.payouts import create_export

    click.echo(create_export(join_link, kind, None).content, nl=False)
