"""Runs mini-swe-agent's own loop, prompts and parsing, on the Entity's model and in its workspace."""

import asyncio
import os
import platform
import tempfile
from collections.abc import Awaitable, Callable
from functools import cache
from importlib import import_module
from types import SimpleNamespace
from typing import Any, TypeVar

import yaml

from entities.base.errors import UserError
from entities.base.events import Replied, ToolFinished
from entities.base.messages import (
    AssistantMessage,
    Message,
    Model,
    ModelError,
    Request,
    ToolMessage,
    ToolSpec,
    Usage,
    UserMessage,
)
from entities.capabilities.execution.client import execution
from entities.capabilities.execution.interface import Command, shell
from entities.capabilities.execution.tools.shell import ShellSettings
from entities.models.providers import Models
from entities.tools.tool import Context
from populace.evaluation.cases import Task
from populace.evaluation.coding import Attempt, Limits

T = TypeVar("T")
Json = dict[str, Any]
INSTALL = "pip install --no-deps 'mini-swe-agent>=2.4,<3' && pip install jinja2 platformdirs python-dotenv"


@cache
def library() -> SimpleNamespace:
    """On import it would greet, and load the keys of its own user's settings."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(MSWEA_SILENT_STARTUP="1", MSWEA_GLOBAL_CONFIG_DIR=folder)
        try:
            package = import_module("minisweagent")
            return SimpleNamespace(
                agent=import_module("minisweagent.agents.default").DefaultAgent,
                environment=import_module("minisweagent.environments.local").LocalEnvironment,
                actions=import_module("minisweagent.models.utils.actions_toolcall"),
                config=yaml.safe_load((package.package_dir / "config/mini.yaml").read_text("utf-8")),
            )
        except ImportError as error:
            raise UserError(f"mini-swe-agent can't be loaded ({error}). Run: {INSTALL}") from None


async def with_mini(ctx: Context, task: Task, limits: Limits, on_status: Callable[[str], None]) -> Attempt:
    mini, models = library(), Models(ctx.site)
    model = models.with_fallbacks(
        ctx.entity.inference, lambda server: models.open(server, ctx.entity.base_dir)
    )
    adapter = _Adapter(ctx, model, limits, on_status)
    agent = mini.agent(
        adapter, adapter, **mini.config["agent"] | {"step_limit": limits.calls, "cost_limit": 0}
    )
    check = f"\n\nThis check must exit 0: {task.check}" if task.check else ""
    done = adapter.attempt
    try:
        done.ending = (await asyncio.to_thread(agent.run, task.objective + check))["exit_status"]
    except (ModelError, TimeoutError) as error:
        done.ending = str(error) or "Its time ran out."
    finally:
        await models.close()
    done.completed = done.ending == "Submitted"
    done.tokens = adapter.usage.input_tokens, adapter.usage.output_tokens
    return done


class _Progress:
    """A `TextSink` that shows no text."""

    def __init__(self, on_status: Callable[[str], None]) -> None:
        self._on_status = on_status

    def delta(self, text: str) -> None: ...

    def reset(self) -> None: ...

    def status(self, text: str) -> None:
        self._on_status(text)


class _Adapter:
    """Its `Model` and its `Environment`. The agent calls these from a thread."""

    def __init__(self, ctx: Context, model: Model, limits: Limits, on_status: Callable[[str], None]) -> None:
        self._ctx, self._model, self._on_status, self._mini = ctx, model, on_status, library()
        self._loop = asyncio.get_running_loop()
        self._deadline = self._loop.time() + limits.seconds
        self.attempt, self.usage = Attempt(), Usage()

    def query(self, messages: list[Json]) -> Json:
        self._on_status(f"{self.attempt.calls} model calls")
        cognition, actions = self._ctx.entity.cognition, self._mini.actions
        request = Request(
            [messages[0]["content"]],
            [_message(message) for message in messages[1:]],
            [ToolSpec(**actions.BASH_TOOL["function"])],
            *(cognition.temperature, cognition.max_output_tokens, cognition.reasoning_effort),
        )
        reply = self._wait(self._model.complete(request, _Progress(self._on_status)))
        said = reply.message
        self.attempt.calls, self.usage = self.attempt.calls + 1, self.usage + reply.usage
        self.attempt.events.append(Replied(text=said.text, calls=said.calls))
        parsed = actions.parse_toolcall_actions(
            [SimpleNamespace(id=call.id, function=call) for call in said.calls],
            format_error_template=self._mini.config["model"]["format_error_template"],
            template_kwargs={"finish_reason": "length" if reply.stop == "length" else "stop"},
        )
        return {"role": "assistant", "content": said.text, "extra": {"actions": parsed, "reply": said}}

    def format_message(self, **message: Any) -> Json:
        return message

    def format_observation_messages(self, message: Json, outputs: list[Json], variables: Json) -> Any:
        return self._mini.actions.format_toolcall_observation_messages(
            actions=message["extra"]["actions"],
            outputs=outputs,
            observation_template=self._mini.config["model"]["observation_template"],
            template_vars=variables,
        )

    def execute(self, action: Json) -> Json:
        seconds = self._ctx.entity.section(ShellSettings).timeout
        command = Command(shell(f"exec 2>&1\n{action['command']}"), seconds)
        outcome = self._wait(execution(self._ctx).run(command))
        text, failed = outcome.stdout + outcome.stderr, bool(outcome.exit_code)
        self.attempt.events.append(
            ToolFinished(call_id=action["tool_call_id"], tool="bash", text=text, is_error=failed)
        )
        output = {"output": text, "returncode": outcome.exit_code, "exception_info": outcome.stopped or ""}
        self._mini.environment()._check_finished(output)
        return output

    def get_template_vars(self) -> Json:
        return platform.uname()._asdict()

    def serialize(self) -> Json:
        return {}

    def _wait(self, work: Awaitable[T]) -> T:
        async def in_time() -> T:
            async with asyncio.timeout_at(self._deadline):
                return await work

        return asyncio.run_coroutine_threadsafe(in_time(), self._loop).result()


def _message(message: Json) -> Message:
    if message["role"] == "assistant":
        reply: AssistantMessage = message["extra"]["reply"]
        return reply
    if message["role"] == "tool":
        return ToolMessage(message["tool_call_id"], "bash", message["content"])
    return UserMessage(message["content"])
