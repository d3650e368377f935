"""Which of an Entity's events reach a chat. They enter the outbox in the transaction that writes them."""

import json
from dataclasses import replace

from entities.chats import presences
from entities.chats.address import Address
from entities.config.declaration import Declaration
from entities.events import ApprovalAsked, Event, Noticed, Replied, Said, TurnEnded
from entities.journal import Page
from entities.origin import Origin
from entities.store import inbox, outbox
from entities.store.inbox import Item
from entities.store.outbox import Post

_UNREMARKABLE = ("say", "end_turn", "ask_user")
MAX_TOOLS_SHOWN = 8


def post_event(page: Page, item: Item, event: Event, entity: Declaration | None) -> None:
    origin = item.origin
    if not (origin.surface and origin.address and entity):
        return
    posts = _posts(item, event, entity)
    if not posts or not (entries := presences.entries(page.tx, origin.surface, page.entity)):
        return
    for post in posts:
        outbox.put(page.tx, origin.surface, origin.address, page.entity, post, page.now)
    if (
        isinstance(event, ApprovalAsked) and origin.role != "operator"
    ):  # there may be no operator in that chat
        copy = replace(posts[0], text=f"{_asker(origin)}\n\n{posts[0].text}")
        for user in sorted({user for entry in entries for user in entry.operator_user_ids}):
            if (address := str(Address(user, direct=True))) != origin.address:
                outbox.put(page.tx, origin.surface, address, page.entity, copy, page.now)
    page.to_nudge.add(origin.surface)


def _posts(item: Item, event: Event, entity: Declaration) -> list[Post]:
    """Work that nobody waits for reaches the chat only with what it says on purpose, and with its questions."""
    awaited = not item.background and not item.origin.hops
    match event:
        case Noticed():
            return [Post(event.text, event.files)]
        case Said() if not item.origin.hops:
            return [Post(event.text, event.files)]
        case ApprovalAsked():
            return [Post(_question(event, entity), approval=event.approval)]
        case Replied() if awaited:
            posts = [Post(event.text)] if event.text.strip() else []
            tools = dict.fromkeys(call.name for call in event.calls if call.name not in _UNREMARKABLE)
            if tools and entity.presence.tool_activity:
                names = ", ".join(_code(name) for name in list(tools)[:MAX_TOOLS_SHOWN])
                posts.append(Post(f"Using {names}…", is_activity=True))
            return posts
        case TurnEnded(status="failed") if awaited:
            return [Post(f"{entity.name} could not answer. {event.error}")]
        case TurnEnded(status="done") if item.kind in inbox.TIDYING:
            return [Post(event.reply)]
    return []


def _question(asked: ApprovalAsked, entity: Declaration) -> str:
    """All of the arguments are shown, and none can close their block or hide a character."""
    text = json.dumps(asked.arguments, ensure_ascii=False, indent=1).replace("```", r"\u0060" * 3)
    shown = "".join(char if char.isprintable() or char == "\n" else json.dumps(char)[1:-1] for char in text)
    return (
        f"{entity.name} wants to use {_code(asked.tool)}. An operator must approve, because {asked.reason}.\n"
        f"```json\n{shown}\n```"
    )


def _asker(origin: Origin) -> str:
    return f"For {_code(origin.name or 'someone')} ({_code(origin.person)}), in {_code(origin.conversation)}:"


def _code(text: str) -> str:
    return f"`{' '.join(text.replace('`', ' ').split())[:80]}`"
