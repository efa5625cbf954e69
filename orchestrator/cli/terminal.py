"""What the user sees while work goes on. Library noise goes to a log file."""

import io
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeRemainingColumn

from orchestrator.watching import Watcher

LINE_SECONDS = 30


def console() -> Console:
    return Console(markup=False, emoji=False, highlight=False, soft_wrap=True)


class Bars(Watcher):
    """Bars on standard error or, where that is no terminal, a line every half minute."""

    def __enter__(self) -> Self:
        self._stream = os.fdopen(os.dup(2), "w", errors="replace")  # still the terminal while noise is diverted
        self._console = Console(file=self._stream, markup=False, emoji=False, highlight=False)
        name, detail = (TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[detail]}"))
        self._bars = Progress(
            *(name, BarColumn(), TaskProgressColumn(), detail, TimeRemainingColumn(elapsed_when_finished=True)),
            console=self._console,
            speed_estimate_period=120,
            refresh_per_second=2,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._tasks: dict[str, TaskID] = {}
        self._printed: dict[str, float] = {}
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bars.live.is_started:
            self._bars.stop()
        self._stream.close()

    def progress(self, label: str, done: float, total: float, detail: str = "") -> None:
        if label not in self._tasks:
            self._tasks[label] = self._bars.add_task(label, start=False, total=total or None, detail=detail)
            self._printed[label] = time.monotonic()
        task = self._bars.tasks[self._tasks[label]]
        if self._console.is_terminal:
            self._bars.start()
        if (done, detail) == (task.completed, task.fields["detail"]):
            return
        if not task.started:
            self._bars.reset(task.id, completed=int(done))  # what a resumed run had done says nothing of its speed
        self._bars.update(task.id, completed=done, detail=detail)
        if not self._console.is_terminal and (task.finished or time.monotonic() > self._printed[label] + LINE_SECONDS):
            left = f", {timedelta(seconds=int(task.time_remaining))} left" if task.time_remaining else ""
            self._printed[label] = time.monotonic()
            self.note(f"{label}: {task.percentage:.0f}% {detail}".rstrip() + left)

    def note(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)


class _Log(io.FileIO):
    """On a full disk, a library's farewell must not raise in place of the error that says so."""

    def write(self, data: Any) -> int:
        with suppress(OSError):
            super().write(data)
        return len(data)


@contextmanager
def noise_to(path: Path) -> Iterator[None]:
    """Divert all that this process and its children print, from Python or not."""
    path.parent.mkdir(parents=True, exist_ok=True)
    for stream in (sys.stdout, sys.stderr):
        stream.flush()
    originals = {number: os.dup(number) for number in (1, 2)}
    # Libraries keep hold of the stream that they first saw, so it stays open.
    log = io.TextIOWrapper(_Log(path, "a"), errors="replace", line_buffering=True)
    try:
        for number in originals:
            os.dup2(log.fileno(), number)
        with redirect_stdout(log), redirect_stderr(log):
            yield
    finally:
        for number, original in originals.items():
            os.dup2(original, number)
            os.close(original)
