"""`tools.browser`, and what the family needs installed."""

import shutil
from pathlib import Path

from pydantic import Field

from entities.base.extras import missing_extra
from entities.base.secrets import Secrets
from entities.config.declaration import Declaration
from entities.config.section import Switch

HOW_TO_GET_CHROMIUM = (
    "Install Chromium or Chrome, run `playwright install chromium`, or set tools.browser.executable."
)

_PROGRAMS = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)
_PLAYWRIGHT_FOLDERS = (".cache/ms-playwright", "Library/Caches/ms-playwright")


class BrowserSettings(Switch):
    path = "tools.browser"

    enabled: bool = False
    executable: str | None = Field(
        None, description="Default: Chromium or Chrome on PATH, else Playwright's own."
    )
    sandbox: bool | None = Field(
        None, description="Chromium's own. Default: on, except for root, which can't have it."
    )
    timeout: float = Field(30, gt=0, le=300, description="Seconds for a page to load, or an action to end.")


def find_program(entity: Declaration, secrets: Secrets) -> str | None:
    named = entity.section(BrowserSettings).executable
    names = [secrets.expand(named)] if named else _PROGRAMS
    names = [str(entity.base_dir / name) if "/" in name else name for name in names]
    return next(filter(None, (shutil.which(name, path=secrets.find("PATH")) for name in names)), None)


def lacks(entity: Declaration, secrets: Secrets) -> str | None:
    if missing := missing_extra("browser"):
        return missing
    if find_program(entity, secrets):
        return None
    if named := entity.section(BrowserSettings).executable:
        return f"tools.browser.executable is {named!r}, which is no program on this node."
    home, own = Path(secrets.find("HOME") or "/"), secrets.find("PLAYWRIGHT_BROWSERS_PATH")
    folders = [Path(own)] if own else [home / folder for folder in _PLAYWRIGHT_FOLDERS]
    if any(any(folder.glob("chromium*")) for folder in folders):
        return None
    return f"There is no browser on this node. {HOW_TO_GET_CHROMIUM}"
