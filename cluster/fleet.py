"""Putting a fleet on a Ray that is already running, and taking it off again."""

import asyncio
import socket
from contextlib import suppress
from typing import Any

from actors.launch import Launch
from entities.base.errors import Conflict, UserError
from entities.base.events import to_json
from entities.runtime.placement import HEAD_BRIDGE, Node, Plan
from entities.services.site import SUPERVISOR, Unreachable
from entities.store.database import Tx

START_TIMEOUT_SECONDS = 180.0
STOP_TIMEOUT_SECONDS = 5.0


def free_port(host: str, port: int) -> int:
    """The port itself if it can be listened on, or any free one for 0."""
    try:
        with socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        ) as probe:
            return int(probe.getsockname()[1])
    except (OSError, OverflowError) as error:
        raise Conflict(f"Can't listen on {host} port {port}: {error}. Choose another with --port.") from None


def url_of(host: str, port: int) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def want_bridge(tx: Tx, host: str, port: int) -> None:
    tx.run("DELETE FROM surfaces WHERE name LIKE 'surface/bridge/%'")
    tx.run(
        "INSERT INTO surfaces (name, settings) VALUES (?, ?)",
        HEAD_BRIDGE,
        to_json({"host": host, "port": port}),
    )


def create_supervisor(launch: Launch) -> Any:
    """Make it unless it exists. Ray restarts it, and it does the rest. This blocks.

    It runs on the head, so that no other node's loss has to wait for the supervisor's own restart.
    """
    from actors import shell
    from actors.nodes import HEAD_RESOURCE

    return shell.create(SUPERVISOR, launch, max_restarts=-1, resources={HEAD_RESOURCE: 0.001})


async def start(launch: Launch, *, every_node: bool = False) -> list[Node]:
    """See that there is a supervisor. Return the nodes with bridges, once these listen."""
    from actors.fleet import RayFleet
    from actors.nodes import read_nodes
    from surfaces.bridge.app import Bridge

    await asyncio.to_thread(create_supervisor, launch)
    nodes = await asyncio.to_thread(read_nodes)
    fleet, serving = RayFleet(launch.namespace), Plan(nodes).bridges(every_node)
    for node in serving:
        try:
            async with asyncio.timeout(START_TIMEOUT_SECONDS):
                while True:
                    with suppress(Unreachable):
                        await fleet.peek(node.bridge, Bridge).port()
                        break
                    await asyncio.sleep(0.05)
        except TimeoutError:
            raise UserError(
                f"The bridge on {node} did not start. Its log is in Ray's session folder there, under logs/."
            ) from None
    return serving


async def stop(supervisor: Any) -> None:
    """Let Entities put their work back, so that the next start counts no crash against it.

    It takes a handle, since the signal that stops a fleet may have ended Ray too, and then a lookup by name hangs.
    """
    from ray.exceptions import RayError

    with suppress(RayError, TimeoutError):
        async with asyncio.timeout(2 * STOP_TIMEOUT_SECONDS):
            await supervisor.close.remote(STOP_TIMEOUT_SECONDS)
