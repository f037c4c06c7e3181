from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np

from leastwise.core.batches import Batches
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.design import Design
from leastwise.engine.data.rows import Rows


def test_a_small_fit_does_not_wait_for_a_large_ones_pass():
    rows, reading, released = Rows(np.arange(5.0)[:, None], np.ones(5)), Event(), Event()

    def read_slowly():
        reading.set()
        released.wait()
        return rows

    large = Dataset(Batches([read_slowly]), [5], Design(["x"]))
    with ThreadPoolExecutor(2) as threads:
        slow = threads.submit(lambda: large.summary)
        reading.wait()
        try:
            assert threads.submit(lambda: large.like(rows).summary).result(10).count == 5
        finally:
            released.set()
    assert slow.result() is large.summary
