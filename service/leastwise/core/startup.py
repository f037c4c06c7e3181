"""Start quickly. A third of a command's time would go to collecting garbage among modules."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading() -> Iterator[None]:
    """Hide what a block makes from the garbage collector, since it lasts as the process does."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
