"""Every page passes axe, can be reached by keyboard, and fits a phone."""

from pathlib import Path

from tests.support.console import furnish
from tests.support.programs import missing

AXE = Path(__file__).parents[3] / ".cache/js/node_modules/axe-core/axe.min.js"
VIOLATIONS = """async (options) => (await axe.run(options)).violations.flatMap(
  ({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html.slice(0, 120)}`))"""
WATCH_FOCUS = """() => {
  const controls = document.querySelectorAll("main :is(a, button, input, select, textarea, summary, [tabindex='0'])");
  const unreached = new Set([...controls].filter((node) => node.checkVisibility() && !node.matches(":disabled")));
  document.onkeyup = () => unreached.delete(document.activeElement);
  document.querySelector("main").focus();
  window.unreached = () => [...unreached].filter((node) => node.isConnected).map((node) => node.outerHTML);
  return unreached.size + 4 * document.querySelectorAll("[type=date]").length;
}"""


async def test_every_page(stage, visit, tmp_path):
    if not AXE.exists():
        missing("axe-core (make lint-js)")
    pages = await furnish(stage, tmp_path)
    user = await visit(None)
    page, faults = user.page, []
    await user.open("fleet")
    await user.sees("Sign in")
    await page.evaluate(AXE.read_text())
    faults += await page.evaluate(VIOLATIONS, {})
    await page.goto(f"{stage.url}/#token={stage.token}")
    await user.sees("Every Entity")

    for path, text, *dialogs in pages:
        await page.emulate_media(color_scheme="light")
        await page.set_viewport_size({"width": 1100, "height": 700})
        await user.arrive(path, text)
        found = await page.evaluate(VIOLATIONS, {})
        for _ in range(await page.evaluate(WATCH_FOCUS)):
            await page.keyboard.press("Tab")
        found += await page.evaluate("unreached()")
        for name in dialogs:
            await user.button(name).first.press("Enter")
            await page.get_by_role("dialog").wait_for()
            found += await page.evaluate(VIOLATIONS, {})
            await page.keyboard.press("Escape")
        await page.emulate_media(color_scheme="dark")
        await page.set_viewport_size({"width": 360, "height": 700})
        found += await page.evaluate(
            VIOLATIONS, {"runOnly": ["color-contrast", "scrollable-region-focusable"]}
        )
        if await page.locator("main").evaluate("main => main.scrollWidth") > 360:
            found.append("wider than a phone")
        faults += [f"{path}: {fault}" for fault in found]
    assert not faults, "\n".join(faults)

    await user.arrive("settings/webhooks", "answered 404")
    await user.button("Retry all").press("Enter")
    await user.sees("1 delivery will be tried again")
