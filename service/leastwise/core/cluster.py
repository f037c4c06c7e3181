"""Run the batches of a pass on a Dask cluster."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.core.batches import unchained
from leastwise.core.errors import Busy, LeastwiseError
from leastwise.core.work import checkpoint


def _attempt(job: Callable[..., Any], *batch: Any) -> Any:
    """Run a job, and return any fault in the data, lest a worker log the cells that it quotes."""
    if batch and isinstance(batch[0], LeastwiseError):
        return batch[0]
    try:
        with np.errstate(all="ignore"):
            return job(*batch)
    except LeastwiseError as error:
        return error


@dataclass
class _Kept:
    """A batch that stays on a worker from its first use until the request lets go of it."""

    load: Callable[[], Any]
    future: Any = None

    def __call__(self) -> Any:
        return self.load()


def _submit(client: Any, job: Callable[[], Any]) -> Any:
    first, rest = unchained(job)
    if not isinstance(first, _Kept):
        return client.submit(_attempt, job, pure=False)
    first.future = first.future or client.submit(_attempt, first.load, pure=False)
    return client.submit(_attempt, rest, first.future, pure=False)


class Cluster:
    """A `Runner` and `Keeper` on a Dask cluster. Dask repeats the jobs of a worker that dies."""

    def __init__(self, url: str) -> None:
        self._url, self._lock = url, threading.Lock()
        self._client: Any = None
        self._resting_until = 0.0

    def _connected(self) -> Any:
        try:
            from distributed import Client
        except ImportError as error:
            raise Busy(
                'A cluster needs its extra: pip install ".[dask]" in the checkout.'
            ) from error
        with self._lock:
            if self._client is None or self._client.status != "running":
                unreachable = Busy("The Dask scheduler does not answer. Check LEASTWISE_DASK_URL.")
                if time.monotonic() < self._resting_until:
                    raise unreachable
                try:
                    self._client = Client(self._url, timeout=3, set_as_default=False)  # type: ignore[no-untyped-call]
                except OSError:
                    self._resting_until = time.monotonic() + 1  # or each caller would wait its turn
                    raise unreachable from None
            if not self._client.nthreads():
                raise Busy("The Dask cluster has no workers. Start some, and try again.")
            return self._client

    def kept(self, loaders: Sequence[Callable[[], Any]], size: int) -> Sequence[Callable[[], Any]]:
        """Keep the batches if they fit in a third of the workers' memory, which others share."""
        workers = self._connected().scheduler_info(n_workers=-1)["workers"].values()
        memory = sum(worker["memory_limit"] or 0 for worker in workers)
        return [_Kept(load) for load in loaders] if 3 * size <= memory else loaders

    def __call__(self, jobs: Sequence[Callable[[], Any]]) -> Iterator[Any]:
        futures: list[Any] = []
        try:
            client = self._connected()
            futures = [_submit(client, job) for job in jobs][::-1]
            while futures:
                checkpoint()
                try:
                    result = futures[-1].result(timeout=1)
                except TimeoutError:
                    continue
                futures.pop()
                if isinstance(result, LeastwiseError):
                    raise result
                yield result
        except LeastwiseError:
            raise
        except Exception as error:
            raise Busy(f"The Dask cluster failed ({type(error).__name__}). Try again.") from error
        finally:
            futures.clear()  # dropping a future cancels its job

    def close(self) -> None:
        if self._client is not None:
            self._client.close()
