import os

import pytest

from entities.base import attachments
from entities.base.errors import NotFound, TooLarge
from entities.capabilities.chats import outbox
from entities.capabilities.chats.outbox import Post


def test_the_oldest_files_make_room(tmp_path, monkeypatch):
    monkeypatch.setattr(attachments, "KEPT_BYTES", 25)
    kept = []
    for number in range(3):
        kept.append(attachments.keep(tmp_path, "ann", "a.txt", bytes([number]) * 10))
        os.utime(next(tmp_path.rglob(kept[-1].id)), (number, number))
    with pytest.raises(NotFound):
        attachments.read(tmp_path, kept[0].id)
    assert [attachments.read(tmp_path, file.id)[0] for file in kept[1:]] == [1, 2]
    with pytest.raises(TooLarge):
        attachments.keep(tmp_path, "ann", "big", bytes(attachments.MAX_BYTES + 1))


def test_names_and_types_are_made_plain(tmp_path):
    file = attachments.keep(tmp_path, "ann", "..\\up/a\r\n\0\ud800b.PNG", b"x", "text/html\r\nX: y")
    assert (file.name, file.media_type) == ("ab.PNG", "application/octet-stream")
    assert attachments.keep(tmp_path, "ann", "a" * 500 + ".png", b"x").media_type == "image/png"


@pytest.mark.on_both_stores
async def test_the_outbox_keeps_a_chats_newest_posts_for_a_week(site, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_POSTS_PER_CHAT", 2)
    for now, (address, text) in enumerate([("@8", "x"), ("@7", "a"), ("@7", "b\0"), ("@7", "c")]):
        await site.store.write(outbox.put, "bot", address, None, Post(text), now)
    assert await site.store.read(outbox.addresses, "bot") == ["@8", "@7"]
    assert (await site.store.read(outbox.first, "bot", "@7")).post == Post("b\0")
    assert await site.store.write(outbox.expire, "bot", outbox.KEPT_SECONDS + 1) == 1
    assert await site.store.read(outbox.addresses, "bot") == ["@7"]
