"""Tests scripts/setup, with the real uv, on a project without dependencies."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.data import ROOT

pytestmark = pytest.mark.slow

PYPROJECT = """
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "duologue"
version = "0"
optional-dependencies = { s3 = ["six"] }

[tool.hatch.build.targets.wheel]
packages = ["corpus"]
"""


@pytest.fixture
def checkout(tmp_path):
    root = tmp_path / "my checkout"
    for name in ("scripts", "corpus", "platform/duologue/site/locale/zh_Hans/LC_MESSAGES"):
        (root / name).mkdir(parents=True)
    for name in ("scripts/setup", ".python-version", "requirements.txt"):
        shutil.copy(ROOT / name, root / name)
    (root / "platform/duologue/site/locale/zh_Hans/LC_MESSAGES/django.po").touch()
    (root / "pyproject.toml").write_text(PYPROJECT)
    return root


def run_setup(checkout, *extras, **variables):
    path = os.pathsep.join([str(Path(sys.base_prefix, "bin")), str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "PYTHON": ""} | variables
    return subprocess.run([checkout / "scripts/setup", *extras], env=environment, capture_output=True, text=True)


def create_old_environment(checkout):
    python = checkout / ".venv/bin/python"
    python.parent.mkdir(parents=True)
    python.write_text("#!/bin/sh\necho Python 3.11.7\n")
    python.chmod(0o755)
    (checkout / ".venv/installed-s3").touch()


def test_outdated_environment_is_rebuilt_with_its_extras_and_setup_is_idempotent(checkout):
    create_old_environment(checkout)
    assert run_setup(checkout).returncode == 0
    code = "import six, sys; print(*sys.version_info[:2], sep='.')"
    version = subprocess.check_output([checkout / ".venv/bin/python", "-c", code], text=True)
    assert version == (ROOT / ".python-version").read_text()
    for extras in ([], ["s3"]):
        repeated = run_setup(checkout, *extras, UV_OFFLINE="1")
        assert (repeated.returncode, repeated.stderr) == (0, "")


@pytest.mark.parametrize(
    ("version", "extras", "variables", "expected_error"),
    [
        ("3.99", [], {"UV_OFFLINE": "1"}, "Python 3.99 is not installed and cannot be downloaded"),
        ("3.99", [], {"PYTHON": sys.executable}, "is not Python 3.99"),
        ("3.14", ["gpu"], {}, "Unknown extra 'gpu'"),
    ],
)
def test_failure_prints_its_cause_and_keeps_the_old_environment(checkout, version, extras, variables, expected_error):
    create_old_environment(checkout)
    (checkout / ".python-version").write_text(f"{version}\n")
    result = run_setup(checkout, *extras, **variables)
    assert result.returncode == 2 and expected_error in result.stderr.splitlines()[-1]
    assert (checkout / ".venv/installed-s3").exists()
