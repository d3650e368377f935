"""A TypeScript client that is generated from /openapi.json compiles strictly, and works."""

import asyncio
import json
import subprocess
from pathlib import Path

from populace.testing import calls
from tests.support.programs import missing, need

MODULES = Path(__file__).parents[3] / ".cache/js/node_modules"
PROGRAM = """
import createClient from "openapi-fetch";
import type { paths } from "./populace.js";

declare const process: { argv: string[] };
const [, , baseUrl, token] = process.argv;
const api = createClient<paths>({ baseUrl, headers: { Authorization: `Bearer ${token}` } });
const params = { path: { id: "ada" } };

const told = await api.POST("/api/broadcast", { body: { text: "The bridge has burned." } });
const tools = [{ type: "function" as const, function: { name: "give" } }];
const asked = await api.POST("/api/entities/{id}/messages", { params, body: { text: "Hi", tools, wait: 60 } });
const ended = await api.POST("/api/entities/{id}/messages/{mid}/results", {
  params: { path: { id: "ada", mid: asked.data!.id } },
  body: { results: asked.data!.tool_calls!.map(({ id }) => ({ id, content: "given" })), wait: 60 },
});
const { data } = await api.GET("/api/entities/{id}/events", { params: { ...params, query: { limit: 50 } } });
const statuses = data!.events.flatMap((event) => (event.type === "turn_ended" ? [event.status] : []));
// @ts-expect-error: a message needs its text
const { error } = await api.POST("/api/entities/{id}/messages", { params, body: {} });
console.log(JSON.stringify([told.data!.told, ended.data!.reply, statuses, error!.error.code]));
"""


async def test_a_generated_client(stage, tmp_path):
    if not (MODULES / "openapi-fetch").exists():
        missing("openapi-typescript (make lint-js)")

    async def run(*command):
        ran = await asyncio.to_thread(subprocess.run, command, cwd=tmp_path, capture_output=True, text=True)
        assert ran.returncode == 0, ran.stdout + ran.stderr
        return ran.stdout

    await stage.declare()
    stage.will(calls("give"), "There.")
    (tmp_path / "node_modules").symlink_to(MODULES)
    (tmp_path / "package.json").write_text('{"type": "module"}')
    (tmp_path / "openapi.json").write_text(json.dumps(await stage.api("GET", "/openapi.json")))
    (tmp_path / "game.ts").write_text(PROGRAM)
    await run(MODULES / ".bin/openapi-typescript", "openapi.json", "-o", "populace.ts")
    options = ("--strict", "--module", "nodenext", "--target", "es2022", "--skipLibCheck")
    await run(MODULES / ".bin/tsc", *options, "game.ts")
    printed = await run(need("node"), "game.js", stage.url, stage.token)
    assert json.loads(printed) == [1, "There.", ["done"], "BAD_REQUEST"]
