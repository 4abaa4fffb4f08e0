import gc
import os
import shutil
from urllib.parse import urlsplit

import pytest
from django.conf import settings as django_settings
from django.db import connection
from django.utils import translation
from hypothesis import HealthCheck, settings

from tests.support.commands import CommandRunner
from tests.support.data import MARATHON
from tests.support.projects import add_articles, create_room, make_cast
from tests.support.servers import Installation, create_temporary_database, replace_database_name

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


pytest_plugins = ["tests.support.requirements"]

# Unlike a first command, this creates no project.
_CREATE_SCHEMA = """
from django.core.management import call_command
from django.db.migrations.loader import MigrationLoader
from duologue.site.startup import create_initial_schema
create_initial_schema(MigrationLoader(None).graph.leaf_nodes())
call_command("migrate")
"""


def pytest_configure(config):
    Installation.default_environment["PYTHONWARNINGS"] = ",".join(config.getini("filterwarnings"))
    gc.set_threshold(20_000)  # as `start_django` does


def pytest_collection_finish():
    gc.freeze()  # otherwise every full collection traverses PyTorch and all else that the test modules import


def pytest_make_parametrize_id(val):
    return "bytes" if isinstance(val, bytes) else None


@pytest.fixture(scope="session")
def django_db_modify_db_settings_xdist_suffix():
    """Disable the xdist suffix: tests/settings.py already gives each process a unique database name."""


@pytest.fixture(autouse=True)
def reset_language():
    """A request leaves its language active in the test's thread."""
    translation.deactivate()


@pytest.fixture
def cast(db):
    return make_cast()


@pytest.fixture
def project(cast):
    return cast.project


@pytest.fixture
def room(cast):
    """An open room on the marathon article, with `first` as A and `second` as B."""
    add_articles(cast.project, [MARATHON])
    return create_room(cast.project, cast.first, cast.second)


@pytest.fixture
def cli(tmp_path):
    """Runs the CLI in this process. A test whose command uses the database must also request `db`."""
    return CommandRunner(tmp_path)


@pytest.fixture(scope="session")
def migrated_template(tmp_path_factory):
    with create_temporary_database(os.environ.get("DATABASE_URL")) as url:
        template = Installation(tmp_path_factory.mktemp("template"), DATABASE_URL=url)
        assert template.run("shell", "--no-imports", "-c", _CREATE_SCHEMA).returncode == 0
        yield template


@pytest.fixture
def fresh(tmp_path, migrated_template):
    """An installation on a copy of an empty, migrated database."""
    shutil.copytree(migrated_template.home, tmp_path / "home", ignore=shutil.ignore_patterns("secret-key*"))
    template_name = urlsplit(migrated_template.environment["DATABASE_URL"]).path.lstrip("/")
    with (
        create_temporary_database(os.environ.get("DATABASE_URL"), template_name) as url,
        Installation(tmp_path / "home", DATABASE_URL=url) as installation,
    ):
        yield installation


@pytest.fixture
def live(transactional_db):
    """An installation on the test's own database. No process that it starts may log a traceback."""
    database_name = connection.settings_dict["NAME"]
    server_url = os.environ.get("DATABASE_URL")
    url = replace_database_name(server_url, database_name) if server_url else f"sqlite:///{database_name}"
    with Installation(django_settings.HOME, DATABASE_URL=url) as installation:
        yield installation
    for process in installation.processes:
        assert "Traceback" not in process.log.read_text(), process.log.read_text()
