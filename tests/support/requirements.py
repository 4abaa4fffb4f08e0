"""A pytest plugin: skips a test whose requirement is missing, and in CI turns every skip into a failure."""

import os

import pytest
from django.conf import settings
from django.db import connection

from duologue.errors import BadInput
from modeling.engine import hub
from tests.support.data import PUBLIC_DATA


def pytest_runtest_setup(item):
    if item.get_closest_marker("public_data") and not PUBLIC_DATA.is_dir():
        pytest.skip("DUOLOGUE_TEST_DATA names no directory")
    if item.get_closest_marker("services") and not (settings.REDIS_URL and connection.vendor == "postgresql"):
        pytest.skip("needs PostgreSQL and Redis: set DATABASE_URL and REDIS_URL")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"A skip fails in CI. {report.longrepr[2]}"
    return report


def download_model_or_skip(name):
    try:
        return hub.fetch_model_directory(name)
    except BadInput as error:
        pytest.skip(str(error))
