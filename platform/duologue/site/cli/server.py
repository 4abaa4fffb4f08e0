import click

from duologue.errors import BadInput
from duologue.jobs.kinds import QUEUES
from duologue.site.startup import open_database


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True)
@click.option("--lan", is_flag=True, help="Serve other devices on this network too.")
@click.option("--demo", is_flag=True, help="Add a sample project, and print a sign-in link for each role.")
@click.option("--workers/--no-workers", default=True, help="Whether to start a worker for each queue.")
def serve(port: int, lan: bool, demo: bool, workers: bool) -> None:
    """Start the web server and its workers."""
    from duologue.site import serving

    serving.run_server(port=port, lan=lan, demo=demo, workers=workers)


@click.command()
@click.option("--queue", "queues", type=click.Choice(QUEUES), multiple=True, help="By default, every queue.")
@click.option("--gpu", nargs=2, hidden=True, help="The id and name of the one GPU that this process serves.")
@click.option("--gpu-error", default="", hidden=True, help="Why a GPU of this machine is unusable.")
def worker(queues: tuple[str, ...], gpu: tuple[str, str] | None, gpu_error: str) -> None:
    """Run background jobs: a process for each queue, and on `gpu` one for each GPU."""
    from duologue.site.workers import run_workers

    run_workers(list(dict.fromkeys(queues or QUEUES)), gpu, gpu_error)


@click.command("login-link")
@click.argument("username")
def login_link(username: str) -> None:
    """Print a new sign-in link for a person."""
    open_database()
    from duologue.accounts.credentials import issue_link
    from duologue.accounts.models import User

    user = User.objects.filter_by_username(username).first()
    if user is None:
        admins = ", ".join(User.objects.filter(is_site_admin=True).values_list("username", flat=True))
        hint = (
            f"the site admins are {admins}" if admins else "`duologue serve` prints a link that creates the first admin"
        )
        raise BadInput(f"There is no user named {username}; {hint}.")
    click.echo(issue_link(user=user))
