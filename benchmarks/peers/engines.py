"""A peer's engine alone: PEER FILE WIDTH prints its best seconds, then its first predictions.

FILE holds float64 columns, one after the other, with the target last. engines.R does the same.
"""

import sys
import time

import numpy as np
import polars as pl
import polars_ols  # noqa: F401 (registers `least_squares`)
from estimators import estimator

peer, path, width = sys.argv[1], sys.argv[2], int(sys.argv[3])
table = np.fromfile(path).reshape(width + 1, -1).T
frame = pl.DataFrame(table)


def run() -> np.ndarray:
    if peer == "LassoCV":
        return (
            estimator({"method": "lasso"}, width)
            .fit(table[:, :-1], table[:, -1])
            .predict(table[:, :-1])
        )
    *features, target = frame.columns
    fit = pl.col(target).least_squares.ols(*features, add_intercept=True, solve_method="chol")
    return frame.select(fit).to_numpy()[:, 0]


times: list[float] = []
while len(times) < 7 and sum(times) < 5:
    started = time.perf_counter()
    predictions = run()
    times.append(time.perf_counter() - started)
print(min(times), *predictions[:200])
