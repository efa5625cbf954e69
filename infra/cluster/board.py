"""The actor through which workers and the driver hear of each other."""

import asyncio
from contextlib import suppress

from infra.cluster.work import Event


class Board:
    def __init__(self) -> None:
        self._events: list[Event] = []
        self._has_news, self._is_stopping = asyncio.Event(), False

    async def tell(self, *events: Event) -> bool:
        """Returns whether the run is stopping."""
        self._events += events
        if events:
            self._has_news.set()
        return self._is_stopping

    async def news(self, timeout: float) -> list[Event]:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._has_news.wait(), timeout)
        self._has_news.clear()
        events, self._events = self._events, []
        return events

    async def stop(self) -> None:
        self._is_stopping = True
