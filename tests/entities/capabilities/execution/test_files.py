import asyncio
import base64
import os
import re

import pytest

from entities.base.errors import Refused, ToolError
from entities.capabilities.execution import local
from tests.support.workbench import everywhere

EVERY_TOOL = {
    "read_file": {},
    "write_file": {"content": "x"},
    "append_file": {"content": "x"},
    "edit_file": {"old": "kept", "new": "x"},
    "apply_patch": {"unified_diff": "@@ -1 +1 @@\n-kept\n+x\n"},
    "list_directory": {},
    "grep_files": {"pattern": "kept"},
}


def lay(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@everywhere
async def test_writing_what_a_file_already_says_is_not_reported_as_a_change(bench):
    for content, said in [("a\n\n\nb", "Wrote"), ("a\n", "Wrote"), ("a", "No line changed"), ("b", "Wrote")]:
        assert (await bench.call("write_file", path="f", content=content)).startswith(said)
        assert (bench.folder / "f").read_text() == content


@everywhere
async def test_write_append_edit_read_and_list(bench):
    assert await bench.call("write_file", path="a/é.txt", content="a\r\nb\r\n") == "Wrote a/é.txt (6 bytes)."
    (file := bench.folder / "a/é.txt").chmod(0o750)
    await bench.call("append_file", path="a/é.txt", content="c\n")
    await bench.call("edit_file", path="a/é.txt", old="a\nb", new="a\nx\ny")
    assert file.read_bytes() == b"a\r\nx\r\ny\r\nc\n" and file.stat().st_mode & 0o777 == 0o750
    absolute = f"{await bench.execution.root()}/a/é.txt"
    assert await bench.call("read_file", path=absolute, start_line=3) == "3\ty\r\n4\tc"
    assert await bench.call("list_directory") == "a/"
    assert await bench.call("list_directory", path="a") == "é.txt (11 bytes)"


@everywhere
async def test_patching_a_2_mb_file_keeps_the_rest(bench):
    data = b"".join(b"line %d \xff\n" % n if n % 1000 == 1 else b"line %d\n" % n for n in range(200_000))
    await bench.execution.write("big", data)
    await bench.call(
        "apply_patch", path="big", unified_diff="@@ -7,2 +7,2 @@\n line 150006\n-line 150007\n+new\n"
    )
    assert len(data) > 2_000_000 and await bench.execution.read("big") == data.replace(b"line 150007", b"new")
    with pytest.raises(ToolError, match="limit"):
        await bench.execution.read("big", max_bytes=10)


@pytest.mark.parametrize("bench", ["local", "executor"], indirect=True)
async def test_paths_into_a_neighbour_are_refused(bench):
    lay(neighbour := bench.folder.with_name(bench.folder.name + "2"), {"f": "kept\n"})
    (bench.folder / "relative").symlink_to(f"../{neighbour.name}")
    (bench.folder / "absolute").symlink_to(neighbour / "f")
    for name, arguments in EVERY_TOOL.items():
        for path in (f"../{neighbour.name}/f", str(neighbour / "f"), "relative/f", "absolute"):
            with pytest.raises(Refused, match="outside the workspace"):
                await bench.call(name, path=path, **arguments)
    with pytest.raises(Refused):
        await bench.call("write_file", path="relative/new/f", content="")
    assert (await bench.call("grep_files", pattern="kept")).startswith("[No line matches.")
    assert [(file.name, file.read_text()) for file in neighbour.iterdir()] == [("f", "kept\n")]


@pytest.mark.parametrize("swapped", ["d", "f"])
@pytest.mark.parametrize("name", ["read_file", "write_file", "append_file"])
async def test_a_link_swapped_in_just_after_the_check_leads_nowhere(
    bench, tmp_path, monkeypatch, swapped, name
):
    lay(tmp_path, {"out/d/f": "kept"})
    lay(bench.folder, {"d/f": "mine"})
    way = {"d": "d", "f": "d/f"}[swapped]
    readlink = os.readlink

    def check_then_swap(path, dir_fd=None):
        try:
            return readlink(path, dir_fd=dir_fd)
        finally:
            if path == swapped:
                (bench.folder / way).rename(bench.folder / "moved")
                (bench.folder / way).symlink_to(tmp_path / "out" / way)

    monkeypatch.setattr(os, "readlink", check_then_swap)
    with pytest.raises(ToolError):
        await bench.call(name, path="d/f", **EVERY_TOOL[name])
    assert (bench.folder / way).is_symlink() and (tmp_path / "out/d/f").read_text() == "kept"


@pytest.mark.parametrize("bench", ["sandbox"], indirect=True)
async def test_links_that_stay_inside_work_and_stay_links(bench):
    await bench.sh("mkdir d; echo old > f; ln -s ../f d/up; ln -s $PWD/d/up link")
    await bench.call("edit_file", path="link", old="old", new="new")
    assert (bench.folder / "f").read_text() == "new\n" and (bench.folder / "link").is_symlink()


async def test_credentials_are_refused_by_any_way(bench):
    lay(bench.folder, {".ssh/id": "hush"})
    (bench.folder / "link").symlink_to(".ssh/id")
    for path in (".ssh/id", "a/../.SSH/id", "link", "~/.profile"):
        with pytest.raises(Refused):
            await bench.call("read_file", path=path)
    assert (await bench.call("grep_files", pattern="hush")).startswith("[No line matches.")


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        *[("gone", "no such file"), (".", "folder"), ("pipe", "regular"), ("loop", "links"), ("a\0", "null")],
        *[("binary", "binary"), ("wide", "UTF-16"), ("binary/x", "Not a directory"), ("x" * 300, "too long")],
    ],
)
async def test_what_cannot_be_read_is_explained(bench, path, cause):
    os.mkfifo(bench.folder / "pipe")
    (bench.folder / "loop").symlink_to("loop")
    (bench.folder / "binary").write_bytes(b"\0\1")
    (bench.folder / "wide").write_text("hi", "utf-16")
    with pytest.raises(ToolError, match=cause):
        await bench.call("read_file", path=path)


async def test_text_that_is_not_unicode_is_a_bad_argument(bench):
    with pytest.raises(ValueError, match="valid string"):
        await bench.call("write_file", path="f", content="\ud800")


@everywhere
async def test_an_image_is_read_as_an_image(bench):
    (bench.folder / "picture").write_bytes(data := b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 100)
    (image,) = (await bench.result("read_file", path="picture")).images
    assert (image.media_type, base64.b64decode(image.data)) == ("image/png", data)


async def test_following_the_footers_reads_the_whole_file(bench):
    text = "".join(f"line {n}\n" for n in range(3000)) + "é😀" * 9000 + "\nend"
    (bench.folder / "f").write_text(text, "utf-8-sig")
    read, onward = "", {}
    while True:
        page = await bench.call("read_file", path="f", **onward)
        assert len(page) <= bench.ctx.entity.performance.max_tool_output_chars
        if not (footer := re.search(r"\n\[.* Read on with (\w+)=(\d+)\.\]$", page)):
            break
        read += re.sub(r"(?m)^\d+\t", "", page[: footer.start()]) + "\n" * (footer[1] == "start_line")
        onward = {footer[1]: int(footer[2])}
    assert read + page == text
    assert (await bench.call("read_file", path="f", start_line=2, end_line=3)).startswith(
        "2\tline 1\n3\tline 2\n["
    )
    with pytest.raises(ToolError, match="ends before"):
        await bench.call("read_file", path="f", start_line=4000)


async def test_a_write_that_fails_leaves_the_old_file(bench, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    lay(bench.folder, {"f": "old"})
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ToolError, match="No space"):
        await bench.call("write_file", path="f", content="new")
    assert [(file.name, file.read_text()) for file in bench.folder.iterdir()] == [("f", "old")]


@pytest.mark.parametrize("bench", ["local", "executor"], indirect=True)
async def test_no_edit_is_lost(bench):
    lay(bench.folder, {"f": "".join(f"<{n}>" for n in range(10))})
    await asyncio.gather(*(bench.call("edit_file", path="f", old=f"<{n}>", new=str(n)) for n in range(10)))

    def interrupted(data):
        if data.isdigit():
            (bench.folder / "f").write_bytes(data + b" theirs")
        return data + b" mine"

    await bench.execution.update("f", interrupted)
    assert (bench.folder / "f").read_text() == "0123456789 theirs mine"


async def test_a_patch_makes_and_removes_a_file(bench):
    await bench.call("apply_patch", path="d/f", unified_diff="--- /dev/null\n+++ b/d/f\n@@ -0,0 +1 @@\n+hi\n")
    assert (bench.folder / "d/f").read_text() == "hi\n"
    await bench.call("apply_patch", path="d/f", unified_diff="--- a/d/f\n+++ /dev/null\n@@ -1 +0,0 @@\n-hi\n")
    assert not (bench.folder / "d/f").exists()


@pytest.mark.parametrize("bench", ["local", "executor"], indirect=True)
async def test_search_and_grep(bench):
    files = {
        "a.py": "x\r\nNeedle 1\r\n",
        "src/b.py": "needle 2",
        "src/c.txt": "needle 3",
        "out/d.py": "needle 4",
    }
    lay(bench.folder, {**files, ".gitignore": "out/\n!\n", "binary.py": "\0needle 5", "é.py": ""})
    assert await bench.call("search_files", pattern="*.py") == "a.py\nbinary.py\nsrc/b.py\né.py"
    assert await bench.call("search_files", pattern="*.py", directory="out") == "out/d.py"
    found = await bench.call("grep_files", pattern=r"needle \d$", glob="*.py", ignore_case=True)
    assert found == "a.py-1- x\na.py:2: Needle 1\nsrc/b.py:1: needle 2"
    assert await bench.call("grep_files", pattern="needle", path="src/c.txt") == "src/c.txt:1: needle 3"
    with pytest.raises(ToolError, match="not valid"):
        await bench.call("grep_files", pattern="(")
    with pytest.raises(ToolError, match="No such file"):
        await bench.call("grep_files", pattern="a", path="gone")


async def test_a_search_is_bounded_in_results_and_time(bench, monkeypatch):
    lay(bench.folder, {"f": ("a" * 60 + "\n") * 500})
    assert (await bench.call("grep_files", pattern="a")).endswith("first 200 are shown. Narrow the search.]")
    monkeypatch.setattr(local, "SURVEY_SECONDS", 0.5)
    with pytest.raises(ToolError, match="took over"):
        await bench.call("grep_files", pattern="(a+)+b")


@pytest.mark.parametrize("bench", ["local", "executor"], indirect=True)
async def test_the_fingerprint_follows_sources_only(bench):
    lay(
        bench.folder, {".gitignore": "*.log", "src/.gitignore": "!kept.log", "src/kept.log": "1", "a.py": "1"}
    )
    before = await bench.execution.fingerprint(["/notes"])
    lay(bench.folder, {"a.py": "1", "src/run.log": "", "src/__pycache__/a.pyc": "", "notes/n.md": ""})
    lay(bench.folder, {"src/kept.log": "2", "new.py": ""})
    after = await bench.execution.fingerprint(["/notes"])
    assert {path for path, _ in before.items() ^ after.items()} == {"src/kept.log", "new.py"}


async def test_a_search_says_what_it_could_not_read(bench):
    (bench.folder / "notes.txt").write_text("hush", "utf-16")
    (bench.folder / "a.png").write_bytes(b"\x89PNG\0")
    assert (await bench.call("grep_files", pattern="hush")).endswith("UTF-16: 1 of the files and folders.]")
