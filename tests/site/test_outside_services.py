"""Redis, PostgreSQL, S3 and proxies that are down, stalled or strict."""

import getpass
import io
import os
import shutil
import socket
import subprocess
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import httpx
import pytest
from axes.models import AccessAttempt
from django.db.models import F
from django.utils import timezone

from annotation.models import Room
from duologue.accounts.credentials import issue_token
from duologue.errors import BadInput
from duologue.files.storage import open_stored_stream, store_file
from duologue.jobs.models import Job, Worker
from duologue.site.environment import build_storage_settings, get_trusted_proxies
from tests.support.data import build_dialogue_record, encode_json_lines
from tests.support.projects import PASSWORD, create_client, create_session_key
from tests.support.servers import Installation, find_free_port, wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def stalled_port():
    """A port that accepts connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


def evaluate_in_shell(installation, code):
    completed = installation.run("shell", "-v", "0", "-c", code)
    assert completed.returncode == 0, completed.stderr
    return completed.stdout.strip()


@pytest.mark.parametrize("is_stalled", [True, False])
def test_without_redis_the_site_starts_takes_jobs_and_enforces_deadlines(live, room, cast, stalled_port, is_stalled):
    live.environment["REDIS_URL"] = f"redis://127.0.0.1:{stalled_port if is_stalled else find_free_port()}"
    server = live.serve("--no-workers")
    headers = {"Authorization": f"Bearer {issue_token(user=cast.admin, name='test')}"}
    url = f"http://127.0.0.1:{server.port}/api/v1/projects/{room.project_id}/releases/"
    assert httpx.post(url, json={}, headers=headers, trust_env=False, timeout=30).status_code == 202
    assert Job.objects.get().state == "queued"
    Room.objects.update(phase="open", deadline=timezone.now())
    room.seats.update(seen_at=timezone.now() - timedelta(days=1))
    wait_until(lambda: Room.objects.get().phase == "paused")


def test_the_broker_verifies_the_certificate_of_a_tls_redis(tmp_path):
    installation = Installation(tmp_path, DATABASE_URL="", REDIS_URL="rediss://127.0.0.1/2?ssl_ca_certs=/ca.pem")
    code = "from duologue.jobs.celery import app; print(sorted(app.connection().ssl.items()))"
    assert evaluate_in_shell(installation, code) == (
        "[('ssl_ca_certs', '/ca.pem'), ('ssl_cert_reqs', <VerifyMode.CERT_REQUIRED: 2>)]"
    )


def test_a_worker_acknowledges_messages_without_redis(tmp_path):
    """A failed acknowledgement would keep its prefetch slot, and after a few the worker would take no more jobs."""
    installation = Installation(tmp_path, DATABASE_URL="", REDIS_URL="redis://127.0.0.1")
    code = "from duologue.jobs.celery import app; print(app.connection().transport_options['ack_emulation'])"
    assert evaluate_in_shell(installation, code) == "False"


def test_two_databases_have_different_queues_whatever_their_names(fresh, live):
    code = "from duologue.jobs.celery import get_broker_queue; print(get_broker_queue('default'))"
    for installation in (fresh, live):
        installation.environment["REDIS_URL"] = "redis://127.0.0.1"
    assert evaluate_in_shell(fresh, code) != evaluate_in_shell(live, code)


def test_a_stalled_postgresql_is_reported(tmp_path, stalled_port):
    installation = Installation(tmp_path, DATABASE_URL=f"postgres://user@127.0.0.1:{stalled_port}/name")
    completed = installation.run("articles", "list")
    assert completed.returncode == 2 and "timeout expired" in completed.stderr


@pytest.mark.services
def test_commands_work_behind_pgbouncer_in_transaction_mode(fresh, tmp_path):
    url = urlsplit(fresh.environment["DATABASE_URL"])
    port = find_free_port()
    (tmp_path / "pgbouncer.ini").write_text(
        f"[databases]\n* = host={url.hostname} port={url.port or 5432} user={url.username or getpass.getuser()}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
        "pool_mode = transaction\nserver_round_robin = 1\nserver_reset_query_always = 1\n"
    )
    executable = shutil.which("pgbouncer") or pytest.skip("pgbouncer is not installed")
    with (tmp_path / "pgbouncer.ini").open() as config:
        options = {"user": "postgres"} if os.geteuid() == 0 else {}  # it refuses to run as root
        fresh.processes.append(subprocess.Popen([executable, "-q", "/dev/stdin"], stdin=config, **options))
    fresh.environment["DATABASE_URL"] = f"postgres://user@127.0.0.1:{port}{url.path}"
    wait_until(lambda: fresh.run("articles", "list").returncode == 0)
    (fresh.home / "corpus.jsonl").write_bytes(encode_json_lines(map(build_dialogue_record, range(6))))
    assert fresh.json("corpus", "import", "corpus.jsonl")["dialogues"] == 6
    assert fresh.json("release", "create", "--out", "release")["number"] == 1
    assert len(fresh.json("articles", "list")) == 6
    assert fresh.json("backup", "backup.zip")["files"] == 1


def test_s3_gets_no_checksums_streams_downloads_and_is_not_called_full_for_a_refusal(settings, monkeypatch):
    received_headers = []
    may_finish = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_PUT(self):
            received_headers.extend(name.lower() for name in self.headers)
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(400)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", "10")
            self.end_headers()
            self.wfile.write(b"first")
            may_finish.wait(60)
            self.wfile.write(b"later")

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("DUOLOGUE_STORAGE_URL", f"http://key:secret@127.0.0.1:{server.server_port}/bucket")
        settings.STORAGES = settings.STORAGES | {"default": build_storage_settings()}
        with pytest.raises(BadInput, match="did not take a file: "):
            store_file("uploads", io.BytesIO(b"content"))
        stream = open_stored_stream("releases/key")
        assert stream.read(5) == b"first"
        may_finish.set()
        assert stream.read() == b"later"
        server.shutdown()
    assert received_headers and not [name for name in received_headers if "checksum" in name or "trailer" in name]


def test_attempts_during_a_lockout_do_not_extend_it(cast, client):
    def sign_in(password):
        return client.post("/sign-in/", {"username": "first", "password": password}).status_code

    for _ in range(10):
        sign_in("wrong")
    for expected_status in (429, 302):
        AccessAttempt.objects.update(attempt_time=F("attempt_time") - timedelta(minutes=6))
        assert sign_in(PASSWORD) == expected_status


def test_trusted_proxies_name_the_client_and_a_forbidden_upload_is_refused_unread(live, cast, monkeypatch):
    live.environment["DUOLOGUE_TRUSTED_PROXIES"] = "10.0.0.0/8"
    port = live.serve("--no-workers").port
    secret = "c" * 32
    headers = {
        "X-Forwarded-For": "192.0.2.1, 192.0.2.2, 10.1.2.3",
        "X-CSRFToken": secret,
        "Cookie": f"duologue_csrf={secret}",
    }
    httpx.post(
        f"http://127.0.0.1:{port}/sign-in/", data={"username": "a", "password": "b"}, headers=headers, trust_env=False
    )
    assert AccessAttempt.objects.get().ip_address == "192.0.2.2"
    monkeypatch.setenv("DUOLOGUE_TRUSTED_PROXIES", "*")
    with pytest.raises(BadInput, match="DUOLOGUE_TRUSTED_PROXIES"):
        get_trusted_proxies()

    project_id = cast.project.pk
    for path, credential, status in [
        (f"/p/{project_id}/articles/import/", f"Cookie: duologue_session={create_session_key(cast.first)}", b"403"),
        (f"/p/{project_id}/deliveries/import/", "Cookie: none=1", b"302"),
        (
            f"/api/v1/projects/{project_id}/deliveries/",
            f"Authorization: Bearer {issue_token(user=cast.first, name='a')}",
            b"403",
        ),
    ]:
        with socket.create_connection(("127.0.0.1", port), timeout=20) as client:
            client.sendall(
                f"POST {path} HTTP/1.1\r\nHost: localhost\r\n{credential}\r\nContent-Length: 300000000\r\n\r\n".encode()
            )
            assert client.recv(100).split()[1] == status
    headers = {"Authorization": f"Bearer {issue_token(user=cast.admin, name='a')}"}
    url = f"http://127.0.0.1:{port}/api/v1/projects/{project_id}/imports/articles/"
    assert (
        httpx.post(
            url, files={"files": ("a.csv", bytes(3_000_000))}, headers=headers, trust_env=False, timeout=30
        ).status_code
        == 202
    )


def test_a_failed_gpu_probe_is_shown_on_the_workers_page(live, cast, tmp_path):
    (tmp_path / "nvidia-smi").touch(0o755)
    live.environment |= {"PATH": f"{tmp_path}:{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": ""}
    live.start("worker", "--queue", "gpu")
    worker = wait_until(Worker.objects.first, 90)
    assert worker.device == "CPU" and worker.device_error
    assert "A GPU cannot be used" in create_client(cast.admin).get(f"/p/{cast.project.pk}/runs/").text
