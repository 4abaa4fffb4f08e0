import atexit
import os
import shutil
import tempfile
from unittest.mock import patch

from tests.support.servers import replace_database_name

os.environ["DUOLOGUE_HOME"] = _home = tempfile.mkdtemp(prefix="duologue-tests-")
os.environ["DUOLOGUE_URL"] = "http://testserver"
os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"] = "1"  # Playwright keeps an event loop running in the test's thread
os.environ["OMP_NUM_THREADS"] = "1"  # tests run in parallel, and PyTorch's threads would contend for the cores
os.environ["DUOLOGUE_NLI"] = "/no-such-model"  # only its own test downloads the model
os.environ["HF_DATASETS_OFFLINE"] = "1"
atexit.register(shutil.rmtree, _home, ignore_errors=True)

# Name the database before the settings are imported, so that a test's subprocesses derive the same Redis key prefix.
# On SQLite it is a file, not memory, so that they can open it too.
_server_url = os.environ.get("DATABASE_URL")
_test_database_url = (
    replace_database_name(_server_url, f"test_duologue_{os.getpid()}")
    if _server_url
    else f"sqlite:///{_home}/test.sqlite3"
)
with patch.dict(os.environ, DATABASE_URL=_test_database_url):
    from duologue.site.settings import *  # noqa: F403
    from duologue.site.settings import DATABASES

DATABASES["default"]["TEST"] = {"NAME": DATABASES["default"]["NAME"]}
