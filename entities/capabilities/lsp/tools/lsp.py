"""Diagnostics, definitions, references, hovers and outlines, from language servers."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from entities.capabilities.execution.client import execution, lacks, workspace_key
from entities.capabilities.execution.settings import ExecutionSettings
from entities.capabilities.lsp import report
from entities.capabilities.lsp.document import Document, Sources
from entities.capabilities.lsp.languages import LANGUAGES, Language, LanguageName, language_of, named
from entities.capabilities.lsp.project import mentioning, project_of
from entities.capabilities.lsp.server import Server
from entities.capabilities.lsp.servers import Servers
from entities.capabilities.lsp.settings import LspSettings
from entities.interface import (
    Arguments,
    Context,
    Declaration,
    Family,
    Result,
    Secrets,
    Tool,
    ToolError,
    missing_extra,
    tool,
)

MAX_AUTO_DIAGNOSTICS = 10

_EDITS = ("write_file", "append_file", "edit_file", "apply_patch")
_AT_A_PLACE = ("goto_definition", "find_references", "hover")


class Question(Arguments):
    action: Literal[
        "diagnostics",
        "goto_definition",
        "find_references",
        "hover",
        "document_symbols",
        "start",
        "stop",
        "status",
    ]
    file_path: str | None = Field(None, min_length=1, max_length=4096, description="From the workspace.")
    line: int | None = Field(None, ge=1, description="From 1.")
    character: int | None = Field(None, ge=1, description="From 1. Anywhere in the name.")
    language: LanguageName | None = Field(
        None, description="Default: by the file's suffix. typescript covers JavaScript, and c covers C++."
    )
    root_path: str | None = Field(
        None, min_length=1, max_length=4096, description="The project's folder. Default: found from the file."
    )

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.action == "start" and not (self.language or self.file_path):
            raise ValueError("start needs language or file_path")
        if self.action not in ("start", "stop", "status") and not self.file_path:
            raise ValueError(f"{self.action} needs file_path")
        if self.action in _AT_A_PLACE and not (self.line and self.character):
            raise ValueError(f"{self.action} needs line and character")
        return self


@tool(Question, on_host=True, repeatable=True)
async def lsp(ctx: Context, question: Question) -> str:
    """Ask a language server about a source file in the workspace: its errors, its outline, or the definition,
    references or type of the name at a line and character. Servers start and stop by themselves."""
    if missing := missing_extra("lsp"):
        raise ToolError(missing)
    async with _in_time(ctx.entity.section(LspSettings).timeout):
        if question.action in ("start", "stop", "status"):
            return await _manage(ctx, question)
        return await _answer(ctx, question)


async def _manage(ctx: Context, question: Question) -> str:
    servers = _servers(ctx)
    if question.action != "status":
        sources = await _sources(ctx)
        language = _language(question) if question.language or question.file_path else None
        if language and question.action == "start":
            async with servers.using(ctx, sources, language, await _project(sources, language, question)):
                pass
        else:
            await servers.stop(language, question.root_path and sources.relative(question.root_path))
    rows = [f"{one.language.name}: {one.language.server} runs in {one.project}" for one in servers.running()]
    return "\n".join(rows) or "No language server is running."


async def _answer(ctx: Context, question: Question) -> str:
    sources, language = await _sources(ctx), _language(question)
    document = await sources.read(question.file_path or "")
    line, character = question.line or 1, question.character or 1
    position = document.position(line, character) if question.action in _AT_A_PLACE else None
    project = await _project(sources, language, question)
    others = []
    if question.action == "find_references" and (word := document.word_at(line, character)):
        # A server searches only what it has loaded: little at its start, or in a project with no build file.
        for path in await mentioning(sources, language, project, word):
            with suppress(ToolError):
                others += [await sources.read(path)] if path != document.path else []

    async with _showing(ctx, sources, language, project, [*others, document]) as server:
        match question.action:
            case "diagnostics":
                rows = report.diagnostics(document, await server.diagnostics(document))
                nothing = f"{language.server} finds no problem in {document.path}."
            case "document_symbols":
                found = await server.ask("textDocument/documentSymbol", document)
                rows, nothing = list(report.symbols(document, found)), f"{document.path} has no symbols."
            case "hover":
                text = report.hover(await server.ask("textDocument/hover", document, position=position))
                return text or _nothing_at(document, line, character)
            case "goto_definition":
                found = await server.ask("textDocument/definition", document, position=position)
                rows, nothing = await report.locations(sources, found), _nothing_at(document, line, character)
            case _:
                for other in others:  # by its answer, the server has read the file
                    await server.ask("textDocument/documentSymbol", other)
                context = {"includeDeclaration": True}
                found = await server.ask(
                    "textDocument/references", document, position=position, context=context
                )
                rows, nothing = await report.locations(sources, found), _nothing_at(document, line, character)
    return "\n".join(report.capped(rows, ctx.redactor)) or nothing


async def _after(ctx: Context, used: Tool[Any], arguments: Any, result: Result) -> Result:
    """The edit has happened, so nothing that goes wrong here may make it look as if it failed."""
    settings, content = ctx.entity.section(LspSettings), result.content
    if not (settings.auto_diagnostics and used.name in _EDITS and lsp in ctx.tools):
        return result
    if result.is_error or str(content).startswith("Removed "):
        return result
    if not (language := language_of(arguments.path)):
        return result
    try:
        if missing := missing_extra("lsp"):
            raise ToolError(missing)
        async with _in_time(settings.auto_timeout):
            sources = await _sources(ctx)
            document = await sources.read(arguments.path)
            project = await project_of(sources, language, document.path)
            async with _showing(ctx, sources, language, project, [document]) as server:
                rows = report.diagnostics(document, await server.diagnostics(document), mildest=2)
    except ToolError as error:
        return replace(result, content=f"{content}\nIt was not checked: {error}")
    shown = report.capped(rows, ctx.redactor, MAX_AUTO_DIAGNOSTICS)
    return replace(
        result, content="\n".join([str(content), *(shown or ["Its language server found no problem."])])
    )


@asynccontextmanager
async def _showing(
    ctx: Context, sources: Sources, language: Language, project: str, documents: list[Document]
) -> AsyncIterator[Server]:
    try:
        servers = _servers(ctx)
        async with servers.using(ctx, sources, language, project) as server, server.opened(documents):
            yield server
    except (LookupError, TypeError, AttributeError) as error:
        raise ToolError(f"{language.server} sent an answer that breaks the protocol ({error!r}).") from None


@asynccontextmanager
async def _in_time(seconds: float) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise ToolError(
            f"The language server did not answer within {seconds:g} s. It may still be loading the project: "
            "ask with lsp again, or use its stop action to have it start afresh."
        ) from None


def _servers(ctx: Context) -> Servers:
    return ctx.resources.get((Servers, workspace_key(ctx)), Servers)


async def _sources(ctx: Context) -> Sources:
    workspace = execution(ctx)
    return Sources(workspace, await workspace.root())


def _language(question: Question) -> Language:
    if language := named(question.language) if question.language else language_of(question.file_path or ""):
        return language
    names = ", ".join(language.name for language in LANGUAGES)
    raise ToolError(
        f"No server is known for {question.file_path}. If it is in one of {names}, give language."
    )


async def _project(sources: Sources, language: Language, question: Question) -> str:
    if question.root_path:
        await sources.execution.entries(question.root_path)  # refuses what is no folder of the workspace
        return sources.relative(question.root_path)
    return await project_of(sources, language, sources.relative(question.file_path or "."))


def _nothing_at(document: Document, line: int, character: int) -> str:
    word = document.word_at(line, character)
    there = f"Nothing is known about {word}" if word else "There is no name"
    return f"{there} at {document.path}:{line}:{character}."


def _lacks(entity: Declaration, secrets: Secrets) -> str | None:
    return missing_extra("lsp") or lacks(entity, secrets)


FAMILY = Family(
    "Errors, definitions, references, types and outlines of the workspace's code.",
    [lsp],
    switch=LspSettings,
    sections=[ExecutionSettings],
    extra="lsp",
    lacks=_lacks,
    after_tool=_after,
)
