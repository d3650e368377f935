import asyncio
import sys
from contextlib import asynccontextmanager

from mcp import Client, StdioServerParameters

from entities.base.attachments import keep
from entities.base.messages import Image
from entities.tools.tool import Arguments, Result, tool
from populace.testing import eventually


@asynccontextmanager
async def connected(stage):
    env = {"POPULACE_URL": stage.url, "POPULACE_TOKEN": stage.token}
    async with Client(
        StdioServerParameters(command=sys.executable, args=["-m", "populace", "mcp", "ada"], env=env)
    ) as client:
        yield client


async def test_an_mcp_client_uses_the_entitys_tools_through_its_gates(stage):
    approval = {"enabled": True, "requires_approval": ["run_command:touch *"]}
    tools = {"execution": {"allow_local": True}, "code": {"enabled": False}}
    await stage.declare(grants=["sandbox"], tools=tools, approval=approval)
    async with connected(stage) as client:
        names = {listed.name for listed in (await client.list_tools()).tools}
        assert {"run_command", "talk_to_entity"} <= names
        assert not {"current_time", "execute_python"} & names

        noisy = await client.call_tool(
            "run_command", {"command": """echo '{"jsonrpc": "2.0"'; echo noise >&2"""}
        )
        assert not noisy.is_error and "noise" in noisy.content[0].text
        denied = await client.call_tool("run_command", {"command": "touch made"})
        assert denied.is_error and denied.content[0].text.startswith("DENIED")
        assert (await client.call_tool("run_command", {"command": "sudo ls"})).is_error
        assert (await client.call_tool("current_time", {})).is_error

        assert (await client.call_tool("talk_to_entity", {"text": "hello"})).content[0].text == "heard: hello"
        assert (await client.call_tool("talk_to_entity", {})).is_error
    assert [event["gate"] for event in await stage.events("refusal")] == ["approval", "security", "grant"]
    assert (await stage.api("GET", "/api/approvals"))["approvals"] == []


async def test_images_and_files_come_through_and_cancelling_stops_the_tool(stage, give_tools):
    running = asyncio.Event()

    @tool(Arguments)
    async def camera(ctx, arguments):
        files = (
            keep(ctx.folder, "ann", "a.ogg", b"ogg", "audio/ogg"),
            keep(ctx.folder, "ann", "a b.pdf", b"pdf"),
        )
        return Result("a picture", images=(Image("image/png", "aGk="),), said="Look.", files=files)

    @tool(Arguments)
    async def hang(ctx, arguments):
        running.set()
        await asyncio.Event().wait()

    await stage.declare(grants=give_tools(camera, hang))
    async with connected(stage) as client:
        _, said, sound, file, image = (await client.call_tool("camera", {})).content
        assert (said.text, sound.type, sound.data, image.data) == ("Look.", "audio", "b2dn", "aGk=")
        assert (file.resource.uri, file.resource.blob) == ("populace:///a%20b.pdf", "cGRm")
        call = asyncio.ensure_future(client.call_tool("hang", {}))
        await running.wait()
        call.cancel()

        async def cancelled():
            return (await stage.events("turn_ended"))[-1]["status"] == "cancelled"

        await eventually(cancelled)
