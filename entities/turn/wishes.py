"""What a message asks of its turn besides an answer: a reply that fits a schema, and the caller's own tools.

A reply that falls short is asked for again. Neither it nor its correction enters the history.
"""

import asyncio
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from entities.base.events import to_json
from entities.base.messages import AssistantMessage, Message, Output, Reply, ToolSpec, UserMessage
from entities.services.progress import Progress
from entities.tools.family import ALWAYS, Slot

MAX_RETRIES = 2
CHECK_SECONDS = 2.0
NOTE = "How to reply"

_FENCED = re.compile(r"\s*```(?:json)?\s*\n(.*)\n\s*```\s*", re.DOTALL | re.IGNORECASE)


class Unfit(Exception):
    """What is wrong with a reply, in words for both the model and the caller."""


class Wishes:
    def __init__(self, body: Mapping[str, Any]) -> None:
        self.schema: Mapping[str, Any] | None = body.get("schema")
        self.must_call: Sequence[str] = body.get("must_call", ())
        """One of these is to be called before the turn may end."""
        self.one_call = bool(body.get("one_call"))
        self.tool_seconds: float = body.get("tool_seconds", 0)
        self.retried: list[Message] = []
        """The replies that fell short since the last good one, each with its correction."""
        self._retries = 0
        self._refused_by: set[str] = set()

    @property
    def note(self) -> dict[str, str]:
        lines = [f"First call {' or '.join(self.must_call)}."] * bool(self.must_call)
        if self.schema is not None:
            lines.append(
                "A program reads your final reply to this message. It must be only JSON that fits this schema: "
                + to_json(self.schema)
            )
        return {NOTE: " ".join(lines)}

    def owes_a_call(self, progress: Progress) -> bool:
        return bool(self.must_call) and not progress.has_requested

    def offered(self, specs: Sequence[ToolSpec], progress: Progress) -> Sequence[ToolSpec]:
        if self.owes_a_call(progress):
            return [spec for spec in specs if spec.name in self.must_call]
        return specs

    def output(self, slots: Mapping[str, Slot], progress: Progress) -> Output | None:
        if not self.schema or self.owes_a_call(progress):
            return None
        is_due = bool(self.retried) or all(slot.family == ALWAYS for slot in slots.values())
        return Output(self.schema, is_due, self._refused_by)

    async def final_text(self, reply: Reply, text: str, progress: Progress) -> str:
        """Of a reply with no calls. Raises `Unfit`."""
        if self.owes_a_call(progress):
            raise Unfit(f"it did not call {' or '.join(self.must_call)}")
        assert self.schema is not None
        from entities.base.json_schemas import problems

        if reply.stop == "length":
            raise Unfit("it was cut off at the output limit (cognition.max_output_tokens)")
        text = (fenced[1] if (fenced := _FENCED.fullmatch(text)) else text).strip()
        try:
            json.dumps(value := json.loads(text), allow_nan=False)
        except (ValueError, RecursionError) as error:
            raise Unfit(f"it is not JSON ({error})") from None
        if found := await asyncio.to_thread(problems, self.schema, value, CHECK_SECONDS):
            raise Unfit(f"it does not fit the schema: {found}")
        return text

    def retry(self, text: str, unfit: Unfit) -> bool:
        """False once the retries are used up."""
        self._retries += 1
        correction = f"That reply was not delivered, because {unfit}. {self.note[NOTE]}"
        self.retried += [AssistantMessage(text), UserMessage(correction)]
        return self._retries <= MAX_RETRIES
