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

    async def news(self, heard: int, timeout: float) -> list[Event]:
        """The caller counts what it has heard, so that an answer which Ctrl-C cuts off is not lost."""
        if heard == len(self._events):
            self._has_news.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_news.wait(), timeout)
        return self._events[heard:]

    async def stop(self) -> None:
        self._is_stopping = True
