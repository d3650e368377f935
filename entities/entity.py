"""The actor `entity/<id>`: it answers messages, delivers notices, fires timers and runs single tool calls."""

import logging
from collections.abc import Mapping
from dataclasses import replace

from entities.attachments import Attachment
from entities.catalog.grants import granted
from entities.chats.posting import post_event
from entities.config.declaration import Declaration
from entities.errors import NotFound, UserError
from entities.events import Event, Noticed, Received, Replied, TurnEnded, to_json
from entities.journal import Page
from entities.logbook import Logbook
from entities.models.messages import Image, ModelError, ToolCall, ToolSpec
from entities.origin import Origin
from entities.site import Site
from entities.store import inbox
from entities.store.inbox import CALL, Item
from entities.store.people import name_of
from entities.tools.context import Context
from entities.tools.door import Door
from entities.tools.family import load_family
from entities.tools.toolbox import Toolbox, granted_families, open_toolbox
from entities.turn import prompt, tidying
from entities.turn.ending import end_turn
from entities.turn.history import History
from entities.turn.loop import Turn
from entities.worker import Worker

log = logging.getLogger(__name__)


class Entity(Worker):
    def __init__(self, name: str, site: Site) -> None:
        super().__init__(name, site)
        self.journal.reactions.append(
            lambda page, item, event: post_event(page, item, event, self.declaration)
        )
        self.journal.reactions.append(self._tell_families)
        self.journal.observers.append(Logbook(site.home.folder(self.journal.entity)).observe)

    async def tools(self, origin: Origin) -> list[ToolSpec]:
        """The tools that a turn begun now would have."""
        await self._opened.wait()
        await self.journal.read(self._look)
        if self.declaration is None:
            raise NotFound(self._undeclared)
        grants = await self.journal.read(lambda tx: granted(tx, self.journal.entity))
        box = await open_toolbox(self._context(self.declaration, origin), grants)
        return [replace(tool.spec) for tool in box.tools(grants)]

    async def _work(self, item: Item, entity: Declaration) -> None:
        if item.kind in inbox.ERRANDS:
            await self.journal.write(lambda page: inbox.hold(page.tx, item.number))  # so that a crash counts
            return await self.journal.write(lambda page: self._run_errand(page, item, entity))
        if item.kind in inbox.TIDYING:
            return await self._tidy(item, entity)
        await self.journal.write(lambda page: self._begin(page, item, entity))
        log.info("%s took up %s %r", self.name, item.kind, item.id)
        history = await self.journal.history(item)
        try:
            await (self._call if item.kind == CALL else self._converse)(item, entity, history)
        except (ModelError, UserError) as error:
            await end_turn(self.journal, item, "failed", self.redactor(str(error)))
        finally:
            self.live.drop_pen(item)

    def _run_errand(self, page: Page, item: Item, entity: Declaration) -> None:
        if not inbox.is_open(page.tx, item.number):
            return  # a timer that was dropped just now
        inbox.finish(page.tx, item.number, TurnEnded(status="done"))
        if item.kind == inbox.NOTICE:
            page.append(item, Noticed(text=self.redactor(item.body["text"]), files=self._files(item)))
        elif on_timer := load_family(item.body["family"]).on_timer:
            on_timer(page, item, entity)

    def _tell_families(self, page: Page, item: Item, event: Event) -> None:
        if isinstance(event, TurnEnded) and self.declaration:
            families = granted_families(self.declaration, self.grants)
            if named := item.body.get("family"):
                families[named] = load_family(named)
            for family in families.values():
                if family.on_end:
                    family.on_end(page, item, event, self.declaration)

    def _begin(self, page: Page, item: Item, entity: Declaration) -> None:
        inbox.hold(page.tx, item.number)
        if item.status != "queued":
            return
        body = item.body
        received = Received(
            text=self.redactor(body.get("text", "")),
            person=item.origin.person,
            role=item.origin.role,
            name=item.origin.name,
            images=tuple(Image(**image) for image in body.get("images", ())),
            context=self.redactor(body.get("context") or "") or None,
            files=self._files(item),
            stamp=prompt.stamp(
                page.now,
                entity.zone_of(item.origin),
                None if item.background else name_of(page.tx, item.origin),
            ),
        )
        page.append(item, received)
        if item.kind == CALL:
            call = ToolCall("call", body["tool"], self.redactor(to_json(body["arguments"])))
            page.append(item, Replied(text="", calls=(call,)))

    def _files(self, item: Item) -> tuple[Attachment, ...]:
        files = (Attachment(**file) for file in item.body.get("files", ()))
        return tuple(replace(file, text=file.text and self.redactor(file.text)) for file in files)

    async def _tidy(self, item: Item, entity: Declaration) -> None:
        await self.journal.write(lambda page: inbox.hold(page.tx, item.number))
        if item.kind == inbox.RESET:
            return await tidying.reset(self.journal, item)
        if item.kind == inbox.FORK:
            from entities.recording.resuming import fork

            return await fork(self.journal, item)
        try:
            entity = await self._within_window(entity)
            await tidying.compact(
                self.journal, item, self._model(item, entity), entity.cognition.max_context_tokens
            )
        except (ModelError, UserError) as error:
            await end_turn(self.journal, item, "failed", self.redactor(str(error)))

    async def _door(self, item: Item, ctx: Context, history: History) -> tuple[Door, Toolbox]:
        box = Toolbox() if item.body.get("plain") else await open_toolbox(ctx, self.grants)
        ctx = replace(ctx, tools=box.tools(self.grants))
        return Door(self.journal, item, history, ctx, box, can_ask=item.kind != CALL), box

    async def _converse(self, item: Item, entity: Declaration, history: History) -> None:
        assert history.progress
        entity, received = await self._within_window(entity), history.progress.received
        ctx = replace(self._context(entity, item.origin), message=received.text)
        door, box = await self._door(item, ctx, history)
        ctx = replace(ctx, tools=door.tools)
        notes, rewrites = await prompt.notes(ctx, history.notes) | box.notes, history.rewrites

        async def current_notes() -> Mapping[str, str]:
            assert history.progress
            if history.rewrites != rewrites:  # something was forgotten, which these may hold
                notes.clear()
            return notes | {"Context": history.progress.received.context or ""}

        await Turn(
            journal=self.journal,
            item=item,
            history=history,
            door=door,
            model=self._model(item, entity),
            system=prompt.compose(ctx, box.prompts),
            notes=current_notes,
            cognition=entity.cognition,
            retry_seconds=entity.inference.retry_seconds,
            sink=self.live.pen(item),
            redact=self.redactor,
            should_yield=self._should_yield,
        ).run()

    async def _call(self, item: Item, entity: Declaration, history: History) -> None:
        door, _ = await self._door(item, self._context(entity, item.origin), history)
        assert history.progress
        for state in history.progress.open_calls:
            await door.call(state)
        await end_turn(self.journal, item, "done")
