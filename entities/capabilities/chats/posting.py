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
    entity_actor,
    inbox,
)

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
    """To the chat that the work came from. Where no operator may be looking, also to each of them."""
    post = Post(_question(asked, entity), approval=asked.approval)
    if origin.surface and origin.address:
        _put(fenced, origin.surface, origin.address, post)
        if origin.role == "operator":
            return
    operators = {
        str(Address(user, direct=True)): bot.surface
        for bot in entity.section(Presence).bots
        if origin.surface in (None, bot.surface) and origin.person.startswith(f"{bot.type}:")
        for user in bot.operator_user_ids
    }
    for address, surface in operators.items():
        if address != origin.address:
            _put(fenced, surface, address, replace(post, text=f"{_asker(origin)}\n\n{post.text}"))


def _put(fenced: FencedTx, surface: str, address: str, post: Post) -> None:
    """Nothing piles up for a bot that the Entity has left."""
    if presences.entries(fenced.tx, surface, fenced.entity):
        outbox.put(fenced.tx, surface, address, fenced.entity, post, fenced.now)
        fenced.to_nudge.add(surface)


def _posts(item: Item, event: Event, entity: Declaration) -> list[Post]:
    match event:
        case Noticed() | Said():
            return [Post(event.text, event.files)]
        case Replied():
            posts = [Post(event.text)] if event.text.strip() else []
            tools = dict.fromkeys(call.name for call in event.calls if call.name not in _UNREMARKABLE)
            if tools and entity.section(Presence).tool_activity:
                names = ", ".join(_code(name) for name in list(tools)[:MAX_TOOLS_SHOWN])
                posts.append(Post(f"Using {names}…", is_activity=True))
            return posts
        case Delayed():
            return [Post(f"{entity.name} can't answer yet. {event.reason}")]
        case TurnEnded(status="failed"):
            return [Post(f"{entity.name} could not answer. {event.error}")]
        case TurnEnded(status="done") if item.kind in inbox.CLEARING:
            return [Post(event.reply)]
    return []


def _question(asked: ApprovalAsked, entity: Declaration) -> str:
    """All of the arguments are shown, and none can close their block or hide a character."""
    text = json.dumps(asked.arguments, ensure_ascii=False, indent=1).replace("```", r"\u0060" * 3)
    shown = "".join(char if char.isprintable() or char == "\n" else json.dumps(char)[1:-1] for char in text)
    return (
        f"{entity.name} wants to use {_code(asked.tool)}. An operator must approve, because {_flat(asked.reason)}.\n"
        f"```json\n{shown}\n```"
    )


def _asker(origin: Origin) -> str:
    return f"For {_code(origin.name or 'someone')} ({_code(origin.person)}), in {_code(origin.conversation)}:"


def _code(text: str) -> str:
    return f"`{_flat(text)[:80]}`"


def _flat(text: str) -> str:
    return " ".join(text.replace("`", " ").split())
