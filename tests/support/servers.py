"""PostgreSQL, PgBouncer and Redis of a test's own."""

import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg
import pytest
import redis

from tests.support.waiting import wait_until


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0


def require_program(name, *directories):
    """The program's path. Without it the test is skipped, but in CI it fails."""
    path = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, directories)]))
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return Path(path)


def _find_memory_directory():
    """On a disk, deleting the files of a hundred databases can take most of a minute."""
    path = Path("/dev/shm")
    return path if path.is_dir() and shutil.disk_usage(path).free > 8 * 2**30 else None


def drop_privileges(directory):
    """`subprocess` options for a server that refuses to run as root. Its user gets `directory`."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    os.chown(directory, nobody.pw_uid, nobody.pw_gid)
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


class Postgres:
    def __init__(self, port=None, options=(), password=None, primary=None):
        """With `primary`, this is a streaming standby of that server."""
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        self.bin = require_program("initdb", *debian).resolve().parent
        self.port, self._options, self._password = port or find_free_port(), options, password
        self.directory = Path(
            tempfile.mkdtemp(prefix="kinfill-postgres-", dir=_find_memory_directory())
        )
        self.user_options = drop_privileges(self.directory)
        access = ["-Atrust"]
        if password:
            (self.directory / "password").write_text(password)
            access = ["-Ascram-sha-256", "--pwfile=password"]
        command = [self.bin / "initdb", "-EUTF8", "--locale=C", *access]
        if primary:
            command = [self.bin / "pg_basebackup", "-h127.0.0.1", f"-p{primary.port}", "-Rcfast"]
        subprocess.run(
            [*command, "-Ddata", "-Ukinfill", "-N"],
            cwd=self.directory,
            check=True,
            capture_output=True,
            **self.user_options,
        )
        self.start()

    def start(self, data_directory="data"):
        options = [
            f"-D{data_directory}",
            "-h127.0.0.1",
            f"-p{self.port}",
            "-k",
            "",
            "-F",
            "-N200",
            "-cmax_wal_size=128MB",
        ]
        self._process = subprocess.Popen(
            [self.bin / "postgres", *options, *self._options],
            cwd=self.directory,
            stderr=subprocess.DEVNULL,
            **self.user_options,
        )
        wait_until(self._is_accepting_connections, "PostgreSQL")

    def stop(self):
        """Stop at once, as in a crash."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    @contextmanager
    def freeze_processes(self):
        server = psutil.Process(self._process.pid)
        server.suspend()
        # The signal is asynchronous, and a backend forked meanwhile would go on answering.
        wait_until(lambda: server.status() == psutil.STATUS_STOPPED, "PostgreSQL to stop")
        processes = [server, *server.children()]
        try:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
            yield
        finally:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.resume()

    def close(self):
        self.stop()
        shutil.rmtree(self.directory)

    def connect(self, database="postgres"):
        return psycopg.connect(
            host="127.0.0.1",
            port=self.port,
            user="kinfill",
            password=self._password,
            dbname=database,
            autocommit=True,
        )

    def new_database(self, name=None, options=""):
        """The URL of a new, empty database."""
        name = name or f"test_{secrets.token_hex(4)}"
        with self.connect() as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        return f"postgresql+psycopg://kinfill@127.0.0.1:{self.port}/{name}"

    def _is_accepting_connections(self):
        try:
            self.connect().close()
        except psycopg.OperationalError:
            return False
        return True


class PgBouncer:
    """In transaction mode before `postgres`. Consecutive transactions get different sessions."""

    def __init__(self, postgres):
        program = require_program("pgbouncer", "/usr/sbin")
        self.port, self._server_port = find_free_port(), postgres.port
        self._directory = Path(tempfile.mkdtemp(prefix="kinfill-pgbouncer-"))
        (self._directory / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=kinfill\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\nserver_round_robin = 1\n"
        )
        self._process = subprocess.Popen(
            [program, "--quiet", "pgbouncer.ini"],
            cwd=self._directory,
            **drop_privileges(self._directory),
        )
        wait_until(lambda: is_listening(("127.0.0.1", self.port)), "PgBouncer")

    def reroute_url(self, database_url):
        return database_url.replace(f":{self._server_port}/", f":{self.port}/")

    def close(self):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._directory)


class Redis:
    """A restart wipes it. `read_history` returns every write that it has received."""

    def __init__(self, directory, tls_files=None):
        """`tls_files`, a certificate and its key, add a listener on `tls_port`."""
        self.directory = directory
        self._program = require_program("redis-server")
        self.port = find_free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url)
        self._options = ["--bind", "127.0.0.1", "--port", str(self.port), "--appendonly", "yes"]
        if tls_files:
            self.tls_port = find_free_port()
            self._options += ["--tls-port", str(self.tls_port), "--tls-auth-clients", "no"]
            self._options += ["--tls-cert-file", tls_files[0], "--tls-key-file", tls_files[1]]
        self.start()

    def start(self):
        self.process = subprocess.Popen(
            [self._program, *self._options],
            cwd=tempfile.mkdtemp(dir=self.directory),
            stdout=subprocess.DEVNULL,
        )
        wait_until(lambda: is_listening(("127.0.0.1", self.port)), "Redis")

    def stop(self):
        self.process.kill()
        self.process.wait()

    def read_history(self):
        return b"".join(path.read_bytes() for path in self.directory.rglob("*.aof"))

    def close(self):
        self.client.close()
        self.stop()
