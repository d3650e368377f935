"""Whatever the manual shows must work. An example is tested as soon as it is on a page."""

import ast
import asyncio
import inspect
import json
import os
import re
import shlex
import sys
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

import pytest
import typer
import yaml

from populace.cli import application
from populace.evaluation.cases import load_cases
from populace.testing import told
from surfaces.bridge.routes import every_route
from tests.manual import reference
from tests.support import manual
from tests.support.archives import apply
from tests.support.folders import SKILL, Folder
from tests.support.manual import PAGES, TUTORIALS, code_spans, examples
from tests.support.programs import need

DEFAULT_URL = "http://127.0.0.1:7700"


def each(found):
    assert found, "the manual holds no example of this kind any more"
    return pytest.mark.parametrize("example", found, ids=str)


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for line, link in manual.inlines(page, "link_open", "image"):
            address = unquote(link.attrs.get("href") or link.attrs["src"])
            path, _, anchor = address.partition("#")
            target = (page.parent / path).resolve() if path else page
            if "://" not in address and not (
                target.exists() and (not anchor or anchor in manual.anchors(target))
            ):
                broken.append(f"{page.name}:{line}: {address}")
    assert not broken


def test_the_readme_lists_every_page():
    linked = {link.attrs["href"] for _, link in manual.inlines(PAGES[0], "link_open")}
    unlisted = [page.name for page in PAGES[1:] if str(page.relative_to(manual.ROOT)) not in linked]
    assert not unlisted


def test_routes_exist():
    routes = [(route.method, re.sub(r"\{[^}]*\}", "[^/]+", route.path)) for route in every_route()]
    unknown = []
    for span in code_spans(r"(GET|POST|PUT|PATCH|DELETE) /(api|v1)/"):
        method, path = re.match(r"(\w+) ([^?\[ ]+)", span.text).groups()
        if not any(method == known and re.fullmatch(pattern, path) for known, pattern in routes):
            unknown.append(f"{span}: {span.text}")
    assert not unknown


@each(examples("yaml"))
def test_yaml_is_valid_as_the_file_that_it_names_or_else_as_an_entity(example, tmp_path):
    if example.file == "prometheus.yml":
        assert yaml.safe_load(example.text)["scrape_configs"]
        return
    if (example.file or "").startswith("evals/"):
        (tmp_path / "cases.yaml").write_text(example.text)
        assert load_cases([tmp_path])
        return
    beside = examples("yaml", pages=[example.page])
    files = {other.file: other.text for other in beside if re.match(r"default|templates/", other.file or "")}
    for name in re.findall(r'"skill:([\w-]+)"', example.text):
        files[f"skills/{name}/SKILL.md"] = SKILL.replace("notes", name)
    for id in re.findall(r'"entity:([\w-]+)"', example.text):
        files[f"{id}.yaml"] = "grants: [current_time]"
    name = re.sub(r"^[^/]+/(?=templates/)", "", example.file or "example.yaml")
    report = Folder(tmp_path / "fleet").check(files | {name: example.text})
    expected = "is not set here|no grants|no Entity is granted it"  # an example shows only a part
    assert not [warning for warning in report.warnings if not re.search(expected, warning)]


@each(examples("json"))
def test_json_is_an_object_or_one_on_each_line(example):
    texts = re.split(r"(?m)^(?=\{)", example.text)[1:]
    assert texts and all(isinstance(json.loads(text), dict) for text in texts)


def command_lines(script):
    """The arguments of each `populace` in a script, also of one inside `ray job submit` or `sh -c`."""
    for line in script.replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        words = list(lexer)
        for at, word in enumerate(words):
            before = words[at - 1] if at else "$"
            if word == "populace" and (before in ("$", "--", "&&", "|") or "=" in before):
                yield list(takewhile(lambda word: word not in ("&&", "|", ">", ";"), words[at + 1 :]))
            elif before == "-c":
                yield from command_lines(word)


@pytest.fixture
def parse(tmp_path, monkeypatch):
    """The real command, with nothing to do once it has read its arguments."""

    def disarm(command):
        command.callback = None
        for inner in getattr(command, "commands", {}).values():
            disarm(inner)

    def parse(arguments):
        for word in arguments:
            if re.fullmatch(r"[\w.-]+\.\w+|[A-Z]+", word):
                Path(word).touch()
        root.main(arguments, "populace", standalone_mode=False)

    disarm(root := typer.main.get_command(application()))
    monkeypatch.chdir(tmp_path)
    return parse


def test_commands_parse(parse):
    lines = [(example, line) for example in examples("sh") for line in command_lines(example.text)]
    for example in examples("console", ""):
        typed = "\n".join(re.findall(r"(?m)^\$ .*", example.text))
        lines += [(example, line) for line in command_lines(typed)]
    assert len(lines) > 20
    mentions = code_spans("populace ")
    for span in mentions:
        lines += [(span, line) for line in command_lines(re.sub(r"[\[\]…]", "", span.text))]
    wrong = []
    for example, arguments in lines:
        try:
            parse(arguments)
        except Exception as error:
            # Running text may name a command and leave its arguments out.
            if example not in mentions or not re.match("Missing|NoArgs", type(error).__name__):
                wrong.append(f"{example}: {shlex.join(arguments)}: {error!r}")
    assert not wrong


@pytest.fixture
async def local(stage, tmp_path, monkeypatch):
    """A shell beside a fleet that has an Ada and a recording of her. Gives an example that fleet's address."""
    defaults = {"inference": stage.inference, "network": {"allow_mcp": ["127.0.0.1"]}}
    ada = {"session_recorder": {"enabled": True}}
    await apply(stage, tmp_path / "fleet", {"default.yaml": defaults, "ada.yaml": ada})
    await stage.send()
    recording = await stage.http.get("/api/entities/ada/recordings/1/zip")
    files = {".populace/token": stage.token, ".populace/url": stage.url, "recording.zip": recording.content}
    monkeypatch.chdir(Folder(tmp_path / "shell").write(files).root)
    monkeypatch.setenv("HOME", os.getcwd())
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    for name in ("POPULACE_HOME", "POPULACE_URL", "POPULACE_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    return lambda text: re.sub(rf"{DEFAULT_URL}|https://\w+\.example", stage.url, text).replace("…", "x")


@each([example for example in examples("python") if not example.file])
async def test_python_runs(example, local, stage):
    def run():
        code = compile(local(example.text), str(example), "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if inspect.iscoroutine(started := eval(code, {"token": stage.token})):
            asyncio.run(started)

    plain = stage.script
    stage.script = lambda request: (
        '{"say": "Hello."}' if "fits this schema" in told(request) else plain(request)
    )
    await asyncio.to_thread(run)
    assert {ended["status"] for ended in await stage.events("turn_ended")} == {"done"}


@each([example for example in examples("python") if example.file and example.page not in TUTORIALS.values()])
async def test_a_file_of_tools_gives_them_to_its_pages_entity(example, stage, tmp_path, environ, monkeypatch):
    monkeypatch.setattr("entities.capabilities.mcp.toolbox.FIRST_WAIT_SECONDS", 90)
    environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), environ["PATH"]])
    (ada,) = [other.text for other in examples("yaml", pages=[example.page]) if example.file in other.text]
    files = {"default.yaml": {"inference": stage.inference}, "ada.yaml": ada, example.file: example.text}
    await apply(stage, tmp_path / "fleet", files)
    await stage.send()
    offered = " ".join(tool["function"]["name"] for tool in stage.model.requests[0]["tools"])
    functions = re.findall(r"(?m)^def (\w+)", example.text)
    assert functions and all(name in offered for name in functions)


@each(
    [example for example in examples("sh") if example.text.startswith("curl") and DEFAULT_URL in example.text]
)
async def test_curl_is_answered(example, local):
    need("curl")
    script = f'set -e; curl() {{ command curl -sS --fail-with-body "$@"; }}\n{local(example.text)}'
    shell = await asyncio.create_subprocess_exec("sh", "-c", script, stdout=asyncio.subprocess.PIPE)
    printed, _ = await shell.communicate()
    assert shell.returncode == 0, printed


def test_the_reference_is_that_of_this_code():
    stale = [page.name for page, text in reference.pages().items() if page.read_text("utf-8") != text]
    assert not stale, "Run `python -m tests.manual.reference`."
