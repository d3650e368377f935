"""The checkout's code, on the libraries that a plain install brings."""

import asyncio
import json
import re
import sys
import tomllib
from pathlib import Path

from cluster.scripted import ScriptedServer, Step
from entities.base.extras import MODULES, install_command
from entities.tools.family import ALWAYS, family_names, load_family
from tests.support.programs import missing

ROOT = Path(__file__).parents[3]
PLAIN_PYTHON = ROOT / ".cache/wheel/bin/python"
SCRIPT = "tests.surfaces.capabilities.without_extras"

# For each family, a call, and what both the call and `check` must name.
CAPABILITIES = {
    "scraper": ("scraper", {"action": "parse", "content": "<p>"}, install_command("scraper")),
    "github": ("use_github", {"query": "mutation { a }"}, install_command("github")),
    "jsonrpc": ("jsonrpc", {"endpoint": "node", "method": "a"}, "NODE_TOKEN is not set"),
    "computer": ("use_computer", {"action": "click"}, install_command("computer")),
    "macos": ("apple_notes", {"action": "view", "note_id": "n1"}, install_command("macos")),
    "browser": ("browser_read", {}, install_command("browser")),
    "imagegen": ("generate_image", {"prompt": "An otter"}, "OPENAI_API_KEY is not set"),
    "pdf": ("read_pdf", {"path": "a.pdf"}, install_command("pdf")),
    "youtube": ("search_youtube", {"query": "otters"}, install_command("youtube")),
    "lsp": ("lsp", {"action": "status"}, install_command("lsp")),
    "voice": ("speak", {"text": "Hello."}, install_command("voice")),
}
ADA = {
    "grants": list(CAPABILITIES),
    "lsp": {"enabled": True},
    "capabilities": {
        "computer": {"enabled": True},
        "jsonrpc": {"endpoints": {"node": {"url": "http://127.0.0.1:9", "token_env": "NODE_TOKEN"}}},
    },
    "tools": {
        "execution": {"allow_local": True},
        "browser": {"enabled": True},
        "imagegen": {"enabled": True},
    },
}


async def test_each_capability_says_what_it_needs_and_costs_others_nothing(tmp_path, mac):
    if not PLAIN_PYTHON.exists():
        missing("the installed wheel (.ci/setup.d/wheel.sh)")
    environ = mac.environ | {"PYTHONPATH": str(ROOT), "POPULACE_HOME": str(tmp_path / "home")}

    async def run(python, *arguments):
        child = await asyncio.create_subprocess_exec(
            python, "-m", *arguments, env=environ, cwd=tmp_path, stdout=asyncio.subprocess.PIPE
        )
        printed, _ = await child.communicate()
        assert child.returncode == 0
        return printed.decode()

    async with ScriptedServer(lambda body: Step(text="Hello to you.")) as model:
        inference = {"provider": "openai", "base_url": model.url, "model": "scripted"}
        (folder := tmp_path / "fleet").mkdir()
        for id, declared in {"ada": ADA, "bob": {"grants": []}}.items():
            (folder / f"{id}.yaml").write_text(json.dumps({"name": id, "inference": inference} | declared))

        checked = (await run(PLAIN_PYTHON, "populace", "check", folder)).splitlines()
        calls = json.dumps({name: call[:2] for name, call in CAPABILITIES.items()})
        seen = json.loads(await run(PLAIN_PYTHON, SCRIPT, "fleet", folder, calls))
        # With every library at hand, so that an import that is tried and forgiven shows too.
        bob = json.loads(await run(sys.executable, SCRIPT, "turn"))

    assert list(seen["features"]) == family_names()
    for name, (_, _, needed) in CAPABILITIES.items():
        assert needed in seen["features"][name]
        assert f"  ! {name}: {seen['features'][name]}" in checked
        assert needed in seen["results"][name]["text"]
        assert seen["results"][name]["is_error"] == (name != "macos")  # a note is still read, as plain text

    assert bob["reply"] == "Hello to you."
    families = set(
        re.findall(r"entities\.(?:capabilities\.\w+\.tools\.|tools\.(?=always))(\w+)", str(bob["modules"]))
    )
    assert families == {ALWAYS}
    unwanted = {module for modules in MODULES.values() for module in modules}
    unwanted |= {
        f"entities.{package}" for package in ("web", "desktop", "browser", "lsp", "voice", "runtime_tools")
    }
    assert not unwanted.intersection(bob["modules"])


def test_each_extra_that_is_named_exists():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert MODULES.keys() | {load_family(name).extra for name in CAPABILITIES} - {None} <= declared.keys()
