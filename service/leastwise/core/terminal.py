"""One line of status on standard error, which only a terminal gets."""

import shutil
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from leastwise.core.progress import Progress

_CLEAR_LINE = "\r\x1b[K"
_BAR_WIDTH = 24
_REDRAW_SECONDS = 0.25


def _is_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


def show_status(text: str) -> None:
    if _is_terminal():
        line = text[: shutil.get_terminal_size().columns - 1]  # a wrapped one cannot be cleared
        print(f"{_CLEAR_LINE}{line}", end="", file=sys.stderr, flush=True)


@contextmanager
def status_line(text: str) -> Iterator[None]:
    show_status(text)
    try:
        yield
    finally:
        show_status("")


def _show_bar(stage: str, done: float) -> None:
    words = "".join(filter(str.isprintable, stage))
    show_status(f"[{'#' * int(done * _BAR_WIDTH):-<{_BAR_WIDTH}}] {done:4.0%} {words}")


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """Yield a function that draws a stage and its progress. The bar goes with the block."""
    with status_line(""):
        yield _show_bar


@contextmanager
def tracked_on_terminal() -> Iterator[None]:
    """Draw the progress of the work within a block, if it lasts."""
    if not _is_terminal():
        yield
        return
    progress, ended = Progress(), threading.Event()

    def draw() -> None:
        while not ended.wait(_REDRAW_SECONDS):
            _show_bar(progress.stage, progress.done)

    drawer = threading.Thread(target=draw, daemon=True)
    drawer.start()
    try:
        with progress.tracking():
            yield
    finally:
        ended.set()
        drawer.join()
