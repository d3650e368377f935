"""Keeps a bot within Telegram's limits, which its answers do not announce until they are passed."""

import asyncio
from collections import deque
from time import monotonic

PER_BOT = (30, 1.0)
PER_CHAT = (3, 3.0)
"""One message a second, with the short bursts that Telegram allows."""
PER_GROUP = (20, 60.0)
MARGIN = 1.05


class RateLimiter:
    def __init__(self) -> None:
        self._sent: deque[tuple[float, int]] = deque()
        """When, and to which chat. A group's topics share its limits."""

    async def wait(self, chat: int) -> None:
        while (seconds := self.claim(chat, monotonic())) > 0:
            await asyncio.sleep(seconds)

    def claim(self, chat: int, now: float) -> float:
        """Count a message as sent now, or return how long it must wait."""
        while self._sent and self._sent[0][0] < now - MARGIN * PER_GROUP[1]:
            self._sent.popleft()
        here = [at for at, other in self._sent if other == chat]
        limits = [
            ([at for at, _ in self._sent], PER_BOT),
            (here, PER_CHAT),
            (here if chat < 0 else [], PER_GROUP),
        ]
        free_at = [times[-most] + MARGIN * seconds for times, (most, seconds) in limits if len(times) >= most]
        if (wait := max(free_at, default=now) - now) <= 0:
            self._sent.append((now, chat))
        return max(wait, 0)
