"""Values sent through a pipe: a pickle, and then its arrays as they lie in memory (PEP 574)."""

import pickle
from io import BufferedIOBase
from typing import Any

import numpy as np


def send(pipe: BufferedIOBase, value: object) -> None:
    buffers: list[pickle.PickleBuffer] = []
    pickled = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    parts = [memoryview(pickled), *(buffer.raw() for buffer in buffers)]
    pipe.write(np.array([len(parts), *map(len, parts)], np.int64).data)
    pipe.writelines(parts)
    pipe.flush()


def receive(pipe: BufferedIOBase) -> Any:
    """The next value, or EOFError. Only `send`, in our own process or its child, writes here."""
    count = _read(pipe, 1, np.int64)[0]
    pickled, *buffers = [_read(pipe, size, np.uint8) for size in _read(pipe, count, np.int64)]
    return pickle.loads(pickled, buffers=buffers)


def _read(pipe: BufferedIOBase, count: int, dtype: type) -> Any:
    array: Any = np.empty(
        count, dtype
    )  # numpy asks for huge pages, which fill several times as fast
    if pipe.readinto(array.data) < array.nbytes:
        raise EOFError
    return array
