"""Which of an Entity's events reach a chat. They enter the outbox in the transaction that writes them."""

import json
from dataclasses import replace

from entities.base.events import ApprovalAsked, Delayed, decode
from entities.capabilities.chats import outbox, presences
from entities.capabilities.chats.address import Address
from entities.capabilities.chats.outbox import Post
from entities.capabilities.chats.settings import Presence
from entities.interface import (
    Declaration,
    Event,
    FencedTx,
    Item,
    Noticed,
    Origin,
    Replied,
    Said,
    TurnEnded,
    Tx,
    entity_actor,
    inbox,
)
from entities.store import people

_UNREMARKABLE = ("say", "end_turn", "ask_user")
MAX_TOOLS_SHOWN = 8


def post_event(fenced: FencedTx, item: Item, event: Event, entity: Declaration) -> None:
    if fenced.actor != entity_actor(entity.id):
        return  # another worker passes on what people should read
    origin = item.origin
    if isinstance(event, Noticed) and "asked" in item.body:
        event = decode(item.body["asked"])  # a goal's question, which its coder passed on
    if isinstance(event, ApprovalAsked):
        home = item.body.get("deliver_to")  # a routine runs apart from the chat that set it up
        _post_question(fenced, Origin(**home) if home else origin, event, entity)
    elif origin.surface and origin.address:
        for post in _posts(item, event, entity):
            _put(fenced, origin.surface, origin.address, post)


def _post_question(fenced: FencedTx, origin: Origin, asked: ApprovalAsked, entity: Declaration) -> None:
    """To the chat that the work came from. Unless an operator asked, also to each who may decide."""
    post = Post(_question(asked, entity), approval=asked.approval)
    if origin.surface and origin.address:
        _put(fenced, origin.surface, origin.address, post)
        if origin.role == "operator":
            return
    copy = replace(post, text=f"{_asker(fenced.tx, origin, entity)}\n\n{post.text}")
    deciders = {
        str(Address(user, direct=True)): bot.surface
        for bot in entity.section(Presence).bots
        if origin.surface in (None, bot.surface)
        and (origin.account or origin.person).startswith(f"{bot.type}:")
        for user in bot.users
        if people.may_approve(fenced.tx, presences.person(fenced.tx, [bot], user), entity.id, origin.person)
    }
    for place, surface in deciders.items():
        if place != origin.address:
            _put(fenced, surface, place, copy)


def _put(fenced: FencedTx, surface: str, address: str, post: Post) -> None:
    """Nothing piles up for a bot that the Entity has left."""
    if presences.entries(fenced.tx, surface, fenced.entity):
        outbox.put(fenced.tx, surface, address, fenced.entity, post, fenced.now)
        fenced.to_nudge.add(surface)


def _posts(item: Item, event: Event, entity: Declaration) -> list[Post]:
    match event:
        case Noticed():
            return [Post(event.text, event.files, markdown=event.markdown)]
        case Said():
            return [Post(event.text, event.files)]
        case Replied():
            posts = [Post(event.text)] if event.text.strip() else []
            tools = dict.fromkeys(call.name for call in event.calls if call.name not in _UNREMARKABLE)
            if tools and entity.section(Presence).tool_activity:
                names = ", ".join(_code(name) for name in list(tools)[:MAX_TOOLS_SHOWN])
                posts.append(Post(f"Using {names}…", is_activity=True))
            return posts
        case Delayed():
            return [Post(f"{entity.name} can't answer yet. {event.reason}", markdown=False)]
        case TurnEnded(status="failed"):
            return [Post(f"{entity.name} could not answer. {event.error}", markdown=False)]
        case TurnEnded(status="done") if item.kind in inbox.CLEARING:
            return [Post(event.reply)]
    return []


def _question(asked: ApprovalAsked, entity: Declaration) -> str:
    """All of the arguments are shown, and none can close their block or hide a character."""
    text = json.dumps(asked.arguments, ensure_ascii=False, indent=1).replace("```", r"\u0060" * 3)
    shown = "".join(char if char.isprintable() or char == "\n" else json.dumps(char)[1:-1] for char in text)
    return (
        f"{entity.name} wants to use {_code(asked.tool)}. "
        f"An operator or an approver must approve, because {_flat(asked.reason)}.\n"
        f"```json\n{shown}\n```"
    )


def _asker(tx: Tx, origin: Origin, entity: Declaration) -> str:
    """Anyone can take any name in a chat, so the account is shown too."""
    sql = "SELECT name FROM contacts WHERE entity = ? AND surface = ? AND address = ?"
    chat = tx.value(sql, entity.id, origin.surface, origin.address) or origin.conversation
    who = f"{_code(people.name_for(tx, origin.person))} ({_code(origin.account or origin.person)})"
    return f"For {who}, in {_code(chat) if origin.room else 'a direct chat'}:"


def _code(text: str) -> str:
    return f"`{_flat(text)[:80]}`"


def _flat(text: str) -> str:
    return " ".join(text.replace("`", " ").split())
