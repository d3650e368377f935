"""Which of its tools a conversation lists to the model. The others can still be found, and called.

A choice is made once and stored, since any change to the list costs the provider's cache of all that follows.
"""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import log
from typing import Any

from entities.base.events import to_json
from entities.config.declaration import Declaration
from entities.config.prompt import CoreLoop
from entities.services.writer import FencedWriter
from entities.store.database import Tx
from entities.tools.family import ALWAYS, Family, Slot
from entities.tools.tool import Context, Tool

MAX_LISTED = 128
"""OpenAI refuses a request with more."""
MAX_DESCRIBED = 32
MAX_MCP_ON_A_DIET = 24
CONTEXT_SHARE = 0.5
"""Of the context, past which the tools of MCP servers are not all listed."""
MAX_WORDS = 200
MAX_RANKED_CHARS = 2000
HINT = (
    "You have more tools than are listed. Before you say that you can't do something, look with "
    "search_tools, then call describe_tool to add what you found to your list."
)

_WORD = re.compile(r"[^\W_]+")
_WHERE = "WHERE entity = ? AND owner = ? AND conversation = ?"


@dataclass(frozen=True, slots=True)
class ToolSelection:
    heavy: Mapping[str, Sequence[str]]
    """The tools that are listed only on a keyword, with their keywords."""
    crowd: Mapping[str, Tool[Any]]
    """The tools that are too many to list together."""
    room: int
    room_tokens: float
    fill: bool
    """Whether room that is left goes to those of the crowd that the message does not hint at."""

    def choose(self, kind: str, message: str) -> list[str]:
        if kind == "heavy":
            text = message.casefold().strip()
            return [
                name
                for name, keywords in self.heavy.items()
                if not text or any(keyword.casefold() in text for keyword in keywords)
            ]
        tools = list(self.crowd.values())
        best = rank(tools, message)
        names = dict.fromkeys(tool.name for tool in (*best, *(tools if self.fill else ())))
        chosen: list[str] = []
        left = self.room_tokens
        for name in names:
            if len(chosen) < self.room and (tokens := self.crowd[name].spec.tokens) <= left:
                chosen.append(name)
                left -= tokens
        return chosen


def plan(
    entity: Declaration, slots: Mapping[str, Slot], families: Mapping[str, Family]
) -> ToolSelection | None:
    """None if every tool is listed."""
    on = entity.section(CoreLoop).capability_diet
    heavy = {
        name: family.keywords
        for name, slot in (slots.items() if on else ())
        if (family := families.get(slot.family)) and family.keywords
    }
    crowd = {name: slot.tool for name, slot in slots.items() if slot.family == "mcp"}
    room_tokens = CONTEXT_SHARE * entity.cognition.max_context_tokens
    if len(slots) - len(crowd) > MAX_LISTED:
        crowd = {
            name: slot.tool for name, slot in slots.items() if slot.family != ALWAYS and name not in heavy
        }
    elif (
        len(slots) <= MAX_LISTED
        and not (on and len(crowd) > MAX_MCP_ON_A_DIET)
        and sum(tool.spec.tokens for tool in crowd.values()) <= room_tokens
    ):
        crowd = {}
    if not heavy and not crowd:
        return None
    room = MAX_LISTED - MAX_DESCRIBED - (len(slots) - len(crowd))
    return ToolSelection(
        heavy, crowd, min(room, MAX_MCP_ON_A_DIET) if on else room, room_tokens / 2, fill=not on
    )


async def listed(
    writer: FencedWriter, ctx: Context, selection: ToolSelection | None, message: str
) -> list[Tool[Any]]:
    """The tools for the next model call. `message` decides, unless an earlier one of the conversation did."""
    if selection is None:
        return list(ctx.tools)
    chosen = await writer.read(lambda tx: _read(tx, ctx))
    kinds = [kind for kind, tools in (("heavy", selection.heavy), ("crowd", selection.crowd)) if tools]
    if fresh := {kind: selection.choose(kind, message) for kind in kinds if kind not in chosen}:
        await writer.write(lambda fenced: _write(fenced.tx, ctx, fresh))
        chosen |= fresh
    wanted = {name for kind in kinds for name in chosen[kind]}
    tools = {tool.name: tool for tool in ctx.tools}
    held_back = (selection.heavy.keys() | selection.crowd.keys()) - wanted
    described = [name for name in chosen.get("described", ()) if name in tools and name in held_back]
    # Those described come last, and the oldest make way, so the list keeps its beginning and its bound.
    usual = [name for name in tools if name not in held_back][: MAX_LISTED - bool(described)]
    described = described[max(len(usual) + len(described) - MAX_LISTED, 0) :]
    return [tools[name] for name in (*usual, *described)]


def bring_in(tx: Tx, ctx: Context, name: str) -> None:
    chosen = _read(tx, ctx)
    if chosen:
        others = [other for other in chosen.get("described", ()) if other != name]
        _write(tx, ctx, {"described": [*others, name][-MAX_DESCRIBED:]})


def rank(tools: Sequence[Tool[Any]], query: str) -> list[Tool[Any]]:
    """Those that share a word with the query, the best first. A rare word, or one in a name, counts for more."""
    texts = [(_spaced(tool.name), _spaced(tool.spec.description)) for tool in tools]
    scores: defaultdict[int, float] = defaultdict(float)
    for word in list(dict.fromkeys(_spaced(query).split()))[:MAX_WORDS]:
        # A short word is inside many others, so it must begin one. Some scripts have no spaces to go by.
        whole = f" {word} "
        part = word if len(word) > 3 or not word.isascii() else f" {word}" if len(word) == 3 else whole
        hits = {
            at: points
            for at, (name, description) in enumerate(texts)
            if (points := 2 * (whole in name) + 2 * (part in name) + (part in description))
        }
        for at, points in hits.items():
            scores[at] += points * log(1 + len(tools) / len(hits))
    return [tools[at] for at in sorted(sorted(scores), key=scores.__getitem__, reverse=True)]


def _spaced(text: str) -> str:
    return f" {' '.join(_WORD.findall(text[:MAX_RANKED_CHARS].casefold()))} "


def _key(ctx: Context) -> tuple[str, str, str]:
    return ctx.entity.id, ctx.origin.owner, ctx.origin.conversation


def _read(tx: Tx, ctx: Context) -> dict[str, list[str]]:
    rows = tx.all(f"SELECT kind, tools FROM diets {_WHERE}", *_key(ctx))
    return {row["kind"]: json.loads(row["tools"]) for row in rows}


def _write(tx: Tx, ctx: Context, chosen: Mapping[str, Sequence[str]]) -> None:
    tx.many(
        "INSERT INTO diets (entity, owner, conversation, kind, tools) VALUES (?, ?, ?, ?, ?) "
        "ON CONFLICT (entity, owner, conversation, kind) DO UPDATE SET tools = excluded.tools",
        [(*_key(ctx), kind, to_json(names)) for kind, names in chosen.items()],
    )
