"""Reaches a fleet that is not running, through its home and its store."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

from entities.base.home import Home
from entities.base.secrets import Secrets
from entities.catalog.opening import open_store
from entities.cli.client import Client, PopulaceError
from entities.store.connecting import connect
from entities.store.database import Database
from entities.store.declarations import fleet_folders

T = TypeVar("T")


def is_stopped(home: Home) -> bool:
    """A fleet that POPULACE_URL names may be anywhere, so it is never taken for this home's."""
    if os.environ.get("POPULACE_URL"):
        return False
    if not home.read("url"):
        return True
    try:
        with Client() as client:
            client.request("GET", "/health")
    except PopulaceError as error:
        return error.code == "NOT_RUNNING"
    return False


def with_store(home: Home, work: Callable[[Database, Secrets], Awaitable[T]]) -> T:
    async def run() -> T:
        home.create()
        store = connect(home.root, home.database_url(os.environ))
        try:
            await open_store(store, home)
            folders = await store.read(fleet_folders) or [Path()]
            return await work(store, home.secrets(os.environ, *folders))
        finally:
            await store.close()

    return asyncio.run(run())
