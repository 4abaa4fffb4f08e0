"""Tests deploy/upgrade-postgres.sh, using one installed PostgreSQL as both the old and the new version."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.cluster import AS_POSTGRES, POSTGRES
from tests.support.data import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not (POSTGRES / "initdb").exists(), reason="needs PostgreSQL")]


@pytest.fixture
def volume():
    with tempfile.TemporaryDirectory() as directory:  # the user postgres cannot access pytest's tmp_path
        shutil.copy(ROOT / "deploy/upgrade-postgres.sh", directory)
        if AS_POSTGRES:
            shutil.chown(directory, "postgres")
        yield Path(directory, "volume")
        for pid_file in Path(directory).rglob("postmaster.pid"):
            run_shell(Path(directory, "volume"), f"pg_ctl -D {pid_file.parent} -m immediate stop")


def run_shell(volume, script):
    environment = {"PATH": f"{POSTGRES}:{os.environ['PATH']}", "LANG": "C.UTF-8", "PGDATA": f"{volume}/19/docker"}
    environment |= {"POSTGRES_USER": "duologue", "POSTGRES_PASSWORD": "secret", "PGUSER": "duologue"}
    environment |= {"PGHOST": str(volume.parent), "PGPASSWORD": "secret"}
    options = AS_POSTGRES | {"cwd": volume.parent}
    return subprocess.run(["bash", "-ec", script], env=environment, capture_output=True, text=True, **options)


def build_start_command(data_directory):
    return f'pg_ctl -D {data_directory} -s -l log -o "-c listen_addresses= -k $PGHOST" start'


def test_the_data_is_copied_once_and_the_original_is_preserved(volume):
    create_result = run_shell(
        volume,
        f"""initdb -D {volume} -U duologue -A scram-sha-256 --pwfile <(echo secret) -N; {build_start_command(volume)}
        createdb duologue; psql -c "CREATE TABLE utterances AS SELECT '你好' AS text" """,
    )
    assert create_result.returncode == 0, create_result.stderr
    upgrade_script = f"for step in dump restore; do bash upgrade-postgres.sh $step {volume}; done"
    rejected_result = run_shell(volume, upgrade_script)
    assert rejected_result.returncode == 2 and "is running" in rejected_result.stderr

    run_shell(volume, f"pg_ctl -D {volume} stop; echo damaged > {volume}/upgrade.dump")
    assert run_shell(volume, f"bash upgrade-postgres.sh restore {volume}").returncode == 1
    assert not (volume / "19/docker").exists()

    assert run_shell(volume, upgrade_script).stdout == "The database is upgraded.\n"
    assert run_shell(volume, upgrade_script).stdout == "There is nothing to upgrade.\n" * 2
    for data_directory in (volume / "19/docker", volume):
        query = (
            f"{build_start_command(data_directory)}; psql -Atc 'TABLE utterances'; pg_ctl -D {data_directory} -s stop"
        )
        assert run_shell(volume, query).stdout == "你好\n"
