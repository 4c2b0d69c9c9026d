"""Notes and progress for people. All of it goes to stderr."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, TextIO

from hpcsubmit.model.words import printable

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_STYLES = {"error": "1;31", "warning": "1;33", "note": "1;36", "help": "1;32", "ok": "32", "bold": "1", "dim": "2"}

Paint = Callable[[str, str], str]


def painter(stream: TextIO | None) -> Paint:
    """A function (text, style) that colours text if the stream is a terminal and NO_COLOR is unset."""
    if stream and stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb":
        return lambda text, style: f"\033[{_STYLES[style]}m{text}\033[0m"
    return lambda text, style: text


def say(message: str, label: str = "") -> None:
    prefix = painter(sys.stderr)(f"{label}:", label) + " " if label else ""
    print(prefix + printable(message), file=sys.stderr, flush=True)


@contextmanager
def progress(*, log: bool = False) -> Iterator[Callable[[str, int, int], None]]:
    """Gives a function (text, done, total). On a terminal, work that takes over a second gets a bar.

    Elsewhere nothing is shown, unless `log` asks for a line whenever the text changes.
    """
    began = time.monotonic()
    bars: list[tuple[Progress, TaskID]] = []
    last = ""
    with ExitStack() as stack:

        def update(text: str, done: int, total: int) -> None:
            nonlocal last
            if not sys.stderr.isatty():
                if log and text != last:
                    say(text)
                last = text
            elif log or time.monotonic() - began > 1:
                if not bars:
                    from rich.console import Console
                    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

                    columns = BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
                    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
                    bars.append((stack.enter_context(bar), bar.add_task("")))
                bar, task = bars[0]
                bar.update(task, description=printable(text), completed=done, total=total or None)

        yield update
