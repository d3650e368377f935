import glob
import os
import shutil
import subprocess
import tempfile
import uuid

import psycopg

from tests.support.programs import need


class PostgresServer:
    """A private server on a Unix socket. It does not sync, since no test cuts the power."""

    def __init__(self, *options):
        search = os.pathsep.join([os.environ["PATH"], *sorted(glob.glob("/usr/lib/postgresql/*/bin"))])
        self._bin = os.path.dirname(os.path.realpath(need("initdb", search)))
        self.folder = tempfile.mkdtemp(prefix="populace-pg-")
        self._user = "postgres" if os.geteuid() == 0 else None  # PostgreSQL won't run as root
        if self._user:
            shutil.chown(self.folder, self._user)
        self._options = " ".join(["-F", "-k", self.folder, "-h ''", "-N 300", *options])
        self._run("initdb", "--no-sync", "-U", "populace", "-A", "trust", "-E", "UTF8", "--locale=C")
        self.control("start")

    def control(self, action):
        self._run("pg_ctl", action, "-w", "-m", "immediate", "-l", f"{self.folder}/log", "-o", self._options)

    def new_database(self):
        name = f"fleet_{uuid.uuid4().hex}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def remove(self):
        self.control("stop")
        shutil.rmtree(self.folder)

    def _url(self, database):
        return f"postgresql://populace@/{database}?host={self.folder}"

    def _run(self, program, *arguments):
        command = [f"{self._bin}/{program}", "-D", f"{self.folder}/data", *arguments]
        subprocess.run(command, user=self._user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)
