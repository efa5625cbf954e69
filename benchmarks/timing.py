"""Timing alternatives side by side."""

import statistics
import time
from collections.abc import Callable, Mapping


def race(title: str, entrants: Mapping[str, Callable[[], object]], rounds: int, warm_up: int = 1) -> None:
    """Interleaved, so that a drifting machine affects all alike. Ratios are against the last entrant."""
    times: dict[str, list[float]] = {name: [] for name in entrants}
    for _ in range(warm_up + rounds):
        for name, work in entrants.items():
            started = time.perf_counter()
            work()
            times[name].append(time.perf_counter() - started)
    print(title)
    baseline = statistics.median(list(times.values())[-1][warm_up:])
    for name, taken in times.items():
        middle, least, most = (measure(taken[warm_up:]) for measure in (statistics.median, min, max))
        print(f"  {name:<16}{middle:9.4f} s  ({least:.4f} to {most:.4f})  {baseline / middle:5.2f}×", flush=True)
