"""The installed command, on the home and store of a fleet that runs in the test's own process."""

import asyncio
import glob
import gzip
import os
import subprocess
import zipfile

from tests.support.programs import need
from tests.support.ray_fleet import BIN


class Command:
    def __init__(self, home, database_url=None):
        self.home = home
        self.env = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
        self.env |= {"HOME": str(home.parent), "POPULACE_HOME": str(home)}
        self.env |= {"POPULACE_DATABASE_URL": database_url} if database_url else {}

    @classmethod
    def on(cls, stage, database_url=None):
        stage.site.home.write("url", stage.url)
        return cls(stage.site.home.root, database_url)

    async def __call__(self, *arguments, code=0, **variables):
        options = {"env": self.env | variables, "cwd": self.home.parent, "capture_output": True, "text": True}
        done = await asyncio.to_thread(
            subprocess.run, [BIN / "populace", *map(str, arguments)], input="", **options
        )
        assert done.returncode == code and "Traceback" not in done.stderr, done.stderr
        return done.stderr if code else done.stdout


def everything_in(folder, database_url=None):
    """By name: each file's name and bytes, unpacked too, and a dump of the database.

    Another process reads them, since closing a file here would drop this one's SQLite locks.
    """
    found = {}
    for path in (each for each in folder.rglob("*") if each.is_file()):
        data = (
            subprocess.run(["cat", path], capture_output=True).stdout
            if "populace." in path.name
            else path.read_bytes()
        )
        if path.suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                data += b"".join(map(archive.read, archive.namelist()))
        found[str(path)] = os.fsencode(path.name) + (gzip.decompress(data) if path.suffix == ".gz" else data)
    if database_url:
        pg_dump = need(
            "pg_dump", os.pathsep.join([*glob.glob("/usr/lib/postgresql/*/bin"), os.environ["PATH"]])
        )
        found["dump"] = subprocess.run([pg_dump, database_url], capture_output=True, check=True).stdout
    return found


def holding(word, folder, database_url=None):
    return [
        name for name, data in everything_in(folder, database_url).items() if word.encode() in data.lower()
    ]
