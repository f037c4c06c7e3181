"""A peer's engine alone: PEER FILE WIDTH runs once for each line of its input.

It then prints a line of its seconds and its answer. FILE holds float64 columns, one after the
other, with the target last. engines.R does the same.
"""

import sys
import time

import numpy as np
import polars as pl
import polars_ols  # noqa: F401 (registers `least_squares`)
import statsmodels.api as sm
from estimators import estimator
from sklearn.linear_model import LinearRegression

# On x uniform in (0, 1), a tricube over this share of the rows spreads as a Gaussian of k = 0.003.
FRACTION = 0.016
PLAIN = {"iterations": 0, "boundary_policy": "noboundary"}  # no reweighting, no padding

peer, path, width = sys.argv[1], sys.argv[2], int(sys.argv[3])
table = np.fromfile(path).reshape(width + 1, -1).T
x, y, frame = table[:, :-1], table[:, -1], pl.DataFrame(table)

if peer == "scikit-learn-intelex":  # its own class, so that scikit-learn is not patched
    from sklearnex.linear_model import LinearRegression

    x = np.ascontiguousarray(x)  # the layout that it is faster on
if peer.startswith("fastlowess"):
    from fastlowess import Lowess
if peer == "glum":  # the last feature holds the codes of a category
    import pandas as pd
    from glum import GeneralizedLinearRegressor

    terms = pd.DataFrame(x[:, :-1]).add_prefix("x").assign(region=pd.Categorical(x[:, -1]))


def run() -> np.ndarray:
    match peer:
        case "statsmodels":
            return sm.OLS(y, x).fit(method="qr").params
        case "scikit-learn":
            ones = int((x[:, 0] == 1).all())
            line = LinearRegression(fit_intercept=bool(ones)).fit(x[:, ones:], y)
            return np.append([line.intercept_] * ones, line.coef_)
        case "scikit-learn-intelex":
            return LinearRegression().fit(x, y).predict(x)
        case "glum":
            model = GeneralizedLinearRegressor(family="poisson", alpha=0, drop_first=True)
            return model.fit(terms, y).coef_[: width - 1]
        case "QuantReg":
            return sm.QuantReg(y, sm.add_constant(x)).fit(0.9).params[1:]
        case "LassoCV":
            return estimator({"method": "lasso"}, width).fit(x, y).predict(x)
        case "fastlowess":  # it fits at about 100 rows, joins them by lines, and reweights 3 times
            return Lowess(FRACTION).fit(x[:, 0], y).y
        case "fastlowess, one pass":
            return Lowess(FRACTION, **PLAIN).fit(x[:, 0], y).y
        case "fastlowess, every row":
            return Lowess(FRACTION, **PLAIN, delta=0).fit(x[:, 0], y).y
    *features, target = frame.columns
    fit = pl.col(target).least_squares.ols(*features, add_intercept=True, solve_method="chol")
    return frame.select(fit).to_numpy()[:, 0]


for _ in sys.stdin:
    started = time.perf_counter()
    answer = run()
    print(time.perf_counter() - started, *answer[:200], flush=True)
