"""Timing alternatives side by side."""

import ctypes
import re
import statistics
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from unittest.mock import MagicMock, patch

import psutil

from infra.cluster.start import WORKER_ENVIRONMENT

MATRIX_SIDE = {"cpu": 1024, "cuda": 8192}
PRODUCT = re.compile(r"aten::.*(conv|mm$|attention)")
ALLOCATOR = {"MALLOC_TRIM_THRESHOLD_": (-1, 2**26), "MALLOC_MMAP_THRESHOLD_": (-3, 2**25)}
"""For each of glibc's variables, its number and the most that glibc raises it to by itself."""


def _allocate(as_a_worker: bool) -> None:
    """polyplab's workers keep freed memory. A peer gets the best that it would have by default."""
    with suppress(OSError):
        library = ctypes.CDLL("libc.so.6")
        library.malloc_trim(0)  # or one entrant would live on what the other freed
        for name, (number, default) in ALLOCATOR.items():
            library.mallopt(number, int(WORKER_ENVIRONMENT[name]) if as_a_worker else default)


@contextmanager
def _peak(peaks: list[int]) -> Iterator[None]:
    """How far the machine's free memory falls, which covers child processes too. On a GPU, torch's own peak."""
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        torch.cuda.reset_peak_memory_stats()
        yield
        peaks.append(torch.cuda.max_memory_allocated())
        return
    free, is_over = [psutil.virtual_memory().available], threading.Event()

    def watch() -> None:
        while not is_over.wait(0.05):
            free.append(psutil.virtual_memory().available)

    threading.Thread(target=watch, daemon=True).start()
    yield
    is_over.set()
    peaks.append(free[0] - min(free))


def race(
    title: str,
    entrants: Mapping[str, Callable[[], object]],
    rounds: int,
    warm_up: int = 1,
    trains: bool = False,
    in_a_worker: bool = True,
) -> dict[str, float]:
    """Interleaved, so that a drifting machine affects all alike. Ratios are against the last entrant.

    An entrant may return a text on its result. For one that `trains`, the first warm-up counts its arithmetic.
    """
    times, peaks = ({name: list[int | float]() for name in entrants} for _ in range(2))
    notes, counted = {name: list[str]() for name in entrants}, dict[str, int]()
    for turn in range(warm_up + rounds):
        for name, work in entrants.items():
            if trains and not turn:
                counted[name] = operations(work)
                continue
            _allocate(as_a_worker=name == "polyplab" and in_a_worker)
            with _peak(found := list[int]()):
                started, note = time.perf_counter(), work()
                taken = time.perf_counter() - started
            if turn >= warm_up:
                times[name].append(taken)
                peaks[name] += found
                notes[name] += [note] if isinstance(note, str) else []
    middles = {name: statistics.median(taken) for name, taken in times.items()}
    print(title)
    for name, middle in middles.items():
        line = f"  {name:<18}{middle:8.3f} s  ({min(times[name]):.3f} to {max(times[name]):.3f})"
        line += f"  {[*middles.values()][-1] / middle:5.2f}×  {max(peaks[name]) / 1e6:6.0f} MB"
        line += f"  {counted[name] / middle / _matrix_rate():4.0%} of the matrix rate" if trains else ""
        print(line, ", ".join(dict.fromkeys(notes[name])), flush=True)
    if trains and (least := _in_products(entrants.get("polyplab"))):
        print(f"  {'its products alone':<18}{least:8.3f} s, so at most {[*middles.values()][-1] / least:.2f}×")
    return middles


def _in_products(work: Callable[[], object] | None) -> float:
    """Seconds that a CPU spends inside the libraries' convolutions and matrix products, which no fusing can save."""
    import torch

    if not work or torch.cuda.is_available():
        return 0
    _allocate(as_a_worker=True)
    with torch.profiler.profile() as profile:
        work()
    return sum(each.self_cpu_time_total for each in profile.key_averages() if PRODUCT.match(each.key)) / 1e6


def operations(work: Callable[[], object]) -> int:
    from torch.utils.flop_counter import FlopCounterMode

    from trainables.graphs import Graphed

    counter = FlopCounterMode(display=False)
    counter.mod_tracker = MagicMock(parents=["Global"])  # its hooks fail on views that were made without gradients
    with counter, patch.object(Graphed, "__call__", Graphed._plain):  # a replay hides its operations
        work()
    return counter.get_total_flops()


def _matrix_rate() -> float:
    import torch

    return _measured_rate(torch.get_num_threads())


@cache
def _measured_rate(threads: int) -> float:
    """Operations a second in a large product, at the precision that training uses.

    The better of two libraries, since on AMD's processors that of convolutions has twice the rate of the other.
    """
    import torch

    from trainables.devices import best_device, has_fast_bfloat16

    side, taken = MATRIX_SIDE[(device := best_device()).type], []
    matrix = torch.randn(side, side, device=device, dtype=torch.bfloat16 if has_fast_bfloat16(device) else None)
    maps = matrix.view(16, 8, -1, side).permute(0, 3, 1, 2)
    for product in 20 * [lambda: matrix @ matrix, lambda: torch.conv2d(maps, matrix[..., None, None])]:
        started = time.perf_counter()
        product()[0, 0].sum().item()
        taken.append(time.perf_counter() - started)
    return 2 * side**3 / min(taken)
