"""One running language server.

A file is open only while it is asked about, so the disk is the one truth, and an answer is never about old text.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from importlib import import_module
from itertools import count
from typing import TYPE_CHECKING, Any

from entities.capabilities.execution.interface import Command
from entities.capabilities.lsp.document import Document, Sources
from entities.capabilities.lsp.languages import Language
from entities.capabilities.lsp.project import Snapshot

if TYPE_CHECKING:
    from entities.capabilities.lsp.connection import Connection

Json = dict[str, Any]

_PULL = "textDocument/diagnostic"
_TSSERVER = "typescript.tsserverRequest"
_TSSERVER_SEVERITIES = {"error": 1, "warning": 2}
_CAPABILITIES = {
    "workspace": {
        "configuration": True,
        "workspaceFolders": True,
        "didChangeWatchedFiles": {"dynamicRegistration": True},
    },
    "textDocument": {
        "diagnostic": {"dynamicRegistration": True},
        "publishDiagnostics": {"versionSupport": True},
        "hover": {"contentFormat": ["markdown", "plaintext"]},
        "documentSymbol": {"hierarchicalDocumentSymbolSupport": True},
    },
    "experimental": {"serverStatusNotification": True},
}


class Server:
    _connection: "Connection"

    def __init__(self, sources: Sources, language: Language, project: str, seen: Snapshot) -> None:
        self.language, self.project, self.seen = language, project, seen
        self._sources = sources
        self._versions = count(1)
        self._capabilities: Json = {}
        self._changed: set[str] = set()
        self._published: dict[str, tuple[int, asyncio.Future[list[Json]]]] = {}
        self._settled = asyncio.Event()
        self._settled.set()

    @property
    def running(self) -> bool:
        return self._connection.open

    async def start(self, argv: Sequence[str]) -> None:
        # Loading pygls takes half a second, for which the Entity's other conversations should not stand still.
        wire = await asyncio.to_thread(import_module, "entities.capabilities.lsp.connection")
        client = await asyncio.to_thread(wire.plain_client)
        command = Command(argv, interactive=True, packages=self.language.packages)
        process = await self._sources.execution.start(command)
        self._connection = wire.Connection(self.language.server, client, process, self._handlers())
        try:
            await self._initialize()
        except BaseException:
            await self.stop()
            raise

    async def stop(self) -> None:
        """With no goodbye: a server keeps nothing that it can't rebuild."""
        await self._connection.close()

    def catch_up(self, now: Snapshot) -> None:
        if changed := now.changes(self.seen):
            changes = [{"uri": self._sources.uri(path), "type": kind} for path, kind in changed.items()]
            self._connection.notify("workspace/didChangeWatchedFiles", {"changes": changes})
        self._changed |= changed.keys()
        self.seen = now

    @asynccontextmanager
    async def opened(self, documents: Sequence[Document]) -> AsyncIterator[None]:
        for document in documents:
            version = next(self._versions)
            self._published[document.path] = version, asyncio.get_running_loop().create_future()
            item = {"uri": document.uri, "languageId": self.language.id_of(document.path)}
            item_text = {**item, "version": version, "text": document.text}
            self._connection.notify("textDocument/didOpen", {"textDocument": item_text})
        try:
            if self._is_tsserver and self._changed - self._published.keys():
                # It ignores word of changes, and its own watcher takes a second or two.
                await self._ask_tsserver("reloadProjects", {})
            self._changed.clear()
            yield
        finally:
            self._published.clear()
            for document in documents:
                self._connection.notify("textDocument/didClose", {"textDocument": {"uri": document.uri}})

    async def ask(self, method: str, document: Document, **params: Any) -> Any:
        if not self._settled.is_set():
            await self._connection.until(asyncio.ensure_future(self._settled.wait()))
        return await self._connection.request(method, {"textDocument": {"uri": document.uri}, **params})

    async def diagnostics(self, document: Document) -> list[Json]:
        """Asked for where that is possible: a published list doesn't say whether more is to come."""
        if self._is_tsserver:
            return await self._from_tsserver(document)
        if self._capabilities.get("diagnosticProvider"):
            return list((await self.ask(_PULL, document) or {}).get("items") or [])
        return list(await self._connection.until(self._published[document.path][1]))

    @property
    def _is_tsserver(self) -> bool:
        return _TSSERVER in (self._capabilities.get("executeCommandProvider") or {}).get("commands", ())

    async def _ask_tsserver(self, *arguments: Any) -> Any:
        command = {"command": _TSSERVER, "arguments": arguments}
        return await self._connection.request("workspace/executeCommand", command)

    async def _initialize(self) -> None:
        if self.language.name == "rust":
            self._settled.clear()  # until the crates are loaded, rust-analyzer's answers are empty
        folder = {"uri": self._sources.uri(self.project), "name": self.project}
        greeting = {
            "processId": None,  # ours means nothing in a sandbox or on an executor
            "clientInfo": {"name": "populace"},
            "rootUri": folder["uri"],
            "workspaceFolders": [folder],
            "capabilities": _CAPABILITIES,
            "initializationOptions": dict(self.language.options),
        }
        reply = await self._connection.request("initialize", greeting)
        self._capabilities |= reply["capabilities"]
        self._connection.notify("initialized", {})
        if self.language.name == "python":
            # pyright declares that it can be asked only later, by registering. It has by its first answer.
            await self._connection.request("workspace/symbol", {"query": ""})

    async def _from_tsserver(self, document: Document) -> list[Json]:
        found: list[Json] = []
        for kind in ("syntacticDiagnosticsSync", "semanticDiagnosticsSync"):
            reply = await self._ask_tsserver(kind, {"file": document.uri})
            found += reply["body"]
        return [
            {
                "range": {
                    "start": {"line": one["start"]["line"] - 1, "character": one["start"]["offset"] - 1}
                },
                "severity": _TSSERVER_SEVERITIES.get(one["category"], 3),
                "message": one["text"],
                "code": one.get("code"),
            }
            for one in found
        ]

    def _handlers(self) -> dict[str, Callable[[Any], Any]]:
        return {
            "workspace/configuration": lambda asked: [self._setting(item) for item in asked["items"]],
            "client/registerCapability": self._register,
            "textDocument/publishDiagnostics": self._take_published,
            "experimental/serverStatus": self._take_status,
            "client/unregisterCapability": lambda _: None,
            "workspace/diagnostic/refresh": lambda _: None,
            "window/workDoneProgress/create": lambda _: None,
            "window/showMessageRequest": lambda _: None,
        }

    def _setting(self, item: Json) -> Json:
        if item.get("section") == "python" and self.seen.python:
            return {"pythonPath": self.seen.python}
        return dict(self.language.options) if item.get("section") == self.language.server else {}

    def _register(self, params: Json) -> None:
        if any(registration["method"] == _PULL for registration in params["registrations"]):
            self._capabilities["diagnosticProvider"] = True

    def _take_published(self, params: Json) -> None:
        """Closing a file clears its list with no version, which must not pass for the next opening's verdict."""
        if awaited := self._published.get(self._sources.path(params["uri"])):
            version, future = awaited
            if params.get("version") == version and not future.done():
                future.set_result(params["diagnostics"])

    def _take_status(self, params: Json) -> None:
        if params["quiescent"]:
            self._settled.set()
        else:
            self._settled.clear()
