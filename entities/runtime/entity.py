"""The actor `entity/<id>`: it answers messages, delivers notices, fires timers and runs single tool calls."""

import logging
from collections.abc import Mapping
from dataclasses import replace

from entities.base.attachments import Attachment
from entities.base.errors import NotFound, UserError
from entities.base.events import Event, Noticed, Received, Replied, TurnEnded, to_json
from entities.base.manifests import registry
from entities.base.messages import Image, ModelError, ToolCall, ToolSpec
from entities.base.origin import Origin
from entities.config.declaration import Declaration
from entities.gates.redaction import Redactor
from entities.models.connections import Connections
from entities.runtime.needs import Needs, needs_of
from entities.runtime.worker import Worker
from entities.services.history import History
from entities.services.site import Absent, Services
from entities.services.writer import FencedTx
from entities.store import inbox
from entities.store.inbox import CALL, Item
from entities.store.people import name_of
from entities.tools.callers import caller_slots
from entities.tools.family import family_names, load_families, load_family
from entities.tools.hooks import ON_ITEM
from entities.tools.runner import ToolRunner
from entities.tools.tool import Context
from entities.tools.toolbox import Toolbox, granted_families, open_toolbox
from entities.turn import clearing, prompt
from entities.turn.ending import end_turn
from entities.turn.error_log import ErrorLog
from entities.turn.loop import Turn
from entities.turn.wishes import Wishes

log = logging.getLogger(__name__)

AWAIT_CAPABILITY_SECONDS = 600
"""A timer whose capability is not installed is kept, and looked at again this often."""


class Entity(Worker):
    def __init__(
        self,
        name: str,
        site: Services,
        connections: Connections | None = None,
        redactor: Redactor | None = None,
    ) -> None:
        super().__init__(name, site, connections, redactor)
        self._needed: Needs | None = None
        self.writer.reactions.append(self._tell_families)
        self.writer.observers.append(ErrorLog(site.home.folder(self.writer.entity)).observe)

    async def tools(self, origin: Origin) -> list[ToolSpec]:
        """The tools that a turn begun now would have."""
        await self._opened.wait()
        await self.writer.read(self._look)
        if self.site.host and (self._misplaced or self._gone):
            await self.nudge()
            raise Absent(f"{self.name} is leaving its host")
        if self.declaration is None:
            raise NotFound(self._undeclared)
        box = await open_toolbox(self._context(self.declaration, origin), self.grants)
        return [replace(tool.spec) for tool in box.tools(self.grants)]

    def _belongs_here(self, entity: Declaration, grants: list[str]) -> bool:
        """It moves when its needs change. One that is kept out of hosts for a while has not changed them."""
        needs = needs_of(entity, grants)
        self._needed = first = self._needed or needs
        return (needs.shared and needs == first) if self.site.host else (first.shared or not needs.shared)

    async def _work(self, item: Item, entity: Declaration) -> None:
        if item.kind in inbox.ERRANDS:
            await self._hold(item)
            return await self.writer.write(lambda fenced: self._run_errand(fenced, item, entity))
        if item.kind not in (inbox.MESSAGE, CALL):
            return await self._rewrite(item, entity)
        await self.writer.write(
            lambda fenced: self._begin(fenced, item, entity), int(item.status == "queued")
        )
        log.info("%s took up %s %r", self.name, item.kind, item.id)
        history = await self.writer.history(item)
        if item.body.get("silent"):
            return await clearing.end_silent(self.writer, item, history, entity.cognition.max_context_tokens)
        try:
            await (self._call if item.kind == CALL else self._converse)(item, entity, history)
        except (ModelError, UserError) as error:
            await end_turn(self.writer, item, "failed", self.redactor(str(error)))
        finally:
            self.live.drop_sink(item)

    def _run_errand(self, fenced: FencedTx, item: Item, entity: Declaration) -> None:
        if not inbox.is_open(fenced.tx, item.number):
            return None  # a timer that was dropped just now
        if item.kind == inbox.TIMER and item.body["family"] not in family_names():
            return inbox.park(fenced.tx, item.number, fenced.now + AWAIT_CAPABILITY_SECONDS)
        inbox.finish(fenced.tx, item.number, TurnEnded(status="done"))
        if item.kind == inbox.NOTICE:
            text, markdown = self.redactor(item.body["text"]), item.body.get("markdown", False)
            fenced.append(item, Noticed(text=text, files=self._files(item), markdown=markdown))
        elif on_timer := load_family(item.body["family"]).on_timer:
            on_timer(fenced, item, entity)

    def _tell_families(self, fenced: FencedTx, item: Item, event: Event) -> None:
        if isinstance(event, TurnEnded) and self.declaration:
            families = granted_families(self.declaration, self.grants)
            families |= load_families([item.body.get("family", "")])
            for family in families.values():
                if family.on_end:
                    family.on_end(fenced, item, event, self.declaration)

    def _begin(self, fenced: FencedTx, item: Item, entity: Declaration) -> None:
        inbox.hold(fenced.tx, item.number)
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
                fenced.now,
                entity.zone_of(item.origin),
                None if item.background else name_of(fenced.tx, item.origin),
                silent=bool(body.get("silent")),
            ),
            revision=self.revision,
        )
        fenced.append(item, received)
        if unread := [
            f"{file.name} was kept, but not read. {file.unread}" for file in received.files if file.unread
        ]:
            fenced.append(item, Noticed(text="\n".join(unread)))
        if item.kind == CALL:
            call = ToolCall("call", body["tool"], self.redactor(to_json(body["arguments"])))
            fenced.append(item, Replied(text="", calls=(call,)))

    def _files(self, item: Item) -> tuple[Attachment, ...]:
        files = (Attachment(**file) for file in item.body.get("files", ()))
        return tuple(replace(file, text=file.text and self.redactor(file.text)) for file in files)

    async def _rewrite(self, item: Item, entity: Declaration) -> None:
        """The items that change a conversation without being a turn in it."""
        await self._hold(item)
        try:
            if item.kind == inbox.RESET:
                return await clearing.reset(self.writer, item)
            if owner := registry().items.get(item.kind):
                return await ON_ITEM.of(owner)(self.writer, item)
            if item.kind != inbox.COMPACT:
                raise UserError(f"The capability that takes a `{item.kind}` is not installed.")
            entity = await self._within_window(entity)
            await clearing.compact(
                self.writer, item, self._model(item, entity), entity.cognition.max_context_tokens
            )
        except (ModelError, UserError) as error:
            await end_turn(self.writer, item, "failed", self.redactor(str(error)))

    async def _runner(self, item: Item, ctx: Context, history: History) -> tuple[ToolRunner, Toolbox]:
        box = Toolbox() if item.body.get("plain") else await open_toolbox(ctx, self.grants)
        box.add(caller_slots(item.body.get("tools", ())), ctx.entity)
        ctx = replace(ctx, tools=box.tools(self.grants))
        return ToolRunner(self.writer, item, history, ctx, box, can_ask=item.kind != CALL), box

    async def _converse(self, item: Item, entity: Declaration, history: History) -> None:
        assert history.progress
        entity, received = await self._within_window(entity), history.progress.received
        ctx = replace(self._context(entity, item.origin), message=received.text, files=history.files)
        wishes = Wishes(item.body)
        runner, box = await self._runner(item, ctx, history)
        ctx = replace(ctx, tools=runner.tools)
        notes, rewrites = await prompt.notes(ctx, self.grants, history.notes) | box.notes, history.rewrites

        async def current_notes() -> Mapping[str, str]:
            assert history.progress
            if history.rewrites != rewrites:  # something was forgotten, which these may hold
                notes.clear()
            return notes | {"Context": history.progress.received.context or ""} | wishes.note

        await Turn(
            writer=self.writer,
            item=item,
            history=history,
            runner=runner,
            model=self._model(item, entity),
            system=prompt.compose(ctx, box.prompts),
            notes=current_notes,
            cognition=entity.cognition,
            retry_seconds=entity.inference.retry_seconds,
            sink=self.live.sink(item),
            redact=self.redactor,
            should_yield=self._should_yield,
            wishes=wishes,
        ).run()

    async def _call(self, item: Item, entity: Declaration, history: History) -> None:
        runner, _ = await self._runner(item, self._context(entity, item.origin), history)
        assert history.progress
        for state in history.progress.open_calls:
            await runner.call(state)
        await end_turn(self.writer, item, "done")
