import psutil

from populace.testing import eventually
from tests.support.workbench import need_sandbox


def pyrights():
    found = []
    for child in psutil.Process().children(recursive=True):
        if any("langserver.index.js" in word for word in child.as_dict(["cmdline"])["cmdline"] or ()):
            found.append(child)
    return found


async def test_edits_come_back_with_diagnostics_and_the_server_sleeps_with_its_entity(stage):
    need_sandbox(stage.site.environ)
    await stage.declare(
        grants=["files", "lsp"], lsp={"enabled": True, "auto_diagnostics": True, "auto_timeout": 100}
    )
    assert (await stage.use("write_file", path="a.txt", content="x"))["text"] == "Wrote a.txt (1 bytes)."
    assert not pyrights()

    source = "".join(f"x{n}: int = ''\n" for n in range(12))
    _, *shown = (await stage.use("write_file", path="a.py", content=source))["text"].splitlines()
    assert shown[0].startswith("a.py:1:11: error") and shown[10:] == ["[2 more are not shown.]"]
    fixed = await stage.use("edit_file", path="a.py", old="''", new="0", replace_all=True)
    assert fixed["text"].endswith("found no problem.")
    assert "x0: " in (await stage.use("lsp", action="hover", file_path="a.py", line=1, character=1))["text"]

    assert pyrights()
    stage.skip(301)
    await eventually(lambda: "entity/ada" not in stage.fleet.live and not pyrights())


async def test_an_edit_succeeds_whatever_becomes_of_its_server(stage):
    lsp = {"enabled": True, "auto_diagnostics": True, "servers": {"python": ["false"]}, "auto_timeout": 100}
    await stage.declare(grants=["files", "lsp"], tools={"execution": {"allow_local": True}}, lsp=lsp)
    written = (await stage.use("write_file", path="a.py", content="x"))["text"]
    assert written.startswith("Wrote a.py") and "pyright ended" in written

    await stage.declare(
        grants=["files", "lsp"],
        tools={"execution": {"allow_local": True}},
        lsp=lsp | {"auto_diagnostics": False},
    )
    assert (await stage.use("write_file", path="a.py", content="xy"))["text"] == "Wrote a.py (2 bytes)."


async def test_it_is_off_until_enabled(stage):
    await stage.declare(grants=["lsp"])
    assert "no tool named" in (await stage.use("lsp", action="status"))["text"]
