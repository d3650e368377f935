"""Against mac.js, a stand-in. It shows what the scripts are given and what they do, not that a Mac agrees."""

import json

import pytest

from cluster.scripted import Step
from entities.capabilities.desktop.host import mac as host
from entities.capabilities.desktop.tools.macos.apps import Errand
from entities.capabilities.desktop.tools.macos.policy import NEEDS

AWKWARD = '-e "\'); do shell script \\"x\\" ${y} `z` é'
PASSWORD = 'pässwörd "with" \\ marks'


@pytest.fixture
async def declare(stage, desk, mac):
    tools = await desk.executor(**mac.environ)
    return lambda **keys: stage.declare(**{"grants": ["macos"], "tools": tools} | keys)


# An action, its arguments, and what its answer and its effects hold between them.
EVERY_ACTION = [
    ("calendar.list", {}, [{"name": "Holidays", "writable": False}]),
    ("calendar.events", {"start": "2027-03-01", "limit": 1}, ['"total": 2', "Sooner", "2027-03-02T09:00:00"]),
    ("calendar.create", {"title": AWKWARD, "start": "2027-03-28", "all_day": True},
        [AWKWARD, "Work", "2027-03-29T00:00:00"]),
    ("reminders.lists", {}, [["Home"]]),
    ("reminders.list", {"list_name": "Home"}, ['"total": 1', "Milk"]),
    ("reminders.create", {"title": AWKWARD, "due_date": "2027-03-01 09:00"}, [AWKWARD, "2027-03-01T08:00:00.000Z"]),
    ("contacts.search", {"query": "person"}, [["t@example.com"]]),
    ("contacts.create", {"name": "A B C", "phone": AWKWARD}, ['"lastName": "B C"', AWKWARD, ["save"]]),
    ("mail.unread", {}, [{"unread": 1}]),
    ("mail.inbox", {"limit": 1}, ["No. 2"]),
    ("mail.send", {"to": "a@x, b@x", "cc": "c@x", "subject": "s", "body": AWKWARD},
        [{"address": "b@x"}, {"address": "c@x"}, AWKWARD, ["send"]]),
    ("safari.tabs", {}, ['"total": 1', "Example"]),
    ("safari.url", {}, ["https://example.com/"]),
    ("safari.read", {}, ["Hello"]),
    ("safari.open", {"url": "https://example.org/"}, [["push", {"url": "https://example.org/"}]]),
    ("finder.selection", {}, [["/Users/a/My File"]]),
    ("finder.tags", {"path": "~"}, [["Red"]]),
    ("finder.tag", {"path": "/", "tags": "Blue, Red"}, [["tag", "/", ["Red", "Blue"]]]),
    ("finder.reveal", {"path": "/"}, [["reveal", "/"]]),
    ("system.notify", {"text": AWKWARD}, [["displayNotification", AWKWARD, {"withTitle": "populace"}]]),
    ("system.clipboard.get", {}, [{"text": "copied"}]),
    ("system.clipboard.set", {"text": AWKWARD}, [["setTheClipboardTo", AWKWARD]]),
    ("system.volume", {"level": 0}, [{"outputVolume": 0}]),
    ("system.dark_mode", {"enable": True}, [{"dark_mode": True}]),
    ("system.frontmost", {}, [{"app": "Finder"}]),
    ("system.apps", {}, [["Finder"]]),
    ("system.launch", {"app_name": "Music"}, [["activate"]]),
    ("system.quit", {"app_name": "Music"}, [["quit"]]),
    ("system.brightness", {"level": 0.25}, [["brightness", 1, 0.25]]),
    ("system.screenshot", {}, ["image/png"]),
    ("system.say", {"text": "hi", "rate": 200}, [["-r", "200", "-f", "-"]]),
    ("system.wifi", {}, ["Attic"]),
    ("system.battery", {}, ["80%"]),
    ("system.dnd", {"enable": True}, [["run", {"name": "Do Not Disturb On"}]]),
    ("shortcuts.list", {}, ["Greet"]),
    ("shortcuts.run", {"name": "Greet", "input_text": AWKWARD}, [{"withInput": AWKWARD}, "hello"]),
    ("messages.recent", {}, [["+15550100"]]),
    ("messages.send", {"to": "+15550100", "text": AWKWARD}, [f'["send", {json.dumps(AWKWARD)}']),
    ("music.now_playing", {}, ["Bach"]),
    *((f"music.{name}", {}, [[name]]) for name in ("play", "pause", "stop")),
    *((f"music.{name}", {}, [[f"{name}Track"]]) for name in ("next", "previous")),
    ("keychain.set", {"service": AWKWARD, "account": "me", "password": "pin"}, [{"stored": True}]),
    ("keychain.get", {"service": AWKWARD}, [["pin"]]),
    ("keychain.delete", {"service": AWKWARD}, [{"deleted": True}]),
    ("applescript", {"script": "beep"}, [["-l", "AppleScript", "-"]]),
    ("jxa", {"script": "1"}, [["-l", "JavaScript", "-"]]),
]  # fmt: skip


def test_every_action_does_its_work_with_a_script_that_never_changes(mac, monkeypatch):
    for name, value in mac.environ.items():
        monkeypatch.setenv(name, value)
    assert {action for action, *_ in EVERY_ACTION} == set(NEEDS)
    for action, arguments, wanted in EVERY_ACTION:
        errand = Errand(action=action, **arguments)
        answer = host.perform(errand.model_dump(exclude_none=True))
        seen = json.dumps(
            [answer, mac.effects, mac.calls[-1]["argv"] if "-e" not in mac.calls[-1]["argv"] else []]
        )
        for part in wanted:
            spelled = part if isinstance(part, str) and part != AWKWARD else json.dumps(part)
            assert spelled in seen, action
        assert not (errand.only_reads() and mac.effects), action
    scripts = {call["argv"][3] for call in mac.calls if call["argv"][2:3] == ["-e"]}
    assert len(scripts) == 10 and not any(
        "do shell script" in script for script in scripts
    )  # one for each group


async def test_the_tools_are_hidden_unless_the_host_may_be_a_mac(stage, desk, declare):
    async def offered():
        return {tool["name"] for tool in (await stage.api("GET", "/api/entities/ada/registry"))["tools"]}

    await declare(tools={"execution": {"allow_local": True}})
    assert not {"use_mac", "apple_notes"} & await offered()
    await declare(macos={"enable_notes": False})
    assert {"use_mac", "apple_notes"} & await offered() == {"use_mac"}


async def test_an_executor_that_is_no_mac_says_so(stage, desk):
    await stage.declare(grants=["macos"], tools=await desk.executor())
    assert "not a Mac" in await desk.error("use_mac", action="system.battery")


async def test_the_gates_come_before_the_mac(stage, desk, mac, declare):
    await declare(macos={"enable_calendar": False})
    for arguments, named in [
        ({"action": "messages.recent"}, "macos.enable_messages"),
        ({"action": "keychain.get", "service": "s"}, "macos.enable_keychain"),
        ({"action": "calendar.list"}, "macos.enable_calendar"),
        ({"action": "safari.open", "url": "file:///etc/hosts"}, "must start with"),
        ({"action": "safari.open", "url": stage.url}, "not at a public address"),
        ({"action": "mail.send", "to": "a@x"}, "needs subject and body"),
        ({"action": "reminders.create", "title": "t", "due_date": "soon"}, "ISO 8601"),
    ]:
        assert named in await desk.error("use_mac", **arguments)
    question = await desk.ask("use_mac", action="applescript", script="beep")
    assert "raw script" in question["reason"]
    await desk.decide(question, "deny")
    mail = {"action": "mail.send", "to": "a@x", "subject": "s", "body": "b"}
    outside = await desk.decide(await desk.ask("use_mac", **mail, attachment="../../mac/letter"))
    assert outside["is_error"] and "workspace" in outside["text"] and not mac.calls

    shot = await stage.use("use_mac", action="system.screenshot", path="screen.png")
    assert len(shot["images"]) == 1 and (desk.workspace / "screen.png").read_text() == "a picture"
    await desk.decide(await desk.ask("use_mac", **mail, attachment="screen.png"))
    assert mac.effects[-2:] == [["push", {"fileName": str(desk.workspace / "screen.png")}], ["send"]]

    (mac.home / "denied").touch()
    assert "Privacy & Security, Automation" in await desk.error("use_mac", action="mail.unread")
    misspelled = {"name": "Ada", "macos": {"actions_requiring_approval": ["mail.sent"]}}
    assert "matches no action" in (await stage.http.put("/api/entities/ada", json=misspelled)).text


async def test_a_keychain_value_is_stored_nowhere_else(stage, desk, mac, declare):
    await declare(macos={"enable_keychain": True})
    item = {"service": "mail", "account": "me"}
    question = await desk.ask("use_mac", action="keychain.set", **item, password=PASSWORD)
    await stage.fleet.kill("entity/ada")
    assert desk.read(await desk.decide(question)) == {"stored": True}
    assert (mac.home / f"keychain-{b'mail'.hex()}").read_text() == PASSWORD

    await stage.fleet.kill("entity/ada")
    assert await desk.ok("use_mac", action="keychain.get", **item) == {
        "found": True,
        "password": "[redacted]",
    }
    stage.will(f"It is {PASSWORD}")
    assert (await stage.send())["reply"] == "It is [redacted]"

    await declare(macos={"enable_keychain": True, "actions_requiring_approval": []})
    short = {"action": "keychain.set", "service": "door", "account": "me", "password": "pä55"}
    assert not (await stage.api("POST", "/api/entities/ada/calls", {"tool": "use_mac", "arguments": short}))[
        "is_error"
    ]
    assert (mac.home / f"keychain-{b'door'.hex()}").read_text() == "pä55"
    assert "not shown" in await desk.error("use_mac", **short | {"password": "[redacted]"})
    stage.will(Step(calls=[("use_mac", '{"action": "keychain.set", "password": "pä55')]), "done")
    await stage.send()

    def dump(tx):
        tables = tx.column("SELECT name FROM sqlite_master WHERE type = 'table'")
        return [dict(row) for table in tables for row in tx.all(f"SELECT * FROM {table}")]

    seen = str(
        [
            await stage.site.store.read(dump),
            question,
            stage.model.requests,
            [call["argv"] for call in mac.calls],
        ]
    )
    assert "keychain.set" in seen
    for secret in (PASSWORD[:8], "pä55"):
        assert not [
            form
            for form in (secret, json.dumps(secret)[2:-1].lstrip("\\"), secret.encode().hex())
            if form in seen
        ]


async def test_notes_are_markdown_and_none_is_harmed(stage, desk, mac, declare, monkeypatch):
    await declare(macos={"actions_requiring_approval": ["notes.delete"]})
    listed = await desk.ok("apple_notes", action="list")
    assert [note["note_id"] for note in listed["items"]] == ["n4", "n1", "n2", "n3"]
    assert (
        await desk.ok("apple_notes", action="view", note_number=2)
        == "note_id: n1\n\n# Shopping\n\n- **eggs**"
    )
    assert (await desk.ok("apple_notes", action="search", query="EGG"))["total"] == 2

    await desk.ok("apple_notes", action="create", title="a <b>", body="*x* <script>")
    assert mac.effects[0][1]["body"] == "<div><h1>a &lt;b></h1></div><p><em>x</em> &lt;script&gt;</p>\n"
    await desk.ok("apple_notes", action="append", title="shopping", body="a<\n\nb", as_markdown=False)
    assert mac.effects[0][2].endswith("</ul><div>a&lt;</div><div><br></div><div>b</div>")
    await desk.ok("apple_notes", action="edit", note_id="n1", title="Food", body="jam")
    assert mac.effects == [["set", "body", "<div><h1>Food</h1></div><p>jam</p>\n"]]
    await desk.ok("apple_notes", action="move", note_id="n1", target_folder="Archive")
    assert mac.effects[0][0] == "move"
    await desk.decide(await desk.ask("apple_notes", action="delete", note_id="n2"))
    assert [(verb, note["id"]) for verb, note in mac.effects] == [("delete", "n2")]

    for arguments, named in [
        ({"title": "../Twin"}, "Several"),
        ({"note_id": "n3"}, "attachments"),
        ({"note_id": "n4"}, "locked"),
    ]:
        assert named in await desk.error("apple_notes", action="edit", body="x", **arguments)
        assert not mac.effects

    exported = await desk.ok("apple_notes", action="export")
    assert (exported["exported"], exported["locked"]) == (3, 1)
    texts = sorted(file.read_text() for file in (desk.workspace / "notes").glob("*.md"))
    assert texts == ["# ../Twin\n\n- **eggs**\n", "# Shopping\n\n- **eggs**\n", "[image]\n"]

    monkeypatch.setattr("entities.base.extras.find_spec", lambda name: None)
    plain = await desk.ok("apple_notes", action="view", note_id="n1")
    assert "`macos` extra" in plain and plain.endswith("Shopping\neggs")


async def test_notify_uses_a_macs_own_programs(desk, mac, declare):
    await declare(grants=["notify"])
    answer = await desk.ok("notify", message=AWKWARD, method="all", sound="Ping")
    assert answer == {"delivered": ["native", "bell", "sound", "speak", "tui"]}
    shown, bell, sound, speech = mac.calls
    assert shown["effects"] == [["displayNotification", AWKWARD, {"withTitle": "Ada", "soundName": "Ping"}]]
    assert (bell["effects"], sound["argv"]) == ([["beep"]], ["/System/Library/Sounds/Ping.aiff"])
    assert speech["stdin"] == AWKWARD
