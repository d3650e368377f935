"""What a Discord message shows, as text."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import discord

from surfaces.chat.link import OfferedFile, Quote
from surfaces.discord.failures import translated

Shown = discord.Message | discord.MessageSnapshot


def own_words(message: Shown, content: str | None = None) -> str:
    parts = [
        _named(message, message.content if content is None else content),
        *_laid_out(getattr(message, "components", ())),
    ]
    parts += [f"[A sticker: {sticker.name}]" for sticker in message.stickers]
    if isinstance(message, discord.Message) and (poll := message.poll):
        parts.append(f"[A poll: {poll.question} Options: {'; '.join(one.text for one in poll.answers)}]")
    return "\n".join(filter(None, parts))


def files(message: Shown) -> list[OfferedFile]:
    return [
        OfferedFile(file.filename, file.content_type, file.size, partial(_fetch, file), file.duration)
        for file in message.attachments
    ]


def previews(message: Shown) -> list[Quote]:
    found = []
    for embed in message.embeds:
        fields = [f"{field.name}: {field.value}" for field in embed.fields]
        if words := [*filter(None, [embed.title, embed.description, *fields, embed.footer.text])]:
            found.append(Quote(embed.author.name or embed.url or "", "\n".join(words)))
    return found


def quote(message: Shown, author: str) -> Quote:
    """All of it, with what it forwards."""
    parts = [message, *(message.message_snapshots if isinstance(message, discord.Message) else ())]
    texts = [text for part in parts for text in (own_words(part), *(one.text for one in previews(part)))]
    return Quote(author, "\n".join(filter(None, texts)), [file for part in parts for file in files(part)])


def _named(message: Shown, content: str) -> str:
    """With names in place of the ids of people, roles and channels."""
    if not isinstance(message, discord.Message):
        return content
    names = {f"@{user.id}": f"@{user.display_name}" for user in message.mentions}
    names |= {f"@&{role.id}": f"@{role.name}" for role in message.role_mentions}
    for id in re.findall(r"<#(\d+)>", content):
        if message.guild and (channel := message.guild.get_channel_or_thread(int(id))):
            names[f"#{id}"] = f"#{channel.name}"
    return re.sub(
        r"<(@[!&]?\d+|#\d+)>", lambda found: names.get(found[1].replace("!", ""), found[0]), content
    )


def _laid_out(components: Iterable[Any]) -> Iterator[str]:
    for component in components:
        if isinstance(component, discord.TextDisplay):
            yield component.content
        elif isinstance(component, discord.Button) and component.url:
            yield f"{component.label} ({component.url})"
        yield from _laid_out(getattr(component, "children", ()))


async def _fetch(file: discord.Attachment) -> bytes:
    with translated():
        return await file.read()
