"""The console in a real Chromium, in front of a `Stage`."""

from playwright.async_api import expect

from tests.support.folders import SKILL

PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS)

DEFAULTS = """
inference: {{provider: openai, base_url: "{url}", model: scripted}}
network: {{allow_mcp: [127.0.0.1]}}
"""


def village(stage):
    """The files of a fleet with two Entities and a skill."""
    return {
        "default.yaml": DEFAULTS.format(url=stage.model.url),
        "ada.yaml": "name: Ada",
        "bob.yaml": "name: Bob",
        "skills/notes/SKILL.md": SKILL,
    }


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
