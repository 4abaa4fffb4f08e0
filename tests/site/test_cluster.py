import io
import json
import zipfile
from types import SimpleNamespace

import httpx
import pytest

from benchmarks.support import call_in_installation
from tests.support.cluster import APPS, Cluster, find_missing_programs, load_compose_config
from tests.support.data import encode_json_lines
from tests.support.releases import build_distinct_dialogues
from tests.support.servers import Installation, wait_until
from tests.support.sockets import SocketClient

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def required_programs():
    if missing := find_missing_programs():
        pytest.skip(f"needs {', '.join(missing)}")


def test_only_the_proxy_publishes_ports_and_services_are_non_root_with_health_checks(tmp_path):
    services = load_compose_config(tmp_path, "https://talk.example.org")["services"]
    assert [name for name, service in services.items() if "ports" in service] == ["proxy"]
    assert all("build" in service or service["user"] != "root" for service in services.values())
    assert [name for name, service in services.items() if "healthcheck" not in service] == ["migrate"]
    assert [name for name, service in services.items() if "profiles" in service] == ["worker-gpu"]
    assert (tmp_path / ".env").stat().st_mode & 0o077 == 0
    environment = {
        key: value for key, value in services["web-1"]["environment"].items() if key.startswith("DUOLOGUE_") and value
    }
    check_result = Installation(tmp_path / "home", **environment).run("check", "--deploy", "--fail-level", "WARNING")
    assert check_result.returncode == 0, check_result.stderr


def test_node_environment_uses_the_private_address_and_omits_the_secret_key(tmp_path):
    services = load_compose_config(tmp_path, "https://talk.example.org", node="10.1.2.3")["services"]
    node_environment = dict(line.split("=", 1) for line in (tmp_path / "node.env").read_text().splitlines())
    for key, name in (("DATABASE_URL", "postgres"), ("REDIS_URL", "redis"), ("DUOLOGUE_STORAGE_URL", "storage")):
        assert node_environment[key] == services["web-1"]["environment"][key].replace(f"@{name}:", "@10.1.2.3:")
        assert [port["host_ip"] for port in services[name]["ports"]] == ["10.1.2.3"]
    assert "DUOLOGUE_SECRET_KEY" not in node_environment


def test_end_to_end_workflow_with_the_compose_commands(tmp_path):
    with Cluster() as cluster:
        seats = call_in_installation(cluster, "benchmarks.seeding.open_rooms", 1)
        web_servers = [SimpleNamespace(port=cluster.ports[name]) for name in ("proxy", "web-1", "web-2")]
        proxy_client, *direct_clients = (
            SocketClient(web_server, path, True, key=key)
            for web_server, (path, key, _speaker) in zip(web_servers, [seats[0], *seats], strict=True)
        )
        for sender, text in zip(direct_clients, ("你好", "你也好"), strict=True):
            sender.send("say", text=text)
            assert [client.receive_event("say")["text"] for client in (proxy_client, *direct_clients)] == [text] * 3

        token = call_in_installation(cluster, "benchmarks.seeding.create_admin_token")
        api = httpx.Client(
            base_url=f"http://127.0.0.1:{cluster.ports['proxy']}/api/v1/projects/1/",
            headers={"Authorization": f"Bearer {token}"},
            trust_env=False,
            timeout=60,
        )

        def get_finished_job(job_id):
            job = api.get(f"jobs/{job_id}/").json()
            return job if job["finished_at"] else None

        def wait_for_job_result(job_id):
            job = wait_until(lambda: get_finished_job(job_id), 120)
            assert job["state"] == "done", job["error"]
            return job["result"]

        files = {"files": ("c.jsonl", encode_json_lines(build_distinct_dialogues(20)))}
        wait_for_job_result(api.post("imports/corpus/", files=files, data={"mix": True}).json()["id"])
        release_id = wait_for_job_result(api.post("releases/", json={}).json()["id"])["release"]
        run = api.post(
            "runs/", json={"release": release_id, "model": "gru", "preset": "tiny", "bertscore": False}
        ).json()
        wait_for_job_result(run["job"])
        assert (
            "model/model.safetensors"
            in zipfile.ZipFile(io.BytesIO(api.get(f"runs/{run['id']}/download/").content)).namelist()
        )
        assert not list(cluster.directory.glob("*-home/files/*"))
        assert httpx.get(f"http://127.0.0.1:{cluster.ports['storage']}/duologue/", trust_env=False).status_code == 403

        assert api.get(api.base_url.join("/metrics/web-1")).status_code == 401
        api.headers["Authorization"] = f"Bearer {cluster.environment['DUOLOGUE_METRICS_TOKEN']}"
        metrics = api.get(api.base_url.join("/metrics/web-2")).text
        assert 'duologue_jobs{state="done"} 4.0' in metrics  # with the job that finds citations
        assert 'duologue_workers{queue="gpu"} 1.0' in metrics
        assert 'duologue_request_seconds_count{route="api:jobs-detail",status="200"}' in metrics

        api.post(api.base_url.join("/link/its-secret"))
        log_records = [
            json.loads(line) for name in APPS for line in cluster.read_log(name).splitlines() if line.startswith("{")
        ]
        assert {"job", "request"} < {record["message"] for record in log_records}
        for log in map(cluster.read_log, [*APPS, "proxy"]):
            assert "its-secret" not in log and "Traceback" not in log, log

        backup_result = Installation(tmp_path, **cluster.environment).json("backup", tmp_path / "backup.zip")
    assert (
        Installation(tmp_path / "laptop", DATABASE_URL="").json("restore", tmp_path / "backup.zip")["files"]
        == backup_result["files"]
        == 4
    )
