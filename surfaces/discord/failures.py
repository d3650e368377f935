"""Sorts the library's errors into those that may pass and those that won't."""

from collections.abc import Iterator
from contextlib import contextmanager

import aiohttp
import discord

from surfaces.chat.link import Rejected, TemporaryError

_BAD_TOKEN = "Discord does not accept the bot's token. The developer portal gives a new one, under Bot."
_NO_INTENT = (
    "`require_mention: false` needs the Message Content Intent. Turn it on in Discord's developer portal."
)
_AUTHENTICATION_FAILED = 4004


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except discord.LoginFailure:
        raise TemporaryError(_BAD_TOKEN) from None
    except discord.PrivilegedIntentsRequired:
        raise TemporaryError(_NO_INTENT) from None
    except discord.ConnectionClosed as error:
        closed = f"Discord closed the connection with code {error.code}."
        raise TemporaryError(_BAD_TOKEN if error.code == _AUTHENTICATION_FAILED else closed) from None
    except discord.HTTPException as error:
        may_pass = error.status in (401, 429) or error.status >= 500
        raise (TemporaryError if may_pass else Rejected)(f"Discord says: {error}") from None
    except (OSError, aiohttp.ClientError, discord.GatewayNotFound) as error:
        raise TemporaryError(f"Discord can't be reached: {error or type(error).__name__}") from None
