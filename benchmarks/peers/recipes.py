"""Each feature of `survey/features.py`, as one would write it on other libraries.

recipes.py FEATURE STEP FOLDER [ROWS.csv] runs one step as a script, and keeps the model in FOLDER.
Libraries are imported where they are used, so that the script loads only those that it needs.
"""

import json
import pickle
import sys
from functools import cache
from pathlib import Path
from typing import Any

GLM = {"alpha": 0, "solver": "newton-cholesky", "tol": 1e-6}
FORMULAS = {
    "term tests": "y ~ x0 * city + x1 + x2",
    "arithmetic": "y ~ I(x0 * x1) + np.exp(x2 / 2) + I(x3 > 0)",
}
BY_STATSMODELS = {"huber", "quantile", "hc1", "Newey-West", "instruments", "hypotheses"}
BY_STATSMODELS |= {"mean intervals", "predicted quantiles", *FORMULAS}


def _estimator(feature: str) -> Any:
    if feature.startswith("blend"):  # what one would otherwise use for features that act together
        from catboost import CatBoostRegressor

        return CatBoostRegressor(verbose=0, allow_writing_files=False)
    from sklearn import linear_model as lm
    from sklearn.model_selection import GridSearchCV

    match feature:
        case "kernel":
            from sklearn.kernel_ridge import KernelRidge

            grid = {"alpha": [0.01, 0.1, 1], "gamma": [0.02, 0.06, 0.2]}
            return GridSearchCV(KernelRidge(kernel="rbf"), grid, cv=3)
        case "poisson":
            return lm.PoissonRegressor(**GLM)
        case "poisson lasso":
            from glum import GeneralizedLinearRegressorCV

            return GeneralizedLinearRegressorCV(family="poisson", l1_ratio=1, n_alphas=20, cv=5)
        case "poisson curves":
            from sklearn.pipeline import make_pipeline
            from sklearn.preprocessing import SplineTransformer

            tuned = GridSearchCV(lm.PoissonRegressor(**GLM), {"alpha": [1e-3, 1e-2, 0.1]}, cv=5)
            return make_pipeline(SplineTransformer(n_knots=8), tuned)
        case "gamma":
            return lm.GammaRegressor(**GLM)
        case "tweedie":
            return lm.TweedieRegressor(power=1.5, link="log", **GLM)
        case "binomial":
            return lm.LogisticRegression(C=float("inf"), solver="newton-cholesky", tol=1e-6)
        case "monotone curves":
            from sklearn.ensemble import HistGradientBoostingRegressor

            return HistGradientBoostingRegressor(monotonic_cst=[1] * 8)
    return lm.LinearRegression(positive=feature == "signs")


def _by_scikit_learn(feature: str, frame: Any) -> tuple[Any, dict[str, Any]]:
    model, x, y = _estimator(feature), frame.drop(columns="y"), frame["y"].to_numpy()
    if feature == "suffixes and durations":
        import pandas as pd

        x["x0"] = x["x0"].str.removesuffix("K").astype(float) * 1e3
        x["x1"] = pd.to_timedelta(x["x1"]).dt.total_seconds()
    if "years" in x:  # a model of the rate, weighted so, is the model of the count with an offset
        years, x = x.pop("years").to_numpy(), x.to_numpy()
        step = "gridsearchcv__" if feature == "poisson curves" else ""
        model.fit(x, y / years, **{f"{step}sample_weight": years})
        return model, {"predictions": model.predict(x) * years}
    model.fit(x := x.to_numpy(), y)
    found = model.predict_proba(x)[:, 1] if feature == "binomial" else model.predict(x)
    return model, {"predictions": found}


def _with_ones(frame: Any) -> Any:
    return frame.assign(const=1.0)


def _by_statsmodels(feature: str, frame: Any) -> tuple[Any, dict[str, Any]]:
    import numpy as np  # noqa: F401 (a formula uses it)
    import statsmodels.api as sm

    x, y = _with_ones(frame.drop(columns="y")), frame["y"]
    match feature:
        case "term tests" | "arithmetic":
            model = sm.OLS.from_formula(FORMULAS[feature], frame).fit()
        case "huber":
            model = sm.RLM(y, x).fit()
        case "quantile":
            model = sm.QuantReg(y, x).fit(0.9)
        case "hc1":
            model = sm.OLS(y, x).fit(cov_type="HC1")
        case "Newey-West":
            model = sm.OLS(y, x).fit(
                cov_type="HAC", cov_kwds={"maxlags": 8, "use_correction": True}
            )
        case "instruments":
            from statsmodels.sandbox.regression.gmm import IV2SLS

            model = IV2SLS(y, x.drop(columns="x7"), x.drop(columns="x0")).fit()
        case _:
            model = sm.OLS(y, x).fit()
    inference = {"t_values": model.tvalues, "p_values": model.pvalues}
    if feature == "term tests":
        inference["anova"] = [{"f": f} for f in sm.stats.anova_lm(model, typ=2)["F"].dropna()]
    return model, {"predictions": model.fittedvalues, "inference": inference}


def fit(feature: str, frame: Any) -> tuple[Any, dict[str, Any]]:
    """The model, and the answer in the shape of Leastwise's."""
    if feature == "forecast":
        from statsforecast.models import AutoETS

        series = frame.groupby("shop")["y"]
        return [AutoETS(season_length=12).fit(y.to_numpy()) for _, y in series], {}
    return (_by_statsmodels if feature in BY_STATSMODELS else _by_scikit_learn)(feature, frame)


def use(feature: str, model: Any, rows: Any) -> dict[str, Any] | bytes:
    """The answer of the feature's step on a fitted model."""
    match feature:
        case "forecast":
            return {"predictions": [mean for own in model for mean in own.predict(12)["mean"]]}
        case "hypotheses":
            test = model.f_test("x0 = 2 * x1, x2 = 0")
            return {"f": test.fvalue, "p_value": test.pvalue}
        case "mean intervals":
            found = model.get_prediction(_with_ones(rows))
            lower, upper = found.conf_int().T
            return {"predictions": found.predicted_mean, "lower": lower, "upper": upper}
        case "predicted quantiles":
            found = model.get_prediction(_with_ones(rows))
            quantiles = dict(zip(("0.1", "0.9"), found.conf_int(True, 0.2).T, strict=True))
            return {"predictions": found.predicted_mean, "quantiles": quantiles}
        case "ONNX":
            import numpy as np
            from skl2onnx import to_onnx

            return to_onnx(model, np.zeros((1, model.n_features_in_))).SerializeToString()
    return {"predictions": model.predict(rows.to_numpy())}


@cache
def _aliases(folder: str) -> Any:
    import sqlite3

    store = sqlite3.connect(f"{folder}/aliases.db", isolation_level=None)
    store.execute("PRAGMA journal_mode = WAL")
    store.execute("CREATE TABLE IF NOT EXISTS moves (name, id, time)")
    return store


def move_alias(folder: str) -> dict[str, Any]:
    """Commit a move to SQLite, and answer with the last hundred."""
    store = _aliases(folder)
    store.execute("INSERT INTO moves VALUES ('live', hex(randomblob(12)), datetime())")
    moves = store.execute("SELECT id, time FROM moves ORDER BY rowid DESC LIMIT 100")
    return {"history": [{"id": model, "time": time} for model, time in moves]}


def as_bytes(answer: dict[str, Any] | bytes) -> bytes:
    if isinstance(answer, bytes):
        return answer
    return json.dumps(answer, default=lambda array: array.tolist()).encode()


def _script(feature: str, step: str, folder: str, path: str = "") -> dict[str, Any] | bytes:
    if step == "alias":
        return move_alias(folder)
    import pandas as pd

    rows, stored = pd.read_csv(path) if path else None, Path(folder, "model.pickle")
    if step != "fit":
        return use(feature, pickle.loads(stored.read_bytes()), rows)
    model, answer = fit(feature, rows)
    stored.write_bytes(pickle.dumps(model))
    return answer


if __name__ == "__main__":
    sys.stdout.buffer.write(as_bytes(_script(*sys.argv[1:])))
