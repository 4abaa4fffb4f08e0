"""What the engine needs on a GPU node that has its own Python and PyTorch."""

import subprocess
import sys
import tomllib
from importlib.util import find_spec
from pathlib import Path

import grimp
import pytest

from modeling.engine.probe import probe_gpus
from tests.support.data import ROOT


def test_ruff_targets_python_312_for_every_module_that_the_engine_imports():
    targets = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["ruff"]["per-file-target-version"]
    patterns = [pattern for pattern, version in targets.items() if version == "py312"]
    graph = grimp.build_graph("duologue", "corpus", "annotation", "modeling", cache_dir=None)
    modules = graph.find_upstream_modules("modeling.engine", as_package=True)
    assert "duologue.text.words" in modules
    for module in modules:
        path = Path(find_spec(module).origin).relative_to(ROOT)
        assert any(map(path.full_match, patterns)), path


def test_probe_reports_a_gpu_or_an_error():
    result = probe_gpus()
    assert result["gpus"] or result["errors"][0]


@pytest.mark.slow
@pytest.mark.extended  # CI runs the self-test on a bare Python 3.12
def test_selftest_passes_for_every_model_offline(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    process = subprocess.run([sys.executable, "-m", "modeling.engine.selftest"], capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    assert "16 of 16 checks succeeded." in process.stdout
