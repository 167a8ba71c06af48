"""A real PostgreSQL server on loopback."""

import itertools
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psutil
import psycopg

from tests.support.programs import require_program
from tests.support.server import free_port

PASSWORD = "s3cret-word"


class Postgres:
    """`with Postgres() as postgres: url = postgres.new_database()`

    Unless it is `durable`, it never waits for the disk, which only a power cut would show.
    """

    def __init__(self, durable=False):
        self._durable = durable
        self._programs = Path(require_program("pg_ctl")).resolve().parent
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="demur-postgres-")), free_port()
        self._numbers = itertools.count()
        if self._user:
            shutil.chown(self.folder, self._user)
        self._run("initdb", "--username=demur", "--auth=trust", "--no-sync", "--encoding=UTF8", "--locale=C")
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._run("pg_ctl", "stop", "--mode=immediate", check=False)
        shutil.rmtree(self.folder)

    @property
    def process(self):
        return psutil.Process(int((self.folder / "data" / "postmaster.pid").read_text().split()[0]))

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder} -c fsync={self._durable}"
        self._run("pg_ctl", "start", "--wait", "--log", self.folder / "log", "--options", options)

    def stop(self, mode="fast"):
        """`immediate` is a crash, from which the next start must recover."""
        self._run("pg_ctl", "stop", "--wait", f"--mode={mode}")

    def new_database(self, options=""):
        name = f"store_{next(self._numbers)}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        return self._url(name)

    def drop(self, url):
        """Files that never reached the disk are far quicker to delete."""
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    @contextmanager
    def pooled(self, url):
        """The URL of a PgBouncer that lends one connection to its clients, a transaction at a time."""
        port, settings = free_port(), self.folder / "pgbouncer.ini"
        settings.write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.port} user=demur\n"
            f"[pgbouncer]\nlisten_addr=127.0.0.1\nlisten_port={port}\nunix_socket_dir=\n"
            "auth_type=any\npool_mode=transaction\ndefault_pool_size=1\n"
        )
        command = [require_program("pgbouncer"), settings]
        with subprocess.Popen(command, user=self._user, stderr=subprocess.PIPE, text=True) as pooler:
            try:
                next(line for line in pooler.stderr if "process up" in line)
                yield url.replace(f":{self.port}/", f":{port}/")
            finally:
                pooler.kill()

    def dump(self, url):
        """Plain statements, without the comments, settings and commands that only `psql` takes."""
        command = [self._programs / "pg_dump", "--inserts", "--no-owner", url]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
        return "\n".join(line for line in lines if line and not line.startswith(("--", "\\", "SET ")))

    def _url(self, name):
        return f"postgresql://demur:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def _run(self, program, *arguments, check=True):
        command = [self._programs / program, *arguments, "--pgdata", self.folder / "data"]
        done = subprocess.run(command, user=self._user, cwd=self.folder, capture_output=True, text=True)
        assert not (check and done.returncode), done.stdout + done.stderr
