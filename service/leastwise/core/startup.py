"""Start quickly. A third of a command's time would go to collecting garbage among modules."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading() -> Iterator[None]:
    """What is made in here lasts as long as the process, so no collection need ever walk it."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
