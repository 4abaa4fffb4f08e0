import socket
import sqlite3
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import psutil
import pytest
from django.db import connection

from duologue.jobs.models import Worker
from duologue.site.connections import MAX_IDLE_CONNECTIONS
from duologue.site.serving import get_lan_addresses
from tests.support.data import MARATHON, encode_json_lines
from tests.support.projects import PASSWORD, create_session_key
from tests.support.servers import Installation, wait_until


def create_admin(server, **headers):
    path = "/link/" + server.get_sign_in_links()[0].split("/")[-1]
    with httpx.Client(base_url=f"http://127.0.0.1:{server.port}", headers=headers, trust_env=False) as client:
        token = client.get(path).headers["set-cookie"].split(";")[0].split("=")[1]
        form = {"username": "boss", "password1": PASSWORD, "password2": PASSWORD, "csrfmiddlewaretoken": token}
        return client.post(path, data=form, headers={"Cookie": f"duologue_csrf={token}"})


@pytest.mark.slow
def test_safe_defaults_and_recovery_of_an_admin(fresh):
    server = fresh.serve("--no-workers")
    assert str(fresh.home) in server.output
    assert stat.S_IMODE((fresh.home / "secret-key").stat().st_mode) == 0o600
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", server.port))
    with httpx.Client(base_url=f"http://127.0.0.1:{server.port}", trust_env=False) as client:
        not_found_response = client.get("/nowhere")
        assert not_found_response.status_code == 404 and "URLconf" not in not_found_response.text
        assert "script-src" not in not_found_response.headers["content-security-policy"]
        assert client.get("/", headers={"Host": "elsewhere.example"}).status_code == 400
    assert create_admin(server).status_code == 302
    server.kill()
    server.restart()
    assert server.get_sign_in_links() == []
    assert fresh.run("login-link", "BOSS").stdout.startswith(f"{server.url}/link/")
    assert "the site admins are boss" in fresh.run("login-link", "nobody").stderr


@pytest.mark.slow
def test_a_client_that_disconnects_during_a_request_logs_no_error(live, cast):
    server = live.serve("--no-workers")
    request = f"GET /p/{cast.project.pk}/report/ HTTP/1.1\r\nHost: localhost\r\nCookie: duologue_session={create_session_key(cast.admin)}\r\n\r\n"
    for delay in (0.002, 0.005, 0.01, 0.02, 0.05):
        with socket.create_connection(("127.0.0.1", server.port)) as client:
            client.sendall(request.encode())
            time.sleep(delay)
    server.process.terminate()
    server.process.wait()
    assert "ERROR" not in server.output


@pytest.mark.slow
def test_an_oversized_upload_is_rejected_by_content_length(fresh):
    with socket.create_connection(("127.0.0.1", fresh.serve("--no-workers").port)) as connection:
        connection.sendall(
            b"POST /p/1/articles/import/ HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9000000000\r\n\r\n"
        )
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


@pytest.mark.skipif(not get_lan_addresses(), reason="this machine has no network address")
@pytest.mark.slow
def test_lan_links_name_an_address_that_other_devices_can_reach(fresh):
    server = fresh.serve("--lan", "--no-workers")
    host = f"{get_lan_addresses()[0]}:{server.port}"
    assert server.get_sign_in_links()[0].startswith(f"http://{host}/link/")
    socket.create_connection(("127.0.0.2", server.port)).close()
    assert create_admin(server, Host=host, Origin=f"http://{host}").status_code == 302


@pytest.mark.slow
def test_forms_work_behind_an_https_proxy(fresh):
    fresh.environment["DUOLOGUE_URL"] = "https://talk.example.org/"
    server = fresh.serve("--no-workers")
    assert create_admin(server, Origin="https://elsewhere.example").status_code == 403
    response = create_admin(server, Origin="https://talk.example.org")
    assert response.status_code == 302 and "Secure" in response.headers["set-cookie"]
    assert "max-age" in response.headers["strict-transport-security"]
    http_response = httpx.get(
        f"http://127.0.0.1:{server.port}/x", headers={"X-Forwarded-Proto": "http"}, trust_env=False
    )
    assert http_response.headers["location"] == "https://talk.example.org/x"


@pytest.mark.slow
def test_workers_exit_when_the_server_is_killed(live):
    server = live.serve()
    wait_until(lambda: Worker.objects.count() == 3)
    workers = [psutil.Process(int(name.split(".")[-1])) for name in Worker.objects.values_list("name", flat=True)]
    server.kill()
    wait_until(lambda: not any(worker.is_running() and worker.status() != "zombie" for worker in workers))
    assert len(workers) == 3


@pytest.mark.services
@pytest.mark.slow
def test_requests_reuse_pooled_connections_and_reconnect_after_termination(live, cast):
    url = f"{live.serve('--no-workers').url}/p/{cast.project.pk}/people/"
    admin_session_key = create_session_key(cast.admin)
    client = httpx.Client(cookies={"duologue_session": admin_session_key}, trust_env=False, timeout=60)

    def get_pooled_connections(column="pid"):
        """Select `column` for the connections that served the page, whose last query reads accounts_team."""
        with connection.cursor() as cursor:
            cursor.execute(
                f"SELECT {column} FROM pg_stat_activity WHERE datname = current_database() "
                "AND pid <> pg_backend_pid() AND query LIKE '%accounts_team%'"
            )
            return cursor.fetchall()

    assert client.get(url).status_code == 200
    initial_connections = get_pooled_connections()
    assert client.get(url).status_code == 200
    assert get_pooled_connections() == initial_connections and len(initial_connections) == 1
    with ThreadPoolExecutor(30) as pool:
        assert set(pool.map(lambda _: client.get(url).status_code, range(90))) == {200}
        wait_until(lambda: len(get_pooled_connections()) <= MAX_IDLE_CONNECTIONS)
        assert get_pooled_connections("pg_terminate_backend(pid, 5000)")
        assert set(pool.map(lambda _: client.get(url).status_code, range(30))) == {200}


@pytest.mark.slow
def test_outdated_sqlite_database_is_backed_up_and_migrated(tmp_path):
    with Installation(tmp_path, DATABASE_URL="") as installation:
        (tmp_path / "a.jsonl").write_bytes(encode_json_lines([MARATHON]))
        installation.json("articles", "import", "a.jsonl")
        installation.run("migrate", "modeling", "zero")
        assert len(installation.json("articles", "list")) == 1
    (backup_path,) = tmp_path.glob("before-upgrade-*")
    with closing(sqlite3.connect(backup_path)) as database:
        assert database.execute("SELECT title FROM corpus_article").fetchall() == [(MARATHON["title"],)]


def test_bad_input_prints_one_line_and_exits_with_status_2(cli, db):
    (cli.directory / "empty.csv").write_bytes(b"")
    for arguments, expected_error in [
        ("articles import missing.csv", "does not exist"),
        ("articles import empty.csv --project new", "No article"),
        ("articles list --project new", "no project named new"),
        ("corpus import empty.csv", "not Duologue's format"),
        ("release create --out r", "no accepted dialogue"),
        ("release create --out .", "new or empty directory"),
        ("benchmark run . --model bm25 --out r", "not a release folder"),
        ("benchmark run . --model gpt --out r", "'gpt' is not one of"),
        ("frobnicate", "No such command"),
    ]:
        result = cli.run(*arguments.split())
        assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1), result.stderr
        assert expected_error in result.stderr
