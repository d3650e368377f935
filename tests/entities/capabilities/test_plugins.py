"""Capabilities from outside. `pins` is the example in the manual."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from cluster.fleet import want_bridge
from entities.base import manifests
from entities.base.errors import ConfigError
from entities.catalog.apply import apply
from entities.catalog.opening import open_store
from entities.services.hook import Hook
from populace.testing import eventually, scripted_fleet, told
from tests.support.archives import exported, imported
from tests.support.folders import Folder
from tests.support.ray_fleet import BIN, RayFleet

ROOT = Path(__file__).parents[3]
MANUAL = (ROOT / "docs/internals/capabilities.md").read_text()
EXAMPLE = {"acme_pins/__init__.py": ""} | dict(
    re.findall(r"```\w+\n(?:#|--|//) (\S+)\n(.*?)```", MANUAL, re.S)
)
MANIFEST, HOOKS = "acme_pins/manifest.toml", "acme_pins/hooks.py"
SETTINGS = (
    "from populace.capability import Section\nclass Pins(Section):\n    path = 'pins'\n    most: int = 3\n"
)
FAILING = "def {0}(first, *_):\n    getattr(first, 'tx', first).run('DELETE FROM pins')\n    1 / 0\n"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts the example, with these files changed, where Python finds it, as in a new process."""

    def forget():
        for name in [name for name in sys.modules if name.startswith("acme_pins")]:
            del sys.modules[name]

    def install(changes=None):
        forget()
        write(folder := tmp_path / f"site-{len(sys.path)}", EXAMPLE | (changes or {}))
        monkeypatch.syspath_prepend(folder)
        return manifests.use({"pins": "acme_pins"})

    yield install
    forget()
    manifests.use({})


async def pins(fleet):
    return await fleet.site.store.read(lambda tx: tx.column("SELECT text FROM pins"))


@pytest.mark.on_both_stores
async def test_its_rows_are_in_the_prompt_travel_and_go_with_a_purge(stage, install):
    install()
    await open_store(stage.site.store, stage.site.home)
    await stage.declare(grants=["pins"])
    assert (await stage.use("pin", text="Bring the blue key."))["text"] == "Pinned."
    await stage.send()
    assert "blue key" in told(stage.model.requests[-1])
    await stage.send(person="bob")
    assert "blue key" not in told(stage.model.requests[-1])

    archive = await exported(stage)
    await stage.api("DELETE", "/api/entities/ada", purge=True)
    assert await pins(stage) == []
    await imported(stage, archive)
    assert await pins(stage) == ["Bring the blue key."]


async def test_an_archive_with_its_rows_is_refused_by_name_where_it_is_missing(tmp_path, install):
    install()
    async with scripted_fleet(tmp_path / "one") as fleet:
        await fleet.declare(grants=["pins"])
        await fleet.use("pin", text="x")
        archive = await exported(fleet)
    manifests.use({})
    async with scripted_fleet(tmp_path / "other") as fleet:
        refused = await fleet.http.post("/api/import", content=archive)
        assert refused.status_code == 400 and "`pins` has data in this archive" in refused.text


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (None, "is not installed"),
        ({MANIFEST: "interface = 2\nnew_key = 1"}, "built for interface 2"),
        ({MANIFEST: "grants = ["}, "bad manifest"),
        ({MANIFEST: "grant = ['pins']"}, "grant: Extra inputs"),
        ({MANIFEST: "grants = ['memory']"}, "has the grant `memory`"),
        ({MANIFEST: "requires = ['tacks']"}, "requires `tacks`"),
        ({MANIFEST: "hooks = ['on_tuesday']"}, "lists the hook `on_tuesday`"),
        ({HOOKS: ""}, "has no `instructions`"),
        ({HOOKS: "import no_such_library"}, "No module named 'no_such_library'"),
        ({"acme_pins/routes.py": "def ("}, "SyntaxError"),
        ({"acme_pins/settings.py": SETTINGS.replace("'pins'", "'budget'")}, "overlaps other settings"),
    ],
)
async def test_one_that_is_gone_or_broken_is_named_and_its_data_is_kept(tmp_path, install, changes, cause):
    working = {"acme_pins/settings.py": SETTINGS}
    files = Folder(tmp_path / "files")

    async def apply_files(fleet):
        declared = f"grants: [pins]\npins: {{most: 5}}\ninference: {fleet.inference}"
        return await apply(fleet.site.store, files.write({"entities/ada.yaml": declared}).bundle())

    install(working)
    async with scripted_fleet(tmp_path) as fleet:
        await apply_files(fleet)
        await fleet.use("pin", text="Bring the blue key.")

    install(changes) if changes else manifests.use({})
    async with scripted_fleet(tmp_path) as fleet:
        (warning,) = (await apply_files(fleet)).warnings
        assert warning.startswith("The capability `pins`") and cause in warning
        assert (await fleet.send(conversation="meanwhile"))["status"] == "done"
        assert (await fleet.api("GET", "/api/entities/ada/why"))["reasons"][0]["text"] == warning

    install(working)
    async with scripted_fleet(tmp_path) as fleet:
        await apply_files(fleet)
        await fleet.send(conversation="afterwards")
        assert "blue key" in told(fleet.model.requests[-1])


async def test_a_migration_that_fails_or_is_missing_changes_nothing(site, install):
    install({"acme_pins/migrations/002.sql": "CREATE TABLE tacks (x TEXT); NOT SQL;"})
    with pytest.raises(ConfigError, match="`pins` failed in its migrations"):
        await open_store(site.store, site.home)
    install({"acme_pins/migrations/002.sql": "CREATE TABLE tacks (x TEXT);"})
    await open_store(site.store, site.home)
    install()
    with pytest.raises(ConfigError, match="`pins` is older than its data"):
        await open_store(site.store, site.home)


@pytest.mark.on_both_stores
async def test_a_hook_that_raises_stops_only_what_depends_on_it(stage, install):
    hooks = EXAMPLE[HOOKS].replace("    return", "    assert 'boom' not in rows\n    return")
    hooks += FAILING.format("on_event") + FAILING.format("on_pause")
    install({MANIFEST: "grants = ['pins']\nhooks = ['instructions', 'on_event', 'on_pause']", HOOKS: hooks})
    await open_store(stage.site.store, stage.site.home)
    await stage.declare(grants=["pins"])
    await stage.use("pin", text="boom")
    await stage.api("POST", "/api/resume")
    assert await pins(stage) == ["boom"]
    assert (
        "`pins` failed in its hook `instructions`, at hooks.py:4: AssertionError"
        in (await stage.send())["error"]
    )


async def test_it_adds_routes_commands_pages_and_a_provider(tmp_path, install):
    from typer.testing import CliRunner

    from populace.cli import application

    install(
        {
            MANIFEST: "commands = ['pins']\nproviders = ['parrot']\nhooks = ['open_model']\n"
            "pages = [{page = 'board', title = 'Pins'}]",
            HOOKS: "from populace.capability import AssistantMessage, Reply, Usage\n"
            "class Parrot:\n"
            "    async def complete(self, request, sink):\n"
            "        return Reply(AssistantMessage('Squawk.'), Usage(1, 1), 'parrot')\n"
            "def open_model(site, server, base_dir):\n    return Parrot()",
        }
    )
    assert (
        CliRunner().invoke(application(["pins"]), ["pins", "--help"]).output.count("List an Entity's pins.")
        == 1
    )
    async with scripted_fleet(tmp_path) as fleet:
        await fleet.declare(inference={"provider": "parrot"}, budget={"daily_tokens": 100_000})
        assert (await fleet.send())["reply"] == "Squawk."
        assert await fleet.api("GET", path := "/api/entities/ada/pins") == []
        assert (await fleet.http.get(path, headers=await fleet.headers_of("guest"))).status_code == 403
        assert (await fleet.api("GET", "/console/pages"))["pins"][0]["title"] == "Pins"
        assert (await fleet.http.get("/console/pins/board.js")).text == EXAMPLE["acme_pins/console/board.js"]


async def test_its_page_is_a_tab_of_the_console(stage, install, visitor):
    install({MANIFEST: "grants = ['pins']\npages = [{page = 'board', title = 'Pins'}]"})
    await open_store(stage.site.store, stage.site.home)
    port = int(stage.url.rpartition(":")[2])
    await stage.site.store.write(want_bridge, "127.0.0.1", port)
    await stage.fleet.kill("surface/bridge/head")  # its routes are those of its start
    await stage.fleet.actor("surface/bridge/head").port()
    await stage.declare(grants=["pins"])
    await stage.use("pin", text="Bring the blue key.")
    user = await visitor()
    await user.open("entities/ada/chat")
    await user.page.get_by_role("link", name="Pins").click()
    await user.page.get_by_role("listitem").get_by_text("Bring the blue key.").wait_for()


async def test_an_entity_without_the_grant_imports_none_of_it(stage, install):
    install()
    await open_store(stage.site.store, stage.site.home)
    await stage.declare()
    install()
    assert (await stage.send())["status"] == "done"
    assert not [name for name in sys.modules if name.startswith("acme_pins")]


def test_a_new_one_comes_with_a_test_that_passes(tmp_path):
    def run(*command):
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert run(BIN / "populace", "capability", "new", "notes").returncode == 0
    assert "1 passed" in run(BIN / "pytest", "notes").stdout
    for name, cause in {"notes": "exists", "memory": "already", "My-Notes": "a-z"}.items():
        assert cause in run(BIN / "populace", "capability", "new", name).stderr


def test_the_manual_has_each_hook_and_each_key_of_a_manifest():
    import entities.runtime.entity  # noqa: F401

    assert [name for name in Hook.names if f"{name}(" not in MANUAL] == []
    keys = manifests.Capability.model_fields.keys() - {"name", "package", "folder"}
    assert [key for key in keys if f"`{key}`" not in MANUAL] == []


@pytest.mark.ray
async def test_installed_with_pip_it_works_on_ray_and_across_a_restart(tmp_path):
    write(tmp_path / "source", EXAMPLE)
    options = ["--no-index", "--no-build-isolation", "--target", tmp_path / "site"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, tmp_path / "source"], check=True)
    async with RayFleet(tmp_path, env={"PYTHONPATH": str(tmp_path / "site")}) as fleet:
        await fleet.declare(grants=["pins"])
        await fleet.use("pin", text="Bring the blue key.")
        await fleet.stop()
        await fleet.start()
        await fleet.send(conversation="another")
        assert "blue key" in told(fleet.model.requests[-1])
        release = await fleet.run("python", "-c", "from actors import release; print(release.installed())")
        assert "with the capability pins+" in release.stdout  # by which `deploy` compares the nodes


# Built-in ones


def without(monkeypatch, name):
    rest = [each for each in manifests.built_in() if each.name != name]
    monkeypatch.setattr(manifests, "built_in", lambda: rest)
    monkeypatch.setattr(manifests, "_current", None)


@pytest.mark.parametrize("name", [each.name for each in manifests.built_in()])
async def test_the_fleet_answers_without_any_one(tmp_path, monkeypatch, name):
    without(monkeypatch, name)
    await answers(tmp_path)
    assert name not in manifests.registry().usable


async def answers(folder):
    async with scripted_fleet(folder) as fleet:
        plain = [each["grant"] for each in await available(fleet)]
        await fleet.declare(grants=plain)
        assert (await fleet.send())["status"] == "done"
        for path in ("/api/overview?entities=ada", "/api/entities/ada/why", "/console/pages"):
            await fleet.api("GET", path)
        await fleet.api("POST", "/api/pause")
        await fleet.api("DELETE", "/api/entities/ada", purge=True)


async def available(fleet):
    await fleet.declare()
    return (await fleet.api("GET", "/api/entities/ada/tools"))["available"]["builtin"]


def test_the_fleet_answers_with_every_folder_deleted(tmp_path):
    for package in ("entities", "surfaces", "actors", "cluster", "populace", "configs"):
        shutil.copytree(ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("capabilities"))
    script = """if True:
        import asyncio, pathlib, entities, surfaces.bridge.routes
        from populace.cli import application
        from populace.testing import scripted_fleet
        async def main():
            async with scripted_fleet(pathlib.Path("run").absolute()) as fleet:
                await fleet.declare()
                print((await fleet.send())["reply"], entities.__file__)
        application()
        asyncio.run(main())
    """
    ran = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert ran.stdout == f"heard: hello {tmp_path}/entities/__init__.py\n", ran.stderr


def test_a_bot_imports_no_capability_that_chats_does_not_require():
    code = "import sys, surfaces.telegram.bot, surfaces.discord.bot; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert set(re.findall(r"entities\.capabilities\.(\w+)", modules)) == {"chats"}


async def test_a_reminder_waits_while_its_capability_is_away(tmp_path, monkeypatch):
    async with scripted_fleet(tmp_path) as fleet:
        await fleet.declare(grants=["reminders"])
        await fleet.use("set_reminder", message="Stand up.", when="in 5 minutes")
    with monkeypatch.context() as patched:
        without(patched, "time")
        async with scripted_fleet(tmp_path) as fleet:
            fleet.skip(400)
            sql = "SELECT 1 FROM inbox WHERE kind = 'timer' AND status = 'waiting'"
            await eventually(lambda: fleet.site.store.read(lambda tx: tx.one(sql)))
    async with scripted_fleet(tmp_path) as fleet:
        fleet.skip(1100)
        (notice,) = await eventually(lambda: fleet.events("notice"))
        assert "Stand up." in notice["text"]
