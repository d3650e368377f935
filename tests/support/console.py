"""The console in a real Chromium, in front of a `Stage`."""

from playwright.async_api import expect

from populace.testing import calls, eventually
from tests.support.folders import SKILL
from tests.support.goals import PROVE, Coding, write

PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS)

DEFAULTS = """
inference: {{provider: openai, base_url: "{url}", model: scripted}}
network: {{allow: [127.0.0.1], allow_mcp: [127.0.0.1]}}
"""


def village(stage):
    """The files of a fleet with two Entities and a skill."""
    return {
        "default.yaml": DEFAULTS.format(url=stage.model.url),
        "ada.yaml": "name: Ada",
        "bob.yaml": "name: Bob",
        "skills/notes/SKILL.md": SKILL,
    }


async def furnish(stage, folder):
    """Gives every page something to show. Returns each one's path, a text on it, and the buttons of its dialogs."""
    coding = Coding(stage, folder / "workspace")
    coding.phases[1] = [write("hello.txt", "Hello\n"), *PROVE]
    await coding.declare(
        grants=["sandbox", "code_task", "memory", "current_time"],
        approval={"enabled": True, "requires_approval": ["current_time"]},
        session_recorder={"enabled": True},
        mcp_servers={"own": {"command": "false"}},
    )
    goal = (await coding.finish(objective="Write a greeting.", check_command="cat hello.txt"))["task_id"]
    await stage.use("remember", text="The cat is called Felix.")
    stage.will(
        "A **plan**:\n\n1. Look\n2. Run `ls`\n\n```\nls -l\n```\n\n|a|b|\n|-|-|\n|1|2|", calls("current_time")
    )
    await stage.send("Make a plan")
    await stage.send("What time is it?", wait=0)
    await eventually(lambda: stage.events("approval_asked"))

    stage.site.environ["HOOK_SECRET"] = "whsec_" + "A" * 32
    hook = {"url": f"{stage.model.url}/hook", "secret_env": "HOOK_SECRET"}
    await stage.declare("bob", runtime={"isolation": "shared"}, webhooks={"outgoing": {"crm": hook}})
    await stage.send(to="bob", person="ann", name="Ann")
    for path, body in {
        "entities/ada/routines": {"name": "News", "description": "Sum up the news.", "schedule": "0 8 2 2 *"},
        "entities/ada/reminders": {"message": "Stretch", "when": "in 30 days"},
        "mcp-servers": {"name": "web", "url": f"{stage.model.url}/mcp"},
        "people": {"name": "Mia", "role": "member", "approves": ["ada"]},
        "tokens": {"name": "Laptop", "person": "Mia", "entities": ["ada"]},
    }.items():
        await stage.api("POST", f"/api/{path}", body)
    snapshot = (await stage.api("GET", "/api/entities/ada/recordings/1/snapshots"))["snapshots"][-1]
    return [
        ("fleet", "Why silent", "New Entity", "Pause all"),
        ("approvals", "asked by"),
        ("goals", "Write a greeting."),
        ("spend", "Tokens in"),
        ("features", "Model and bots"),
        ("settings/servers", "Register a server", "Add a preset", "Paste JSON"),
        ("settings/people", "approves for", "New person"),
        ("settings/tokens", "Laptop", "New token"),
        ("settings/audit", "token.created"),
        ("settings/webhooks", "crm"),
        ("settings/hosts", "Residents"),
        ("entities/ada/chat", "Copy", "Start over"),
        ("entities/ada/world", "There is nothing to show"),
        ("entities/ada/profile", "Backstory", "Delete"),
        ("entities/ada/profile/yaml", "those in force"),
        ("entities/ada/profile/revisions", "Revision 1"),
        ("entities/ada/tools", "given by sandbox"),
        ("entities/ada/servers", "own declaration"),
        ("entities/ada/goals", "Write a greeting.", "New goal"),
        (f"entities/ada/goals/{goal}", "proves it"),
        ("entities/ada/memory", "Felix", "Edit"),
        ("entities/ada/routines", "Stretch", "New routine"),
        ("entities/ada/recordings", "Recording 1"),
        ("entities/ada/recordings/1", "Preview"),
        ("entities/ada/recordings/1/timeline", "with you, in main"),
        (f"entities/ada/recordings/1/{snapshot['snapshot_id']}", "Nothing is run"),
        ("entities/nobody", "Not found"),
    ]


class Visitor:
    """One person's browser tab. It notes uncaught errors, breaches of the page's policy and requests elsewhere."""

    def __init__(self, page, url):
        self.page, self.url, self.faults, self.requests = page, url, [], []
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: self.faults.append(error.stack or str(error)))
        page.on("console", lambda line: "Content Security" in line.text and self.faults.append(line.text))
        page.on("request", self._note)

    def _note(self, request):
        self.requests.append(request.url)
        if not request.url.startswith((self.url, "blob:", "data:")):
            self.faults.append(f"asked for {request.url}")

    async def open(self, path):
        await self.page.goto(f"{self.url}/#/{path}")

    async def arrive(self, path, text):
        await self.open(path)
        await expect(self.page.locator("main:not([aria-busy])")).to_contain_text(text)

    def button(self, name, within=None):
        return (within or self.page).get_by_role("button", name=name, exact=True)

    async def press(self, name, within=None):
        await self.button(name, within).click()

    async def follow(self, *names):
        for name in names:
            await self.page.get_by_role("link", name=name).last.click()

    def field(self, label, within=None):
        return (within or self.page).get_by_label(label, exact=True)

    async def fill(self, values, within=None):
        for label, value in values.items():
            await self.field(label, within).fill(value)

    async def answer(self, submit, values=None):
        """Fill in the open dialog, and wait for it to close."""
        dialog = self.page.get_by_role("dialog")
        await self.fill(values or {}, dialog)
        await self.press(submit, dialog)
        await expect(dialog).to_have_count(0)

    def row(self, text):
        return self.page.locator(".rows > li", has_text=text)

    async def sees(self, text):
        await expect(self.page.get_by_text(text).first).to_be_visible()

    async def say(self, text):
        await self.field("Message").fill(text)
        await self.page.keyboard.press("Enter")
        await expect(self.field("Message")).to_have_value("")
