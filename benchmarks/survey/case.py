"""One line of the survey: the work that both sides do, and how their answers are compared."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson
import polars as pl
from pydantic import BaseModel

from benchmarks.data import Table
from benchmarks.harness import EXACT, Side

SMALL = (300, 8)
Call = Callable[[], Any]


def fields_of(answer: Any) -> dict[str, Any]:
    """The answer of any interface as a dictionary."""
    if isinstance(answer, BaseModel):
        return answer.model_dump()
    return orjson.loads(answer) if isinstance(answer, bytes) else answer


def _main_numbers(answer: Any) -> Any:
    if isinstance(answer, bytes) and answer.startswith(b"key,"):
        return pl.read_csv(answer)["prediction"]
    found = fields_of(answer)
    if "outputs" in found:
        return found["outputs"][0]["data"]
    if "results" in found:
        return found["results"][0]["cv_mse"]
    if "contributions" in found:
        return np.ravel(list(found["contributions"].values()))
    return found.get("upper") or found.get("test_mse") or found["predictions"]


@dataclass(frozen=True)
class Case:
    name: str
    shape: tuple[int, int]
    # From a side, a table and whether the side is the peer, to the call that is timed.
    prepare: Callable[[Side, Any, bool], Call]
    tolerance: float | None = EXACT  # None where the answer is not numbers
    table: Callable[[int, int, int], Any] = Table.linear  # from a seed and the shape
    has_server: bool = True
    numbers: Callable[[Any], Any] = _main_numbers  # those of an answer that are compared
