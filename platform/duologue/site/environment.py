"""The data directory, secret key, public URL and file storage, read from the environment before Django starts."""

import os
import secrets
from importlib.util import find_spec
from ipaddress import ip_network
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from platformdirs import user_data_path

from duologue.errors import BadInput

ADDRESS_FILE = "address"  # written by `serve`, so that other commands print links with the server's URL


def get_home_directory() -> Path:
    configured_path = os.environ.get("DUOLOGUE_HOME") or user_data_path("duologue", appauthor=False)
    directory = Path(configured_path).expanduser().resolve()
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(
            f"Cannot create the data directory {directory} ({error.strerror}); set DUOLOGUE_HOME."
        ) from error
    return directory


def get_secret_key() -> str:
    if key := os.environ.get("DUOLOGUE_SECRET_KEY"):
        return key
    path = get_home_directory() / "secret-key"
    if not path.exists():
        from filelock import FileLock

        with FileLock(get_home_directory() / "secret-key.lock"):
            if not path.exists():
                with NamedTemporaryFile(
                    "w", dir=get_home_directory(), delete=False
                ) as temporary_file:  # readable by its owner only
                    temporary_file.write(secrets.token_urlsafe(50))
                Path(temporary_file.name).replace(path)
    return path.read_text()


def get_public_url() -> str:
    address_path = get_home_directory() / ADDRESS_FILE
    url = os.environ.get("DUOLOGUE_URL") or (
        address_path.read_text() if address_path.exists() else "http://localhost:8000"
    )
    parsed_url = urlsplit(url.strip().lower())
    if parsed_url.scheme not in ("http", "https") or not parsed_url.hostname or parsed_url.path.strip("/"):
        raise BadInput(f"DUOLOGUE_URL must look like https://duologue.example.org, without a path, not {url}.")
    default_port = ":443" if parsed_url.scheme == "https" else ":80"
    return f"{parsed_url.scheme}://{parsed_url.netloc.removesuffix(default_port)}"


def get_trusted_proxies() -> list[str]:
    """Return the addresses and networks whose `X-Forwarded-For` names the client."""
    proxies = os.environ.get("DUOLOGUE_TRUSTED_PROXIES", "").replace(",", " ").split()
    try:
        return ["127.0.0.1", "::1", *(str(ip_network(proxy)) for proxy in proxies)]
    except ValueError as error:
        raise BadInput(
            f"DUOLOGUE_TRUSTED_PROXIES must list addresses or networks, such as 10.0.0.0/8: {error}."
        ) from error


def build_storage_settings() -> dict[str, Any]:
    """Return the storage settings: the S3-compatible bucket in DUOLOGUE_STORAGE_URL, or else DUOLOGUE_HOME/files."""
    if not (url := os.environ.get("DUOLOGUE_STORAGE_URL")):
        (get_home_directory() / "files").mkdir(exist_ok=True)
        return {"BACKEND": "duologue.files.backends.AtomicFileSystemStorage"}
    parsed_url = urlsplit(url)
    if parsed_url.scheme not in ("http", "https") or not (
        parsed_url.username and parsed_url.password and parsed_url.path.strip("/")
    ):
        raise BadInput("DUOLOGUE_STORAGE_URL must look like https://KEY:SECRET@s3.example.org/BUCKET.")
    if not find_spec("boto3"):
        raise BadInput('DUOLOGUE_STORAGE_URL needs boto3: run `scripts/setup s3` or `pip install ".[s3]"`.')
    from botocore.config import Config

    query = dict(parse_qsl(parsed_url.query))
    options = {
        "endpoint_url": f"{parsed_url.scheme}://{parsed_url.netloc.rpartition('@')[2]}",
        "access_key": unquote(parsed_url.username),
        "secret_key": unquote(parsed_url.password),
        "bucket_name": parsed_url.path.strip("/"),
        "region_name": query.get("region", "us-east-1"),
        "client_config": Config(
            s3={"addressing_style": query.get("addressing", "path")},
            # Several S3-compatible services refuse the checksum trailers that boto3 sends by default.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
            connect_timeout=5,
            read_timeout=30,
            retries={"mode": "standard", "total_max_attempts": 3},
        ),
        "max_memory_size": 16_000_000,  # by default a file that is read stays in memory, however large
    }
    return {"BACKEND": "storages.backends.s3.S3Storage", "OPTIONS": options}
