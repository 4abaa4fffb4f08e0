"""An installed copy, outside the checkout, serves pages and runs a job."""

import site
import subprocess
import sys
import venv

import httpx
import pytest

from tests.support.data import ROOT
from tests.support.servers import Installation, wait_until

pytestmark = pytest.mark.slow


def run_command(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("install_source", ["wheel", "git"])
def test_an_installed_copy_works(tmp_path, install_source):
    if install_source == "git" and not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    if install_source == "wheel":
        run_command(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT)
    package = next(tmp_path.glob("*.whl")) if install_source == "wheel" else f"git+{ROOT.as_uri()}"
    venv.create(tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    run_command(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", package)
    # Reuse this environment's dependencies. Its editable install is excluded, since nested .pth files are not read.
    (next(tmp_path.glob("venv/lib/*/site-packages")) / "dependencies.pth").write_text(site.getsitepackages()[0])
    assert str(tmp_path) in run_command(python, "-c", "import corpus; print(corpus.__file__)", cwd=tmp_path)

    command = [tmp_path / "venv/bin/duologue"]
    with Installation(tmp_path / "home", command=command, DATABASE_URL="", REDIS_URL="") as installation:
        server = installation.serve("--demo")
        with httpx.Client(base_url=f"http://127.0.0.1:{server.port}", trust_env=False) as client:
            assert "还没有密码" in client.get("/sign-in/", headers={"Accept-Language": "zh-CN"}).text
            assert client.get("/static/annotation/room.js").status_code == 200
            token = installation.run("shell", "--no-imports", "-c", _ISSUE_TOKEN).stdout.strip()
            client.headers["Authorization"] = f"Bearer {token}"
            api_path = f"/api/v1/projects/{client.get('/api/v1/projects/').json()['results'][0]['id']}"
            record = wait_until(lambda: client.get(f"{api_path}/runs/").json()["results"][0]["record"], 60)
    assert record["metrics"]["f1"] > 0


_ISSUE_TOKEN = """
from duologue.accounts.credentials import User, issue_token
print(issue_token(user=User.objects.get(username="demo-admin"), name="test"))
"""
