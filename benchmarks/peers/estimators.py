"""Each method as one would write it on scikit-learn, or on numpy where that has none."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn import linear_model as lm
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import SplineTransformer, StandardScaler

Array = np.ndarray


class Local(RegressorMixin, BaseEstimator):
    """One vectorised solve for each query."""

    def __init__(self, k: float = 1) -> None:
        self.k = k

    def fit(self, x: Array, y: Array) -> Self:
        self.x_, self.y_, self.design_ = x, y, np.column_stack([np.ones(len(x)), x])
        return self

    def predict(self, queries: Array) -> Array:
        found = np.empty(len(queries))
        for i, query in enumerate(queries):
            weights = np.exp(((self.x_ - query) ** 2).sum(axis=1) / (-2 * self.k**2))
            weighted = self.design_.T * weights
            b = np.linalg.solve(weighted @ self.design_, weighted @ self.y_)
            found[i] = b[0] + query @ b[1:]
        return found


class Stagewise(RegressorMixin, BaseEstimator):
    """Recomputes the RSS for each trial move."""

    def __init__(self, eps: float = 0.01, iterations: int = 100) -> None:
        self.eps, self.iterations = eps, iterations

    def fit(self, x: Array, y: Array) -> Self:
        moves = np.kron(np.eye(x.shape[1]), [[-self.eps], [self.eps]])
        self.level_, b = y.mean(), np.zeros(x.shape[1])
        centred = y - self.level_
        for _ in range(self.iterations):
            b = min(b + moves, key=lambda trial: ((centred - x @ trial) ** 2).sum())
        self.coef_ = b
        return self

    def predict(self, x: Array) -> Array:
        return self.level_ + x @ self.coef_


class Forward(RegressorMixin, BaseEstimator):
    """Adds the term that lowers the RSS most, by Gram–Schmidt."""

    def __init__(self, size: int = 1) -> None:
        self.size = size

    def fit(self, x: Array, y: Array) -> Self:
        rest, self.columns_ = x.copy(), []
        for _ in range(self.size):
            best = int(((y @ rest) ** 2 / ((rest**2).sum(axis=0) + 1e-9)).argmax())
            unit = rest[:, best] / np.linalg.norm(rest[:, best])
            rest -= np.outer(unit, unit @ rest)
            self.columns_.append(best)
        self.line_ = lm.LinearRegression().fit(x[:, self.columns_], y)
        return self

    def predict(self, x: Array) -> Array:
        return self.line_.predict(x[:, self.columns_])


def for_frame(frame: pd.DataFrame, options: dict[str, Any]) -> tuple[Array, Array]:
    """Features and target. As in Leastwise, `ols` drops rows with gaps, and the others impute."""
    if frame.isna().any(axis=None):
        if options.get("method", "ols") == "ols":
            frame = frame.dropna()
        else:
            gaps = frame.isna().loc[:, lambda missing: missing.any()].add_suffix(" missing")
            frame = frame.fillna(frame.mean(numeric_only=True)).join(gaps)
    y = frame.pop("y").to_numpy()
    return pd.get_dummies(frame, drop_first=True).to_numpy(float), y


def estimator(options: dict[str, Any], width: int) -> Any:
    """From Leastwise's options. A tunable that is not given is chosen by cross-validation."""

    def searched(model: Any, name: str, grid: Any, asked: str | None = None) -> Any:
        if (asked or name) in options:
            return model.set_params(**{name: options[asked or name]})
        return GridSearchCV(model, {name: list(grid)}, cv=10, scoring="neg_mean_squared_error")

    method, penalty = options.get("method", "ols"), options.get("lambda")
    sizes = np.unique(np.linspace(1, min(width, 100), 10).astype(int))
    if options.get("transform") == "log":
        inner = estimator(options | {"transform": None}, width)
        return TransformedTargetRegressor(inner, func=np.log, inverse_func=np.exp)
    if method == "auto":
        candidates = [estimator({"method": m}, width) for m in ("ridge", "lasso", "additive")]
        return GridSearchCV(Pipeline([("model", candidates[0])]), {"model": candidates}, cv=5)
    if method == "additive":
        return make_pipeline(SplineTransformer(n_knots=8), lm.RidgeCV(np.geomspace(1e-3, 1e5, 30)))
    if method == "ols":
        return lm.LinearRegression()
    if method == "lwlr" and "k" in options:
        return Local(options["k"])
    match method:
        case "ridge":
            model = lm.Ridge(penalty) if penalty else lm.RidgeCV(np.geomspace(1e-3, 1e5, 30))
        case "lasso":
            model = lm.Lasso(penalty, tol=1e-8) if penalty else lm.LassoCV(cv=10)
        case "lar":
            steps = options.get("steps")
            model = lm.Lars(n_nonzero_coefs=steps) if steps else lm.LarsCV(cv=10)
        case "pcr":
            pipeline = make_pipeline(PCA(), lm.LinearRegression())
            model = searched(pipeline, "pca__n_components", sizes, "components")
            if width > 500:  # where the default solver would only approximate
                pipeline.set_params(pca__svd_solver="full")
        case "subset":
            model = searched(Forward(), "size", sizes)
        case "stagewise":
            model = searched(Stagewise(options.get("eps", 0.02)), "iterations", [100, 1_000])
        case _:
            model = searched(Local(), "k", np.geomspace(1, 100, 6))
    return make_pipeline(StandardScaler(), model)
