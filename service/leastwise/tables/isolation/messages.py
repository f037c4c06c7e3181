"""Values sent through a pipe: a pickle, and then its arrays as they lie in memory (PEP 574)."""

import ctypes
import pickle
import struct
import sys
from contextlib import suppress
from typing import Any

import numpy as np

_PIPE_BYTES = 1 << 20


def widen(*pipes: Any) -> None:
    """Give each pipe more room than the usual 64 KiB, where the system allows it."""
    if sys.platform == "linux":
        import fcntl

        for pipe in pipes:
            with suppress(OSError):
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


def send(pipe: Any, value: object) -> None:
    buffers: list[pickle.PickleBuffer] = []
    pickled = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    parts = [memoryview(pickled), *(buffer.raw() for buffer in buffers)]
    pipe.write(struct.pack(f"{1 + len(parts)}q", len(parts), *map(len, parts)))
    for part in parts:
        pipe.write(part[_lend(pipe, part) :] if len(part) > 2 * _PIPE_BYTES else part)
    pipe.flush()


def _lend(pipe: Any, part: memoryview) -> int:
    """Let the reader copy straight from our memory, in a third of the time; see vmsplice(2).

    The answer is how many bytes were lent. A pipeful is always left to be written: once that is in
    the pipe, all before it has been read, and our memory is free to change.
    """
    if sys.platform != "linux":
        return 0
    pipe.flush()
    vmsplice, size_t = ctypes.CDLL(None).vmsplice, ctypes.c_size_t
    address, lent, size = np.frombuffer(part, np.uint8).ctypes.data, 0, len(part) - _PIPE_BYTES
    while lent < size:
        span = (size_t * 2)(address + lent, min(size - lent, 1 << 30))
        if (count := vmsplice(pipe.fileno(), span, size_t(1), 0)) <= 0:
            break  # some containers forbid the call
        lent += count
    return lent


def receive(pipe: Any) -> Any:
    """Read a value, or raise EOFError. Only `send`, in this process or its child, writes here."""
    (count,) = struct.unpack("q", _read(pipe, 8))
    sizes = struct.unpack(f"{count}q", _read(pipe, 8 * count))
    pickled, *buffers = [_read(pipe, size) for size in sizes]
    return pickle.loads(pickled, buffers=buffers)


def _read(pipe: Any, size: int) -> memoryview:
    buffer = np.empty(size, np.uint8).data  # numpy asks for huge pages, which fill far quicker
    if pipe.readinto(buffer) < size:
        raise EOFError
    return buffer
