"""What one file leaves in a library's allocator must not count against the next."""

import sys

import numpy as np
import polars as pl
import pytest

from tests.tables.helpers import WRITERS


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_many_formats_in_a_row_under_a_small_budget(serve):
    server, rng = serve(work_memory_bytes="256MiB"), np.random.default_rng(0)
    frame = pl.DataFrame(rng.normal(size=(330_000, 20)).round(6))
    for rows in (330_000, 150_000):
        for kind in ("csv", "parquet", "arrow"):
            assert server.api.fit(WRITERS[kind](frame[:rows]), method="ridge")["n_rows"] == rows
    assert server.peak_bytes() < 420e6
