"""Decoding and encoding on all cores."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import Any

from infra.shards import SHARD_ROWS

MOST_THREADS, TURN = 16, 8
"""A thread takes several inputs at a time, since handing over a small image costs a good part of decoding it."""


def in_threads(function: Callable[[Any], Any], inputs: Iterable[Any]) -> Iterator[Any]:
    """Results in order, at most two shards ahead of the reader. Decoders release the GIL."""
    stream = iter(inputs)
    with ThreadPoolExecutor(min(MOST_THREADS, os.cpu_count() or 1)) as pool:
        ahead: Iterator[Any] = iter(())
        while chunk := list(islice(stream, SHARD_ROWS)):
            turns = (chunk[start : start + TURN] for start in range(0, len(chunk), TURN))
            ready, ahead = ahead, chain.from_iterable(pool.map(lambda turn: list(map(function, turn)), turns))
            yield from ready
        yield from ahead
