"""Under a small budget, have the allocators give freed memory back at once.

The C library, polars and pyarrow each keep what they have freed for their own later use. That is
quicker, but no request's budget counts it, and together they keep some hundreds of megabytes.
"""

import ctypes
import os
import platform

from leastwise.core.work import MIB

_SMALL_BUDGET = 512 * MIB
_KEPT_BYTES = MIB // 4
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # see mallopt(3)


def suit_allocators_to(budget: int) -> None:
    """Set the allocators. Call it before polars and pyarrow are imported and read their part."""
    if budget > _SMALL_BUDGET:
        return
    # A parent process that imported polars has left its own value here.
    os.environ["_RJEM_MALLOC_CONF"] = "dirty_decay_ms:0,muzzy_decay_ms:0"
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if platform.libc_ver()[0] == "glibc":
        for threshold in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(threshold, _KEPT_BYTES)
