"""A peer's engine alone: PEER FILE WIDTH prints its best seconds, then its answer.

FILE holds float64 columns, one after the other, with the target last. engines.R does the same.
"""

import sys
import time

import numpy as np
import polars as pl
import polars_ols  # noqa: F401 (registers `least_squares`)
import statsmodels.api as sm
from estimators import estimator
from sklearn.linear_model import LinearRegression

peer, path, width = sys.argv[1], sys.argv[2], int(sys.argv[3])
table = np.fromfile(path).reshape(width + 1, -1).T
frame = pl.DataFrame(table)


def run() -> np.ndarray:
    if peer == "statsmodels":
        return sm.OLS(table[:, -1], table[:, :-1]).fit(method="qr").params
    if peer == "scikit-learn":
        ones = int((table[:, 0] == 1).all())
        line = LinearRegression(fit_intercept=bool(ones)).fit(table[:, ones:-1], table[:, -1])
        return np.append([line.intercept_] * ones, line.coef_)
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
