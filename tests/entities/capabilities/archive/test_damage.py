"""Whatever happened to an archive, it is imported or refused with a reason, and never breaks the bridge."""

import asyncio
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.archives import altered, entries, exported, manifest
from tests.support.fuzzing import changed, spliced


def damaged_bytes(archive):
    return spliced(archive, st.binary(max_size=4))


def damaged_manifest(archive):
    return changed(manifest(archive)).map(lambda new: altered(archive, {"manifest.json": json.dumps(new)}))


def damaged_rows(archive):
    def packed(tables):
        lines = {name: rows if isinstance(rows, list) else [rows] for name, rows in tables.items()}
        return altered(archive, {name: "\n".join(map(json.dumps, rows)) for name, rows in lines.items()})

    tables = {name: data for name, data in entries(archive).items() if name.startswith("tables/") and data}
    return changed({name: [*map(json.loads, data.splitlines())] for name, data in tables.items()}).map(packed)


@pytest.mark.parametrize("damage", [damaged_bytes, damaged_manifest, damaged_rows])
async def test_a_damaged_archive_is_imported_or_refused(stage, damage):
    await stage.declare(grants=["memory"])
    await stage.send()
    (folder := stage.site.home.folder("ada")).mkdir(parents=True, exist_ok=True)
    (folder / "notes.txt").write_text("notes")
    loop = asyncio.get_running_loop()

    @settings(max_examples=settings().max_examples // 4, suppress_health_check=list(HealthCheck))
    @given(damage(await exported(stage)))
    def imports(archive):
        request = stage.http.post("/api/import", content=archive, params={"replace": True})
        response = asyncio.run_coroutine_threadsafe(request, loop).result()
        assert response.status_code == 201 or response.is_client_error, response.text

    await asyncio.to_thread(imports)
