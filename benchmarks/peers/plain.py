"""The plain peer: FastAPI with pydantic lists, pandas and scikit-learn, in one process.

Its routes are `async` and return ready responses, which is the fastest way to write them.
"""

import io
import json
import uuid
from typing import Any

import numpy as np
import pandas as pd
import recipe_routes
from estimators import Array, estimator, for_frame
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from sklearn.model_selection import cross_val_predict

app = FastAPI()
app.include_router(recipe_routes.router)
TEXTS = ("method", "transform", "formula")
models: dict[str, tuple[Any, Array, Array]] = {}


class Rows(BaseModel):
    x: list[list[float]]
    y: list[float] = []


def parsed(request: Request) -> dict[str, Any]:
    query = request.query_params
    return {name: text if name in TEXTS else json.loads(text) for name, text in query.items()}


def fitted(options: dict[str, Any], x: Array, y: Array) -> Response:
    model, name = estimator(options, x.shape[1]).fit(x, y), uuid.uuid4().hex
    models.clear()  # so that earlier rows do not count as memory in use
    models[name] = model, x, y
    if options.get("predictions") is False:
        return JSONResponse({"id": name})
    predictions = model.predict(x)
    metrics = {
        "rss": ((y - predictions) ** 2).sum(),
        "correlation": np.corrcoef(predictions, y)[0, 1],
    }
    return JSONResponse({"id": name, "metrics": metrics, "predictions": predictions.tolist()})


@app.post("/v1/models")
async def fit(rows: Rows, request: Request) -> Response:
    return fitted(parsed(request), np.array(rows.x), np.array(rows.y))


@app.post("/file")
async def fit_file(request: Request) -> Response:
    content = await request.body()
    if content.startswith(b"{"):
        frame = pd.DataFrame(json.loads(content)["data"])
    else:
        frame = (pd.read_parquet if content[:4] == b"PAR1" else pd.read_csv)(io.BytesIO(content))
    options = parsed(request)
    if "formula" in options:
        from statsmodels.formula.api import ols

        return JSONResponse(
            {"predictions": ols(options["formula"], frame).fit().fittedvalues.tolist()}
        )
    return fitted(options, *for_frame(frame, options))


@app.post("/v1/models/{name}/predict")
async def predict(name: str, rows: Rows) -> Response:
    return JSONResponse({"predictions": models[name][0].predict(np.array(rows.x)).tolist()})


@app.post("/v1/models/{name}/explain")
async def explain(name: str, rows: Rows) -> Response:
    (model, x, _), new = models[name], np.array(rows.x)
    if not hasattr(model, "means_"):
        model.means_ = x.mean(axis=0)
    parts = ((new - model.means_) * model.coef_).T.tolist()
    contributions = {f"x{j}": part for j, part in enumerate(parts)}
    return JSONResponse(
        {"predictions": model.predict(new).tolist(), "contributions": contributions}
    )


@app.get("/v1/models/{name}/export")
async def sql(name: str) -> Response:
    from sqlglot import column, select

    model = models[name][0]
    terms = (column(f"x{j}", quoted=True) * b for j, b in enumerate(model.coef_.tolist()))
    prediction = sum(terms, float(model.intercept_)).as_("prediction")
    return Response(select("*", prediction).from_("data").sql("sqlite"))


@app.post("/v1/models/{name}/score")
async def score_file(name: str, keep: str, request: Request) -> Response:
    frame = pd.read_csv(io.BytesIO(await request.body()), dtype={keep: str})
    scored = frame[[keep]].assign(
        prediction=models[name][0].predict(frame.drop(columns=keep).to_numpy())
    )
    return Response(scored.to_csv(index=False), media_type="text/csv")


@app.post("/v1/models/{name}/intervals")
async def intervals(name: str, rows: Rows) -> Response:
    import statsmodels.api as sm

    model, x, y = models[name]
    if not hasattr(model, "exact_"):
        model.exact_ = sm.OLS(y, sm.add_constant(x)).fit()
    found = model.exact_.get_prediction(np.column_stack([np.ones(len(rows.x)), rows.x]))
    lower, upper = found.conf_int(obs=True).T.tolist()
    return JSONResponse(
        {"predictions": found.predicted_mean.tolist(), "lower": lower, "upper": upper}
    )


@app.post("/v1/models/{name}/evaluate")
async def evaluate(name: str, rows: Rows) -> Response:
    predictions = models[name][0].predict(np.array(rows.x))
    rss = ((rows.y - predictions) ** 2).sum()
    return JSONResponse({"predictions": predictions.tolist(), "metrics": {"rss": rss}})


@app.post("/v1/models/{name}/update")
async def update(name: str, rows: Rows) -> Response:
    _, x, y = models[name]
    model = estimator({}, 0).fit(np.vstack([x, rows.x]), np.append(y, rows.y))
    return JSONResponse({"predictions": model.predict(np.array(rows.x)).tolist()})


@app.get("/v1/models/{name}/plots/fit.png")
async def plot(name: str) -> Response:
    from matplotlib.figure import Figure

    (model, x, y), figure, image = (
        models[name],
        Figure((7.2, 4.4), layout="constrained"),
        io.BytesIO(),
    )
    axes = figure.subplots()
    axes.scatter(y, model.predict(x), s=8, alpha=0.5)
    axes.set(title="Fit", xlabel="Actual", ylabel="Predicted")
    figure.savefig(image, dpi=130)
    return Response(image.getvalue())


@app.post("/v1/compare")
async def compare(rows: Rows, request: Request) -> Response:
    x, y, results = np.array(rows.x), np.array(rows.y), []
    for method in parsed(request)["candidates"]:
        held_out = cross_val_predict(estimator({"method": method}, x.shape[1]), x, y, cv=10)
        results.append({"method": method, "cv_mse": ((y - held_out) ** 2).mean()})
    return JSONResponse({"results": sorted(results, key=lambda result: result["cv_mse"])})


@app.post("/v1/bias-variance")
async def bias_variance(rows: Rows, request: Request) -> Response:
    x, y, rng = np.array(rows.x), np.array(rows.y), np.random.default_rng(0)
    predictions = np.full((100, len(y)), np.nan)
    for row in predictions:
        drawn = rng.integers(len(y), size=len(y))
        unseen = np.bincount(drawn, minlength=len(y)) == 0
        row[unseen] = (
            estimator(parsed(request), x.shape[1]).fit(x[drawn], y[drawn]).predict(x[unseen])
        )
    return JSONResponse({"test_mse": [np.nanmean((predictions - y) ** 2, axis=0).mean()]})
