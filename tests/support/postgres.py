"""A real PostgreSQL server of a test's own, on loopback."""

import os
import secrets
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import psycopg

from agent.launcher.ports import free_port
from tests.support.needs import need
from tests.support.processes import alive, eventually

_USER = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root


class PostgresServer:
    def __init__(self, programs, folder):
        self._programs, self._folder, self.port = programs, folder, free_port()
        options = ["--username", "nevermute", "--auth", "trust", "--encoding", "UTF8", "--no-sync"]
        self._launch("initdb", *options, "--locale", "C").wait()

    def start(self):
        self.process = self._launch("postgres", "-h", "127.0.0.1", "-p", str(self.port), "-k", "")
        assert eventually(self._answers, 60)

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        self.process.wait()

    def kill(self):
        for each in (processes := self.processes()):
            with suppress(psutil.NoSuchProcess):
                each.kill()
        self.process.wait()
        eventually(lambda: not alive(processes))

    def processes(self):
        with suppress(psutil.NoSuchProcess):
            return [main := psutil.Process(self.process.pid), *main.children()]
        return []

    def new_database(self):
        with psycopg.connect(self._url("postgres"), autocommit=True) as sql:
            sql.execute(f"CREATE DATABASE {(name := f'test_{secrets.token_hex(4)}')}")
        return self._url(name)

    def _url(self, database):
        return f"postgresql://nevermute@127.0.0.1:{self.port}/{database}"

    def _launch(self, program, *options):
        command, quiet = (
            [self._programs / program, "-D", self._folder, *options],
            subprocess.DEVNULL,
        )
        return subprocess.Popen(command, user=_USER, cwd="/", stdout=quiet, stderr=quiet)

    def _answers(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self._url("postgres")):
            return True
        return False


@contextmanager
def postgres_server():
    debian = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    need(initdb := shutil.which("initdb") or debian, "PostgreSQL is not installed")
    with TemporaryDirectory(dir="/tmp") as folder:  # another user must be able to reach it
        if _USER:
            shutil.chown(folder, _USER)
        server = PostgresServer(Path(initdb).resolve().parent, folder)
        try:
            server.start()
            yield server
        finally:
            server.kill()
