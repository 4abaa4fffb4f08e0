"""Runs the web server, and a worker process for each queue."""

import gc
import os
import socket
import sys
from contextlib import ExitStack, suppress
from ipaddress import ip_address

import uvicorn
from filelock import FileLock, Timeout

from duologue.errors import BadInput
from duologue.jobs.kinds import QUEUES
from duologue.site import environment
from duologue.site.startup import open_database
from duologue.site.workers import supervise_workers

_STALLED_CLIENT_TIMEOUT_MS = 120_000
_VIRTUAL_ADAPTERS = ("docker", "br-", "veth", "virbr", "vmnet", "vbox", "utun", "tun", "vethernet")


def get_lan_addresses() -> list[str]:
    """Return this machine's IPv4 addresses, physical adapters first and 192.168.0.0/16 first among them."""
    import ifaddr

    candidates = [
        (adapter.nice_name.lower().startswith(_VIRTUAL_ADAPTERS), not ip.ip.startswith("192.168."), ip.ip)
        for adapter in ifaddr.get_adapters()
        for ip in adapter.ips
        if isinstance(ip.ip, str) and not (ip_address(ip.ip).is_loopback or ip_address(ip.ip).is_link_local)
    ]
    return [address for _is_virtual, _is_uncommon_range, address in sorted(candidates)]


def run_server(*, port: int, lan: bool, demo: bool, workers: bool) -> None:
    with ExitStack() as stack:
        if not os.environ.get("REDIS_URL"):
            try:
                stack.enter_context(FileLock(environment.get_home_directory() / "serve.lock", timeout=2))
            except Timeout:
                raise BadInput(f"Duologue is already serving {environment.get_home_directory()}.") from None
        listener = stack.enter_context(_open_listener(port, lan))
        _configure_public_url(listener.getsockname()[1], lan)
        open_database()
        _prepare_new_broker()
        _print_startup_message(demo)
        server = _load_server()
        if workers:  # last, because they would compete with the loading above for CPU
            supervise_workers(QUEUES)
        with suppress(KeyboardInterrupt):
            server.run(sockets=[listener])


def _open_listener(port: int, lan: bool) -> socket.socket:
    try:
        listener = socket.create_server(("0.0.0.0" if lan else "127.0.0.1", port), backlog=2048)
    except OSError as error:
        raise BadInput(f"Port {port} is in use or not allowed; choose another with --port.") from error
    if hasattr(socket, "TCP_USER_TIMEOUT"):  # otherwise a closed socket lives as long as its client does not read
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _STALLED_CLIENT_TIMEOUT_MS)
    return listener


def _configure_public_url(port: int, lan: bool) -> None:
    addresses = get_lan_addresses() if lan else []
    if lan and not addresses and not os.environ.get("DUOLOGUE_URL"):
        raise BadInput("This machine has no network address; connect it, or set DUOLOGUE_URL.")
    if not os.environ.get("DUOLOGUE_URL"):
        os.environ["DUOLOGUE_URL"] = f"http://{addresses[0] if lan else 'localhost'}:{port}"
    if lan:
        allowed_hosts = [os.environ.get("DUOLOGUE_HOSTS", ""), *addresses, socket.gethostname()]
        os.environ["DUOLOGUE_HOSTS"] = ",".join(allowed_hosts)
    (environment.get_home_directory() / environment.ADDRESS_FILE).write_text(environment.get_public_url())


def _prepare_new_broker() -> None:
    """Prepare the broker unless BROKER_FILE exists, since importing Celery and SQLAlchemy takes half a second."""
    from django.conf import settings

    if settings.BROKER_FILE and not settings.BROKER_FILE.exists():
        from duologue.jobs.worker import prepare_broker

        prepare_broker(QUEUES)


def _print_startup_message(demo: bool) -> None:
    from django.conf import settings

    from duologue.accounts.credentials import issue_link
    from duologue.accounts.models import User

    lines = [f"Duologue is at {settings.PUBLIC_URL}", f"Its data is in {settings.HOME}"]
    if not User.objects.filter(is_site_admin=True).exists():
        lines += ["", "Open this link to create the first admin. It works once.", f"  {issue_link(user=None)}"]
    if demo:
        from duologue.site.demo.project import issue_demo_links

        lines += ["", "The sample project. Open both annotators side by side, then the reviewer, then the admin."]
        lines += [f"  {name:<17}{link}" for name, link in issue_demo_links().items()]
    print("\n".join(lines), flush=True)


def _load_server() -> uvicorn.Server:
    from django.conf import settings

    from duologue.accounts.models import Project
    from duologue.site.asgi import application
    from duologue.text.rarity import find_rare_words, split_dictionary_words
    from duologue.text.units import fold_text

    # Preload the dictionaries: loading holds the GIL, and on first use it would stall every room.
    for language in set(Project.objects.values_list("language", flat=True)):
        find_rare_words("预热", language=language, below_zipf=0)
        split_dictionary_words(fold_text("预热"), language)
    with suppress(ImportError, ValueError, OSError):
        import resource

        hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        soft_limit = min(hard_limit, 65536) if hard_limit > 0 else 10240
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft_limit, hard_limit))
    # A message needs the GIL a dozen times, and each time waits this long for a thread that computes.
    sys.setswitchinterval(0.001)
    gc.freeze()  # otherwise every full collection traverses all objects loaded at startup
    config = uvicorn.Config(
        application,
        lifespan="on",
        forwarded_allow_ips=settings.TRUSTED_PROXIES,
        log_config=None,
        access_log=False,  # sign-in links are in the paths
        server_header=False,
        ws_max_size=1 << 20,
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=5,
    )
    return uvicorn.Server(config)
