"""Runs oTree with a one-page app that contains its chat widget, and provides the widget's socket paths."""

import json
import os
import re
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from benchmarks.support import create_peer_environment
from tests.support.servers import create_temporary_database, find_free_port, wait_until

_PROJECT_FILES = {
    "settings.py": """
SESSION_CONFIGS = [dict(name="talk", app_sequence=["talk"], num_demo_participants=2)]
SESSION_CONFIG_DEFAULTS = dict(real_world_currency_per_point=1, participation_fee=0)
LANGUAGE_CODE, SECRET_KEY, ADMIN_USERNAME, ADMIN_PASSWORD = "en", "benchmark", "admin", None
""",
    "talk/__init__.py": """
from otree.api import *
class C(BaseConstants):
    NAME_IN_URL, PLAYERS_PER_GROUP, NUM_ROUNDS = "talk", 2, 1
class Subsession(BaseSubsession): pass
class Group(BaseGroup): pass
class Player(BasePlayer): pass
class Talk(Page): pass
page_sequence = [Talk]
""",
    "talk/Talk.html": "{{ block content }}{{ chat }}{{ endblock }}",
    "_static/empty.css": "",
}


@contextmanager
def run_server(database_url, room_count):
    """Yields the port, and for each participant the socket's path and signed nickname, partners adjacent."""
    bin_directory = create_peer_environment("otree", "otree", "psycopg2-binary").parent
    port = find_free_port()
    with tempfile.TemporaryDirectory() as directory, create_temporary_database(database_url) as url:
        for name, content in _PROJECT_FILES.items():
            Path(directory, name).parent.mkdir(exist_ok=True)
            Path(directory, name).write_text(content)
        path = f"{bin_directory}{os.pathsep}{os.environ['PATH']}"
        environment = {**os.environ, "PATH": path, "DATABASE_URL": url, "OTREE_PRODUCTION": "1"}
        options = {"cwd": directory, "env": environment, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        subprocess.run([bin_directory / "otree", "resetdb", "--noinput"], check=True, **options)
        server = subprocess.Popen(
            [bin_directory / "otree", "prodserver", f"127.0.0.1:{port}"], start_new_session=True, **options
        )
        try:
            yield port, _create_participants(port, room_count)
        finally:
            os.killpg(server.pid, signal.SIGKILL)  # it starts a helper process
            server.wait()


def _create_participants(port, room_count):
    with httpx.Client(
        base_url=f"http://127.0.0.1:{port}", trust_env=False, follow_redirects=True, timeout=120
    ) as client:

        def create_session():
            with suppress(httpx.TransportError):
                return client.post(
                    "/api/sessions", json={"session_config_name": "talk", "num_participants": 2 * room_count}
                )

        session_code = wait_until(create_session).json()["code"]
        session = client.get(f"/api/sessions/{session_code}").json()
        pages = [
            client.get(f"/InitializeParticipant/{participant['code']}").text for participant in session["participants"]
        ]

    def extract_value(page, key):
        return json.loads(re.search(rf'"{key}": ("[^"]*")', page)[1])

    seats = sorted(
        (extract_value(page, "channel"), extract_value(page, "socket_path"), extract_value(page, "nickname_signed"))
        for page in pages
    )
    return [seat[1:] for seat in seats]
