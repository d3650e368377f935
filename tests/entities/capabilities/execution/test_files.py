async def test_a_search_says_what_it_could_not_read(bench):
    (bench.folder / "notes.txt").write_text("hush", "utf-16")
    (bench.folder / "a.png").write_bytes(b"\x89PNG\0")
    assert (await bench.call("grep_files", pattern="hush")).endswith("UTF-16: 1 of the files and folders.]")
