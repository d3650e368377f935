"""Nothing that was saved is undone, moved or dropped in silence."""

import json
import re
from base64 import b64encode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from entities.base import attachments
from entities.catalog.files import load
from tests.support.folders import Folder

ADA = "/api/entities/ada"


@pytest.fixture
def applying(stage, tmp_path):
    folder = Folder(tmp_path / "fleet").write({"default.yaml": json.dumps({"inference": stage.inference})})

    async def run(files, **params):
        return await stage.http.post(
            "/api/apply", json=folder.write(files).bundle().model_dump(), params=params
        )

    return run


async def declared(stage):
    return json.loads(await stage.site.store.read(lambda tx: tx.value("SELECT declaration FROM entities")))


@pytest.mark.on_both_stores
async def test_apply_merges_with_what_was_saved_and_refuses_a_conflict(stage, applying):
    await applying({"ada.yaml": "{name: Ada, budget: {daily_tokens: 1}}"})
    await stage.api("PUT", ADA, {"name": "Ada", "budget": {"daily_tokens": 2}})
    await applying({"ada.yaml": "{name: Ada L, budget: {daily_tokens: 1}}"})
    assert await declared(stage) == {"name": "Ada L", "budget": {"daily_tokens": 2}}

    refused = await applying({"ada.yaml": "{name: Ada B, budget: {daily_tokens: 3}}"})
    assert refused.status_code == 409 and "budget.daily_tokens" in refused.text
    assert (await declared(stage))["name"] == "Ada L"
    await applying({}, force=True)
    assert await declared(stage) == {"name": "Ada B", "budget": {"daily_tokens": 3}}


async def test_a_start_keeps_the_saved_value_and_says_so_each_time(stage, applying, tmp_path):
    from entities.catalog.apply import apply

    await applying({"ada.yaml": "name: A"})
    await stage.api("PUT", ADA, {"name": "B"})
    bundle = Folder(tmp_path / "fleet").write({"ada.yaml": "name: C"}).bundle()
    for _ in range(2):
        assert "kept as stored: ada: name" in "".join(
            (await apply(stage.site.store, bundle, lenient=True)).lines()
        )
    assert await declared(stage) == {"name": "B"}


async def test_apply_brings_back_neither_a_deleted_entity_nor_trips_on_a_removed_server(stage, applying):
    await stage.api("POST", "/api/mcp-servers", {"name": "s", "command": "x"})
    await applying({"ada.yaml": "grants: ['mcp:s']", "bob.yaml": "name: Bob"})
    await stage.api("DELETE", "/api/entities/bob")
    await stage.api("DELETE", "/api/mcp-servers/s")
    assert "stays deleted" in (await applying({})).text
    assert [row["id"] for row in (await stage.api("GET", "/api/entities"))["entities"]] == ["ada"]


LEAVES = st.dictionaries(st.sampled_from("abc"), st.integers(1, 3))
BODIES = st.dictionaries(st.sampled_from("xy"), st.integers(1, 2) | LEAVES.filter(bool))


@given(BODIES, BODIES, BODIES)
def test_a_merge_takes_the_only_side_that_changed_and_settles(applied, stored, file):
    from entities.catalog.three_way import three_way

    assert three_way(applied, applied, file, force=False).declaration == file
    assert three_way(applied, stored, applied, force=False).declaration == stored
    assert not three_way(applied, stored, file, force=True).conflicts
    merged = three_way(applied, stored, file, force=False)
    assert three_way(merged.applied, merged.declaration, file, force=False).declaration == merged.declaration


async def test_relative_paths_start_at_the_fleets_folder_wherever_the_command_runs(stage, applying, tmp_path):
    await applying(
        {"ada.yaml": "{grants: [files], tools: {execution: {allow_local: true, workspace_dir: w}}}"}
    )
    await stage.use("write_file", path="note", content="kept")
    await stage.api("POST", "/api/apply", load([tmp_path / "fleet"], tmp_path).model_dump())
    assert "kept" in (await stage.use("read_file", path="note"))["text"]


def test_the_fleets_own_env_is_read(tmp_path, monkeypatch):
    from typer.testing import CliRunner

    from populace.cli import application

    Folder(tmp_path / "fleet").write(
        {"ada.yaml": "inference: {provider: openai, api_key_env: K}", ".env": "K=v"}
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("POPULACE_HOME", str(tmp_path / "home"))
    result = CliRunner().invoke(application(["check"]), ["check", "fleet"])
    assert result.exit_code == 0 and not re.search(r"\bK\b", result.output), result.output


async def test_a_full_quota_refuses_its_own_person_and_evicts_nothing(stage, caller, monkeypatch):
    monkeypatch.setattr(attachments, "KEPT_FILES", 3)
    await stage.declare()
    ann, bob = await caller(), await caller()

    async def upload(who, text):
        return await who.say(files=[{"name": "a.txt", "data": b64encode(text.encode()).decode()}])

    await upload(ann, "contract")
    assert [(await upload(bob, str(n))).status_code for n in range(4)] == [200, 200, 200, 413]
    event = (await stage.events("message"))[0]
    assert (
        await ann.request("GET", f"events/{event['seq']}/files/{event['files'][0]['id']}")
    ).text == "contract"
    await bob.request("DELETE", "files")
    assert (await upload(bob, "again")).is_success


async def test_a_templates_knowledge_takes_effect_with_no_grant_and_counts_as_a_change(stage, applying):
    await applying({"templates/t.yaml": "", "ada.yaml": "extends: t"})
    changed = await applying({"templates/t.yaml": "knowledge: {sections: {Town: The well is dry.}}"})
    assert "ada" in [change["name"] for change in changed.json()["changes"]]
    await stage.send()
    assert "The well is dry." in json.dumps(stage.model.requests[-1])
