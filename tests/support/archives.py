import io
import json
from zipfile import ZIP_DEFLATED, ZipFile

from entities.catalog.files import load


async def exported(stage, id="ada"):
    response = await stage.http.get(f"/api/entities/{id}/export")
    assert response.status_code == 200, response.text
    return response.content


async def imported(stage, archive, **params):
    response = await stage.http.post("/api/import", content=archive, params=params)
    assert response.status_code == 201, response.text
    return response.json()


async def refused(stage, archive, **params):
    response = await stage.http.post("/api/import", content=archive, params=params)
    assert response.is_client_error, response.text
    return f"{response.status_code} {response.json()['error']['message']}"


def entries(archive):
    with ZipFile(io.BytesIO(archive)) as opened:
        return {name: opened.read(name) for name in opened.namelist()}


def manifest(archive):
    return json.loads(entries(archive)["manifest.json"])


def altered(archive, changes=(), **manifest_changes):
    """With these entries, by name or as `ZipInfo`, put in."""
    written = json.dumps(manifest(archive) | manifest_changes)
    with ZipFile(result := io.BytesIO(), "w", ZIP_DEFLATED) as opened:
        for name, data in (entries(archive) | {"manifest.json": written} | dict(changes)).items():
            opened.writestr(name, data)
    return result.getvalue()


async def apply(stage, folder, files):
    for name, body in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(body if isinstance(body, str) else json.dumps(body))
    await stage.api("POST", "/api/apply", load([folder], folder).model_dump())
