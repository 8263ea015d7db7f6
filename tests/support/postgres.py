"""A real PostgreSQL server in a temporary folder, for tests and benchmarks."""

import itertools
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

MISSING = "PostgreSQL is not installed. On Debian or Ubuntu: apt-get install postgresql"


def binaries():
    """The folder of the newest installed server, or None."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    found = debian[-1] if debian else shutil.which("initdb")
    return Path(found).parent if found else None


def _unprivileged():
    """PostgreSQL refuses to run as root."""
    if os.geteuid():
        return {}
    try:
        user = pwd.getpwnam("postgres")
    except KeyError:
        user = pwd.getpwnam("nobody")
    return {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}


class PostgresServer:
    """Running once it is built. With `durable`, a commit waits for the disk, as it does in production."""

    password = "test-password-1"

    def __init__(self, *, durable=False):
        self._bin = binaries()
        if not self._bin:
            raise RuntimeError(MISSING)
        self._folder = Path(tempfile.mkdtemp(prefix="bos-postgres-"))
        self._user = _unprivileged()
        self._durable = durable
        self._numbers = itertools.count(1)
        self._process = None
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        try:
            self._create()
            self.start()
        except BaseException:
            self.stop()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.stop()

    def dsn(self, database="postgres"):
        return f"postgresql://bos:{self.password}@127.0.0.1:{self.port}/{database}"

    def connect(self, database="postgres"):
        import psycopg

        return psycopg.connect(self.dsn(database), autocommit=True)

    def new_database(self):
        """Make an empty database, and return its DSN."""
        name = f"test_{next(self._numbers)}"
        with self.connect() as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.dsn(name)

    def start(self):
        import psycopg

        settings = ["listen_addresses=127.0.0.1", f"port={self.port}", "unix_socket_directories="]
        settings += ["shared_buffers=64MB", "max_connections=200", f"fsync={'on' if self._durable else 'off'}"]
        command = [self._bin / "postgres", "-D", "data", *(f"--{each}" for each in settings)]
        with open(self._folder / "log", "ab") as log:
            self._process = subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log, **self._user)
        deadline = time.monotonic() + 60
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                return self.connect().close()
            except psycopg.OperationalError:
                time.sleep(0.02)
        raise RuntimeError(f"PostgreSQL did not start:\n{(self._folder / 'log').read_text()}")

    def halt(self):
        """End every connection and the server, and keep the data for `start`."""
        if self._process:
            self._process.send_signal(signal.SIGINT)
            self._process.wait(60)
            self._process = None

    def restart(self, pause=0.0):
        """Blocks until the server answers again, on the same port."""
        self.halt()
        time.sleep(pause)
        self.start()

    def stop(self):
        """End the server, and remove its data."""
        self.halt()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _create(self):
        if self._user:
            os.chown(self._folder, self._user["user"], self._user["group"])
        (self._folder / "password").write_text(self.password)
        (self._folder / "password").chmod(0o644)
        options = ["-D", "data", "-U", "bos", "-A", "password", "--pwfile=password", "-E", "UTF8", "--locale=C", "-N"]
        done = subprocess.run([self._bin / "initdb", *options], cwd=self._folder, capture_output=True, **self._user)
        if done.returncode:
            raise RuntimeError(f"initdb failed:\n{done.stderr.decode()}")
