"""Blocks that wait in memory or in scratch space for the next pass over a table."""

import pickle
import shutil
from collections.abc import Callable, Iterable
from functools import cache, partial
from pathlib import Path
from typing import Any

from leastwise.core.batches import Batches, Keeper, run_here
from leastwise.core.work import checkpoint, limits, reserve, scratch, scratch_file
from leastwise.tables.block import Block
from leastwise.tables.table import most_held


def gather(blocks: Iterable[Block], streamed: bool) -> tuple[Batches[Block], list[int]]:
    """Hold a table's one block, or spool its many to scratch space; and count their rows."""
    if not streamed:
        held = list(blocks)
        return Batches.held(held), [len(block) for block in held]
    loaders, sizes = [], []
    for block in blocks:
        checkpoint()
        loaders.append(partial(unspool, spool(block, scratch_file())))
        sizes.append(len(block))
        del block  # or it would stay in memory while the next is read
    return Batches(loaders), sizes


def spool(value: object, path: Path) -> Path:
    with path.open("wb") as file:
        pickle.dump(value, file, protocol=5)
    return path


def unspool(path: Path) -> Any:
    # Only `spool` writes these files, in a folder that is private to the request.
    with path.open("rb") as file:
        return pickle.load(file)


def read_once(blocks: Batches[Block], size: int) -> Batches[Block]:
    """Keep each block from its first pass on, where there is room for all `size` bytes of them."""
    loaders, runner = blocks.loaders, blocks.runner
    if isinstance(runner, Keeper):
        return Batches(runner.kept(loaders, size), runner)
    if runner is not run_here:
        return blocks
    if size <= most_held(copies=1):
        reserve(size, "The table")
        return Batches([cache(load) for load in loaders])
    if size > min(limits().max_unpacked_bytes, shutil.disk_usage(scratch()).free // 4):
        return blocks
    return Batches([partial(_spooled, load, scratch_file()) for load in loaders])


def _spooled(load: Callable[[], Block], path: Path) -> Block:
    if path.exists():
        block: Block = unspool(path)
    else:
        spool(block := load(), path)
    return block
