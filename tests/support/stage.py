"""`populace.testing`, with what only populace's own tests need."""

import json
from unittest.mock import patch

from entities.tools import results
from populace.testing import Driver, ScriptedFleet, eventually


class Audience(Driver):
    http = None

    async def use_json(self, tool, /, to="ada", **arguments):
        """The mapping that the tool answered with. One that holds several lines of text is not sent as JSON."""
        with patch.object(results, "as_text", wraps=results.as_text) as written:
            result = await self.use(tool, to, **arguments)
        assert not result["is_error"], result["text"]
        return json.loads(
            result["text"] if result["text"][0] in "{[" else json.dumps(written.call_args[0][0])
        )

    async def question(self):
        """The oldest open approval, once there is one."""

        async def listed():
            return (await self.api("GET", "/api/approvals"))["approvals"]

        return (await eventually(listed))[0]


class Stage(Audience, ScriptedFleet):
    def __init__(self, site):
        super().__init__(site.fleet)
        self.site = site
