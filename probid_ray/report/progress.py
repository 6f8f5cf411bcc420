"""Progress on standard error: live bars in a terminal, and a line now and then in a log."""

import contextlib
import time
from collections.abc import Iterator

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

_LINE_EVERY = 15.0  # seconds
_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.fields[note]}"))
_bars = Progress(
    TextColumn("{task.description}"),
    *_columns,
    console=_console,
    transient=True,
    disable=not _console.is_terminal,
)


def say(message: str) -> None:
    _console.print(message)


class Bar:
    def __init__(self, label: str, total: int | None) -> None:
        self._label, self._total, self._done = label, total, 0
        self._started = self._told = time.monotonic()
        self.task = _bars.add_task(label, total=total, note="")

    def advance(self) -> None:
        self.update(self._done + 1)

    def update(self, done: int, note: str = "") -> None:
        self._done = done
        _bars.update(self.task, completed=done, note=note)
        if _bars.disable and time.monotonic() > self._told + _LINE_EVERY:
            self._told = time.monotonic()
            say(f"{self._label}: {done}" + (f" of {self._total}" if self._total else "") + (note and f", {note}"))

    def finish(self) -> None:
        if self.task in _bars.task_ids:
            _bars.remove_task(self.task)
            say(f"{self._label}: done in {time.monotonic() - self._started:.1f} s")


@contextlib.contextmanager
def progress(label: str, total: int | None) -> Iterator[Bar]:
    bar = Bar(label, total)
    _bars.start()
    try:
        yield bar
        bar.finish()
    finally:
        if bar.task in _bars.task_ids:
            _bars.remove_task(bar.task)
        if not _bars.task_ids and not _bars.disable:
            _bars.stop()
