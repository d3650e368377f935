"""Reads Slack's messages into the form that all platforms share."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from entities.capabilities.chats.address import Address
from surfaces.chat.link import MAX_EARLIER, Earlier, Incoming, OfferedFile, Quote
from surfaces.slack.workspace import Workspace, translated

Json = dict[str, Any]

MAX_NAMES_LOOKED_UP = 20
MAX_PAGES = 5
PAGE = 200

_SPOKEN = (None, "file_share", "thread_broadcast", "me_message")
_REFERENCE = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")
_LINES = ("rich_text", "rich_text_list")


def number(ts: str) -> int:
    """A message's `ts` is its id in its channel, and its time."""
    return int(ts.replace(".", ""))


def timestamp(number: int) -> str:
    return f"{number // 10**6}.{number % 10**6:06}"


class Reader:
    def __init__(self, workspace: Workspace, hears_all: bool) -> None:
        self._workspace, self._hears_all = workspace, hears_all

    async def read(self, message: Json, channel: str) -> Incoming | None:
        """A message in a channel is answered in its thread, which it starts if it is in none."""
        workspace, user, ts = self._workspace, message.get("user"), message["ts"]
        if not user or user == workspace.me or message.get("bot_id") or message.get("subtype") not in _SPOKEN:
            return None
        direct, thread = channel.startswith("D"), message.get("thread_ts")
        thread = None if thread == ts else thread
        mention, raw = re.compile(rf"<@{workspace.me}(\|[^>]*)?>"), message.get("text", "")
        addressed = direct or bool(mention.search(raw)) or message.get("parent_user_id") == workspace.me
        if not (addressed or self._hears_all):
            return None
        name, attached = await workspace.name_of(user), message.get("attachments", [])
        # A pasted table comes as an attachment with nothing but its block.
        own = [one for one in attached if _is_table(one)]
        text = await self._words({**message, "text": mention.sub("", raw, count=1).strip() or raw}, own)
        quotes = [(one, await self._attachment(one)) for one in attached if one not in own]
        quotes = [(one, quote) for one, quote in quotes if quote.text or quote.files]
        return Incoming(
            id=f"slack:{workspace.me}:{channel}:{ts}",
            number=number(ts),
            address=Address(user, thread, direct=True) if direct else Address(channel, thread or ts),
            user=user,
            user_name=name,
            chat_name=name if direct else f"#{await workspace.name_of(channel) or channel}",
            text=text,
            addressed=addressed,
            files=self._files(message),
            forwards=[quote for one, quote in quotes if _is_message(one)],
            previews=[quote for one, quote in quotes if not _is_message(one)],
            earlier=partial(self._earlier, channel, thread, ts) if thread or not direct else None,
        )

    async def messages(
        self, channel: str, thread: str | None, after: int, before: str | None = None
    ) -> list[Json]:
        """The latest in a thread or outside any, the oldest first. A thread's first is always among them."""
        api, found, cursor = self._workspace.api, list[Json](), None
        span: Json = {"channel": channel, "oldest": timestamp(after) if after else None, "latest": before}
        with translated():
            if thread is None:
                page = await api.conversations_history(**span, limit=MAX_EARLIER if before else PAGE)
                return list(reversed(page["messages"]))
            for _ in range(MAX_PAGES):
                page = await api.conversations_replies(**span, ts=thread, limit=PAGE, cursor=cursor)
                found += page["messages"]
                if not (cursor := page.get("response_metadata", Json()).get("next_cursor")):
                    break
        return list({one["ts"]: one for one in found}.values())

    async def _earlier(self, channel: str, thread: str | None, ts: str, after: int) -> list[Earlier]:
        before = await self.messages(channel, thread, after, ts)
        before = [one for one in before if after < number(one["ts"]) < number(ts)]
        first = [one for one in before if one["ts"] == thread]
        talk = [one for one in before if one["ts"] != thread and one.get("subtype") in _SPOKEN]
        found = [
            Earlier(one.get("user", ""), await self._quote(one), one["ts"] == thread)
            for one in first + talk[-MAX_EARLIER:]
        ]
        return [one for one in found if one.quote.text or one.quote.files]

    async def _quote(self, message: Json) -> Quote:
        user = message.get("user")
        author = message.get("username") or (await self._workspace.name_of(user) if user else "")
        shown = [(await self._attachment(one)).text for one in message.get("attachments", ())]
        text = "\n".join(filter(None, [await self._words(message, []), *shown]))
        return Quote("You" if user == self._workspace.me else author, text, self._files(message))

    async def _attachment(self, attached: Json) -> Quote:
        fields = [
            f"{field.get('title', '')}: {field.get('value', '')}" for field in attached.get("fields", ())
        ]
        parts = [attached.get(key) for key in ("pretext", "title", "title_link", "text")]
        parts += [*fields, *map(_flat, attached.get("blocks", ()))]
        author = attached.get("author_name") or attached.get("service_name") or attached.get("from_url", "")
        text = "\n".join(filter(None, parts)) or attached.get("fallback", "")
        return Quote(author, await self._plain(text), self._files(attached))

    async def _words(self, message: Json, tables: list[Json]) -> str:
        """A person's `text` says all that their rich text does. An app's is only a summary of its blocks."""
        from_app = bool(message.get("bot_id"))
        blocks = [one for one in message.get("blocks", ()) if from_app or one.get("type") != "rich_text"]
        laid_out = [*map(_flat, blocks), *(_flat(block) for table in tables for block in table["blocks"])]
        text = "" if from_app and any(laid_out) else message.get("text", "")
        return await self._plain("\n".join(filter(None, [text, *laid_out])))

    async def _plain(self, text: str) -> str:
        """With names in place of ids, and the address of each link after its words."""
        ids = list(dict.fromkeys(re.findall(r"<[@#](\w+)\|?>", text)))[:MAX_NAMES_LOOKED_UP]
        names = {id: await self._workspace.name_of(id) for id in ids}

        def spelled(found: re.Match[str]) -> str:
            target, label = found[1], found[2]
            if target[0] in "@#":
                return target[0] + (label or names.get(target[1:]) or target[1:])
            if target[0] == "!":
                return label or f"@{target[1:]}"
            # Slack makes a link of `example.com` or `setup.py` as it is typed.
            is_own = label in (target, target.partition(":")[2].removeprefix("//"))
            return label if is_own else f"{label} ({target})" if label else target

        return _REFERENCE.sub(spelled, text).replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")

    def _files(self, message: Json) -> list[OfferedFile]:
        return [
            OfferedFile(
                file.get("name") or file.get("title") or "file",
                file.get("mimetype"),
                file.get("size", 0),
                partial(self._workspace.download, file),
                file.get("duration_ms", 0) / 1000 if file.get("subtype") == "slack_audio" else None,
            )
            for file in message.get("files", ())
        ]


def _is_message(attached: Json) -> bool:
    return bool(attached.get("is_share") or attached.get("is_msg_unfurl"))


def _is_table(attached: Json) -> bool:
    kinds = {block.get("type") for block in attached.get("blocks", ())}
    return kinds == {"table"} and not (
        _is_message(attached) or attached.get("from_url") or attached.get("app_id")
    )


def _flat(node: Any) -> str:
    """The words of a block or any part of one, in the notation of a message's `text`."""
    if not isinstance(node, dict):
        return str(node or "")
    match kind := node.get("type", ""):
        case "user" | "channel":
            return f"<@{node['user_id']}>" if kind == "user" else f"<#{node['channel_id']}>"
        case "emoji":
            return f":{node['name']}:"
        case "table":
            return "\n".join(" | ".join(map(_flat, row)) for row in node["rows"])
        case "link" | "button" if "url" in node:
            return f"<{node['url']}|{_flat(node.get('text'))}>"
        case "text" | "raw_text" | "plain_text":
            return str(node["text"]).replace("&", "&amp;").replace("<", "&lt;")
    gap = "" if kind.startswith("rich_text") and kind not in _LINES else "\n"
    return gap.join(filter(None, map(_flat, _parts(node))))


def _parts(node: Json) -> Iterator[Any]:
    yield from (node.get(key) for key in ("title", "text", "alt_text", "accessory"))
    for key in ("fields", "elements"):
        yield from node.get(key, ())
