"""Runs docker-compose.yml's services as plain processes: its commands and settings, with local addresses and paths."""

import getpass
import glob
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import httpx

from tests.support.data import ROOT
from tests.support.servers import find_free_port, wait_until

POSTGRES = Path(max(glob.glob("/usr/lib/postgresql/*/bin"), default=""))  # noqa: PTH207
PROGRAMS = ["docker-compose", "nginx", "redis-server", "weed", str(POSTGRES / "initdb")]
PORTS = {"postgres": 5432, "redis": 6379, "storage": 8333, "web-1": 8000, "web-2": 8000, "proxy": 8080}
APPS = ["web-1", "web-2", "worker-default", "worker-runs", "worker-chat"]

AS_POSTGRES = {"user": "postgres", "cwd": "/"} if getpass.getuser() == "root" else {}  # PostgreSQL does not run as root


def find_missing_programs():
    return [name for name in PROGRAMS if not shutil.which(name)]


def load_compose_config(directory, url, *, node=None):
    """Returns the resolved docker-compose configuration, with the secrets that scripts/cluster-env writes."""
    shutil.copytree(ROOT / "deploy", directory / "deploy")
    shutil.copy(ROOT / "docker-compose.yml", directory)
    argument_lists = [[url], ["--node", node]] if node else [[url]]
    for arguments in argument_lists:
        subprocess.run([ROOT / "scripts/cluster-env", *arguments], cwd=directory, check=True, capture_output=True)
    command = ["docker-compose", "--profile", "gpu", "config", "--format", "json"]
    return json.loads(
        subprocess.run(command, cwd=directory, env=_get_base_environment(), check=True, stdout=subprocess.PIPE).stdout
    )


def _get_base_environment():
    return {key: value for key, value in os.environ.items() if not key.startswith(("DUOLOGUE_", "DJANGO_"))}


class Cluster:
    """No two services share a directory. `storage_mb`, which needs root, mounts a tmpfs of that size for storage."""

    def __init__(self, *, storage_mb=0):
        self.directory = Path(tempfile.mkdtemp(prefix="duologue-cluster-"))
        self.processes = {}
        self.directory.chmod(0o755)
        self.ports = {name: find_free_port() for name in PORTS}
        self._storage_mb = storage_mb
        self.url = f"http://localhost:{self.ports['proxy']}"
        self.services = load_compose_config(self.directory, self.url)["services"]
        self.environment = self._build_environment("tools", self.services["migrate"])  # for commands run by the test

    def __enter__(self):
        try:
            self._create_database()
            if self._storage_mb:
                mount_point = self.directory / "storage"
                mount_point.mkdir()
                subprocess.run(
                    ["mount", "-t", "tmpfs", "-o", f"size={self._storage_mb}m", "tmpfs", mount_point], check=True
                )
            for name in ("postgres", "redis", "storage"):
                self.start(name, wait=False)
            self.wait_for("postgres")
            subprocess.run(
                [POSTGRES / "createdb", *self._get_connection_options(), "-w", "duologue"],
                check=True,
                env=self._get_password_environment(),
            )
            assert self.start("migrate", wait=False).wait() == 0, self.read_log("migrate")
            for names in (["redis", "storage"], APPS, ["proxy"]):
                for name in set(names) - self.processes.keys():
                    self.start(name, wait=False)
                for name in names:
                    self.wait_for(name)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exc_info):
        for name in reversed(self.processes):
            self.kill(name)
        if (self.directory / "storage").is_mount():
            subprocess.run(["umount", self.directory / "storage"])
        shutil.rmtree(self.directory, ignore_errors=True)

    def read_log(self, name):
        return (self.directory / f"{name}.log").read_text()

    def kill(self, name):
        """Kills the service and its child processes without a graceful shutdown."""
        process = self.processes[name]
        if process.poll() is None:
            if name == "postgres":
                process.send_signal(signal.SIGQUIT)  # immediate shutdown, which also ends children in other sessions
            else:
                os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def start(self, name, *, wait=True):
        service = self.services[name]
        working_directory = self.directory / name
        working_directory.mkdir(exist_ok=True)
        command = [*(service["entrypoint"] or []), *service["command"]]
        if "build" in service:
            command = [sys.executable, "-m", "duologue.site.cli", *command]
        if adapt_command := getattr(self, f"_adapt_{name.partition('-')[0]}_command", None):
            command = adapt_command(command, name)
        with (self.directory / f"{name}.log").open("a") as log:
            options = {
                "cwd": working_directory,
                "env": self._build_environment(name, service),
                "stdout": log,
                "stderr": log,
            }
            options |= AS_POSTGRES if name == "postgres" else {}
            self.processes[name] = subprocess.Popen(command, start_new_session=True, **options)
        if wait:
            self.wait_for(name)
        return self.processes[name]

    def wait_for(self, name):
        def is_healthy():
            assert self.processes[name].poll() is None, self.read_log(name)
            if name.startswith("worker"):
                check = self.services[name]["healthcheck"]["test"][1].replace("$$", "$")
                environment = self._build_environment(name, self.services[name])
                return not subprocess.run(check, shell=True, env=environment, capture_output=True).returncode
            if name == "postgres":
                return not subprocess.run([POSTGRES / "pg_isready", "-q", *self._get_connection_options()]).returncode
            with suppress(OSError, httpx.TransportError):
                if name == "redis":
                    return socket.create_connection(("127.0.0.1", self.ports[name])).close() is None
                return httpx.get(f"http://127.0.0.1:{self.ports[name]}/healthz", trust_env=False).is_success

        wait_until(is_healthy, 120)

    def _localize_addresses(self, text):
        for name, port in PORTS.items():
            text = text.replace(f"{name}:{port}", f"127.0.0.1:{self.ports[name]}")
        return text

    def _build_environment(self, name, service):
        service_variables = {
            key: self._localize_addresses(value)
            for key, value in service.get("environment", {}).items()
            if value is not None
        }
        home = self.directory / f"{name}-home"
        home.mkdir(exist_ok=True)
        return (
            _get_base_environment()
            | service_variables
            | {"DUOLOGUE_HOME": str(home), "TMPDIR": str(home), "NO_PROXY": "127.0.0.1"}
        )

    def _get_connection_options(self):
        return ["-h", "127.0.0.1", "-p", str(self.ports["postgres"]), "-U", "duologue"]

    def _get_password_environment(self):
        return {"PGPASSWORD": self.services["postgres"]["environment"]["POSTGRES_PASSWORD"]}

    def _create_database(self):
        """Runs initdb as the PostgreSQL image does on its first start."""
        data_directory = self.directory / "postgres"
        data_directory.mkdir()
        password_path = self.directory / "password"
        password_path.write_text(self._get_password_environment()["PGPASSWORD"])
        if AS_POSTGRES:
            shutil.chown(data_directory, "postgres")
        options = [
            "-U",
            "duologue",
            "-A",
            "scram-sha-256",
            f"--pwfile={password_path}",
            "-E",
            "UTF8",
            "--locale=C.UTF-8",
            "-N",
        ]
        subprocess.run(
            [POSTGRES / "initdb", "-D", data_directory, *options], check=True, stdout=subprocess.DEVNULL, **AS_POSTGRES
        )

    def _adapt_postgres_command(self, command, name):
        local_options = ["-D", self.directory / name, "-h", "127.0.0.1", "-p", str(self.ports[name]), "-k", ""]
        return [POSTGRES / command[0], *local_options, *command[1:]]

    def _adapt_redis_command(self, command, name):
        return [*command, "--bind", "127.0.0.1", "--port", str(self.ports[name])]

    def _adapt_web_command(self, command, name):
        return [argument.replace("8000", str(self.ports[name])) for argument in command]

    def _adapt_storage_command(self, command, name):
        """Appends overrides: the last occurrence of a repeated option takes precedence."""
        port_options = [
            f"-{component}.port{suffix}={find_free_port()}"
            for component in ("master", "volume", "filer", "s3")
            for suffix in ("", ".grpc")
        ]
        socket_options = [
            f"-{component}.localSocket={self.directory}/{component}.sock" for component in ("filer", "s3")
        ]
        size_options = ["-volume.max=100"] if self._storage_mb else []  # the disk is smaller than one full volume
        local_options = [f"-dir={self.directory / name}", "-s3.ip.bind=127.0.0.1", f"-s3.port={self.ports[name]}"]
        usage = subprocess.run(["weed", "server", "-h"], capture_output=True, text=True).stderr
        if "-s3.port.lance" not in usage:  # the packaged release is older than the image
            command = [argument for argument in command if not argument.startswith("-s3.port.lance")]
        return [*command, *port_options, *socket_options, *size_options, *local_options]

    def _adapt_proxy_command(self, command, name):
        text = self._localize_addresses((ROOT / "deploy/nginx.conf").read_text()).replace(
            "/tmp/", f"{self.directory / name}/"
        )
        path = self.directory / "nginx.conf"
        path.write_text(text.replace("listen 8080", f"listen 127.0.0.1:{self.ports[name]}"))
        user_options = ["-g", "user root;"] if AS_POSTGRES else []  # as root, it would switch to a compiled-in user
        return [*command[:-1], path, *user_options]
