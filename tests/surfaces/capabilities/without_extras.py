"""Run by another Python than the tests' own. It prints what it saw as JSON."""

import asyncio
import json
import os
import sys
from pathlib import Path

from cluster.in_process import LocalFleet
from entities.base.home import Home
from entities.base.secrets import Secrets
from entities.services.site import Services
from entities.store import schema
from entities.store.connecting import connect


async def whole_fleet(site, folder, calls):
    """Starts every family and route. Makes each call as Ada."""
    from entities.catalog.files import load
    from tests.support.stage import Stage

    await site.store.write(schema.prepare, site.home)
    async with Stage(site) as stage:
        await stage.api("POST", "/api/apply", load([Path(folder)], Path(folder)).model_dump())
        results = {}
        for name, (tool, arguments) in json.loads(calls).items():
            call = {"tool": tool, "arguments": arguments}
            results[name] = await stage.api("POST", "/api/entities/ada/calls", call)
        features = await stage.api("GET", "/api/features", entity="ada")
    return {"results": results, "features": {each["name"]: each["lacks"] for each in features["families"]}}


async def one_turn(site):
    """Bob alone, as in a process of his own."""
    from entities.api import messages
    from entities.api.feeds import Feeds
    from entities.base.origin import OPERATOR, Origin
    from entities.store import inbox

    origin = Origin(OPERATOR, "operator")
    ticket = await messages.accept(site, "bob", "first", inbox.MESSAGE, {"text": "hello"}, origin)
    site.fleet.start("entity/bob")
    outcome = await messages.outcome(site, Feeds(site), ticket, 120)
    await site.fleet.close()
    return {"reply": outcome.reply, "modules": sorted(sys.modules)}


async def main(part, *arguments):
    home, fleet = Home.of(os.environ), LocalFleet()
    home.create()
    fleet.site = Services(home, connect(home.root, None), Secrets(os.environ), fleet, os.environ)
    try:
        print(json.dumps(await {"fleet": whole_fleet, "turn": one_turn}[part](fleet.site, *arguments)))
    finally:
        await fleet.site.store.close()


asyncio.run(main(*sys.argv[1:]))
