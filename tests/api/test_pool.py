"""Which jobs of the pool share a thread, and which run side by side."""

import asyncio
import gc
import threading
import weakref
from contextlib import closing, suppress

import numpy as np
from prometheus_client import Gauge

from leastwise.api.pool import Pool


def run_all(jobs, threads=3):
    async def call(pool, job):
        with pool:
            return await pool.call(job)

    async def main():
        with closing(Pool(threads, len(jobs), Gauge("jobs", "", registry=None))) as pool:
            return await asyncio.gather(*(call(pool, job) for job in jobs))

    return asyncio.run(main())


def test_short_jobs_share_one_thread(monkeypatch):
    monkeypatch.setattr("leastwise.api.pool._SHORT_SECONDS", 60)
    assert len(set(run_all([threading.current_thread] * 50))) == 1


def test_long_jobs_run_side_by_side_up_to_the_limit():
    barrier, running = threading.Barrier(3, timeout=30), set()

    def job():
        running.add(threading.current_thread())
        barrier.wait()
        count = len(running)
        barrier.wait()
        running.remove(threading.current_thread())
        return count

    assert run_all([job] * 9) == [3] * 9


def test_a_short_job_is_answered_while_a_long_one_behind_it_runs():
    queued, answered = threading.Event(), threading.Event()

    async def call(pool, job):
        with pool:
            return await pool.call(job)

    async def main():
        with closing(Pool(1, 1, Gauge("jobs", "", registry=None))) as pool:
            short = asyncio.create_task(call(pool, lambda: queued.wait(30)))
            long = asyncio.create_task(call(pool, lambda: answered.wait(30)))
            await asyncio.sleep(0)
            queued.set()
            await short
            answered.set()
            return await long

    assert asyncio.run(main())


def test_a_failed_job_frees_its_arrays_without_a_collection():
    references = []

    def job():
        array = np.ones(3)
        references.append(weakref.ref(array))
        raise ValueError

    async def main():
        with closing(Pool(1, 0, Gauge("jobs", "", registry=None))) as pool, suppress(ValueError):
            await pool.call(job)
        return references[0]()

    gc.disable()
    try:
        assert asyncio.run(main()) is None
    finally:
        gc.enable()
