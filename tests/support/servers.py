"""Real Duologue processes, for tests and benchmarks."""

import os
import random
import re
import socket
import subprocess
import sys
import time
import uuid
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import psycopg2

from tests.support.commands import CommandRunner

# Browsers refuse port 10080.
_candidate_ports = iter(random.SystemRandom().sample(range(10100, 32768), 5000))


def wait_until(condition, timeout_seconds=30):
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"wait_until timed out after {timeout_seconds} seconds"
        time.sleep(0.05)
    return result


def find_free_port():
    """The port is below the ephemeral range, from which a client could take it before its server starts."""
    for port in _candidate_ports:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError("No candidate port is free.")


def replace_database_name(url, name):
    parsed_url = urlsplit(url)
    return f"{parsed_url.scheme}://{parsed_url.netloc}/{name}" + (f"?{parsed_url.query}" if parsed_url.query else "")


@contextmanager
def create_temporary_database(server_url, template="template0"):
    """Yields the URL of a temporary database on the server of `server_url`, or an empty string without one."""
    if not server_url:
        yield ""
        return
    name = f"duologue_scratch_{uuid.uuid4().hex[:12]}"
    with closing(psycopg2.connect(server_url)) as connection:
        connection.autocommit = True
        connection.cursor().execute(f"CREATE DATABASE {name} ENCODING 'UTF8' TEMPLATE {template}")
        try:
            yield replace_database_name(server_url, name)
        finally:
            connection.cursor().execute(f"DROP DATABASE {name} WITH (FORCE)")


class Installation(CommandRunner):
    default_environment = {}

    def __init__(self, home, *, command=(sys.executable, "-m", "duologue.site.cli"), **environment):
        self.home = Path(home)
        self.command = list(command)
        self.processes = []
        super().__init__(self.home)
        self.home.mkdir(parents=True, exist_ok=True)
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(("DUOLOGUE_", "DJANGO_"))}
        self.environment = {**inherited, **self.default_environment, "DUOLOGUE_HOME": str(home), **environment}

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        for process in self.processes:
            process.kill()
            process.wait()

    def run(self, *arguments):
        command = [*self.command, *map(str, arguments)]
        return subprocess.run(command, env=self.environment, cwd=self.home, capture_output=True, encoding="utf-8")

    def start(self, *arguments):
        log_path = self.home / f"{uuid.uuid4().hex}.log"
        with log_path.open("w") as output:
            command = [*self.command, *map(str, arguments)]
            process = subprocess.Popen(command, env=self.environment, cwd=self.home, stdout=output, stderr=output)
        process.log = log_path
        self.processes.append(process)
        return process

    def serve(self, *options, port=None):
        port = port or find_free_port()
        return Server(self, self.start("serve", "--port", port, *options), port, options)


class Server:
    def __init__(self, installation, process, port, options):
        self.installation = installation
        self.process = process
        self.port = port
        self.options = options
        self.url = f"http://localhost:{port}"
        self._wait_for_health()

    @property
    def output(self):
        return self.process.log.read_text()

    def get_sign_in_links(self):
        return re.findall(r"http\S+/link/\S+", self.output)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.process = self.installation.start("serve", "--port", self.port, *self.options)
        self._wait_for_health()

    def _wait_for_health(self):
        with httpx.Client(trust_env=False, timeout=60) as client:

            def is_healthy():
                assert self.process.poll() is None, self.output
                try:
                    return client.get(f"http://127.0.0.1:{self.port}/healthz").status_code == 200
                except httpx.TransportError:
                    return False

            wait_until(is_healthy, 90)
