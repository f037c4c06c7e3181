"""A fit in words and tables, which the page, the command line and notebooks all show."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from leastwise.answers.display import TextTable, number, printable
from leastwise.engine.facets import Coefficients
from leastwise.engine.methods import METHODS
from leastwise.engine.metrics import Metrics
from leastwise.models.model import Model
from leastwise.models.options.sent import fields_of
from leastwise.models.report import Report, Result

# The heading and the significant digits of each column that the answers' tables have.
STYLES = {
    "term": ("Term", 0),
    "effect": ("Effect", 0),
    "hypothesis": ("Hypothesis", 0),
    "coefficient": ("Coefficient", 5),
    "scaled_coefficient": ("Scaled", 5),
    "estimate": ("Left less right", 5),
    "std_error": ("Std. error", 5),
    "lower": ("95% from", 5),
    "upper": ("to", 5),
    "p_value": ("p", 2),
    "f": ("F", 4),
    "df": ("Degrees of freedom", 3),
    "importance": ("Importance", 4),
    "rss": ("RSS", 5),
    "cv_mse": ("Held-out MSE", 5),
    "cv_se": ("Std. error", 5),
    "train_mse": ("Training MSE", 5),
    "test_mse": ("Test MSE", 5),
    "variance": ("Variance", 5),
    "bias2_plus_noise": ("Bias² + noise", 5),
    "bias2": ("Bias²", 5),
    "noise": ("Noise", 5),
}
_PLAIN_FIT = {"degree": 1, "interactions": False, "family": "gaussian"}


def overview(report: Report) -> list[TextTable | str]:
    """List a report's lines and tables, from its headline to its id."""
    tests = term_tests(report)
    if tests and set(tests.columns["term"]) <= set(report.terms):
        tests = None  # the coefficients' own tests say all that these do
    file = f" of {report.file_name}" if report.file_name and not report.parent else ""
    parts: list[TextTable | str | None] = [
        f"{printable(report.target, 100)}: {headline(report)}{file}",
        ranking(report.comparison or []),
        coefficients(report),
        tests,
        panel(report),
        f"{report.members:,} models, one for each {report.params['by']}" if report.members else "",
        in_a_row(errors(report.metrics) | _held_out(report)),
        report.description,
        f"Model {report.id}",
    ]
    return [part for part in parts if part]


def changed(method: str, params: Mapping[str, Any]) -> dict[str, Any]:
    """Find the method's options that are not at their defaults."""
    usual = METHODS[method].model_validate({})
    defaults = {name: usual.option(name) for name in fields_of(type(usual))}
    defaults |= usual.params | _PLAIN_FIT
    return {name: value for name, value in params.items() if defaults.get(name, value) != value}


def _settings(method: str, params: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{name}={number(value, 4) if isinstance(value, float) else value}"
        for name, value in changed(method, params).items()
    )


def headline(report: Report) -> str:
    chosen = _settings(report.method, report.params)
    return f"{report.method}{f' ({chosen})' if chosen else ''} on {report.n_rows:,} rows"


def importances(model: Model) -> dict[str, float]:
    """Give the standard deviation of each feature's or pair's effect, where the model knows it."""
    if model.report.effects:
        return {effect.name: effect.importance for effect in model.report.effects}
    line = model.fit.facet(Coefficients)
    return line.feature_spreads() if line else {}


def errors(found: Metrics) -> dict[str, str]:
    values = {"R²": found.r2, "Correlation": found.correlation, "RMSE": found.rmse}
    values |= {"MAE": found.mae, "RSS": found.rss}
    values |= {} if found.deviance is None else {"Deviance": found.deviance}
    return {name: number(value, 4) for name, value in values.items()}


def _held_out(report: Report) -> dict[str, str]:
    if report.cv_mse is None:
        return {}
    if loss := loss_name([report]):
        return {f"Held-out mean {loss}": number(report.cv_mse, 4)}
    return {"Held-out RMSE": number(report.cv_mse**0.5, 4)}


def in_a_row(figures: Mapping[str, str]) -> str:
    return "   ".join(f"{name} {value}" for name, value in figures.items())


def loss_name(fits: Sequence[Report | Result]) -> str | None:
    """Name what `cv_mse` holds for these fits, unless it is a squared error."""
    families = {
        fit.params.get("family", "quantile" if "quantile" in fit.params else "gaussian")
        for fit in fits
        if fit.cv_mse is not None
    }
    if len(families) != 1 or families <= {"gaussian", "auto"}:
        return None
    return "loss" if families <= {"huber", "quantile"} else "deviance"


def coefficients(report: Report) -> TextTable | None:
    """Tabulate each term, or each effect of an additive model."""
    columns: dict[str, Any]
    if found := report.inference:
        figures = {"coefficient": found.estimates, "std_error": found.std_errors}
        figures |= {"lower": found.lower, "upper": found.upper, "p_value": found.p_values}
        columns = {"term": found.terms} | {k: np.array(v, float) for k, v in figures.items()}
    elif report.effects is not None:
        keys = {"effect": "name", "importance": "importance", "df": "df"}
        columns = {name: [getattr(e, key) for e in report.effects] for name, key in keys.items()}
    elif report.coefficients is not None and report.scaled_coefficients is not None:
        columns = {
            "term": ["(intercept)", *report.terms],
            "coefficient": np.array([report.intercept, *report.coefficients], float),
            "scaled_coefficient": np.array([None, *report.scaled_coefficients], float),
        }
    else:
        return None
    return TextTable(columns, STYLES)


def term_tests(report: Report) -> TextTable | None:
    """Tabulate the test of each whole term, and of each first stage's instruments."""
    if not (found := report.inference):
        return None
    stages = [own | {"term": f"Instruments for {own['term']}"} for own in found.first_stage or ()]
    tests: list[Any] = [*(found.anova or ()), *stages]
    return TextTable(
        {key: [own[key] for own in tests] for key in ("term", "df", "f", "p_value")}, STYLES
    )


def panel(report: Report) -> str:
    """Say what `absorb`, `cluster` and the order of the rows did. It is empty without them."""
    if (found := report.inference) is None:
        return ""

    def counts(columns: Mapping[str, int]) -> str:
        return " and ".join(f"{printable(name, 40)} ({n:,})" for name, n in columns.items())

    parts = []
    if found.absorbed:
        within = number(found.within_r2, 4)
        parts.append(f"Effects of {counts(found.absorbed)}; within R² {within}.")
    if found.clusters:
        parts.append(f"Errors are clustered by {counts(found.clusters)}.")
    if found.durbin_watson is not None:
        parts.append(f"Durbin-Watson {number(found.durbin_watson, 3)}.")
    return " ".join(parts)


def ranking(results: Sequence[Result]) -> TextTable:
    columns = {
        "Method": [own.method for own in results],
        f"Held-out {loss_name(results) or 'MSE'}": [own.cv_mse for own in results],
        "Std. error": [own.cv_se for own in results],
        "Correlation": [own.correlation for own in results],
        "Options": [
            own.error.detail if own.error else _settings(own.method, own.params) for own in results
        ],
    }
    return TextTable(columns, digits=4)


def members(found: Sequence[Mapping[str, Any]], terms: Sequence[str]) -> TextTable:
    """Tabulate the members of a fit with `by`, with their coefficients of the first `terms`."""
    columns = {
        "Key": ["(missing)" if own["key"] is None else own["key"] for own in found],
        "Rows": [own["n_rows"] for own in found],
        "RMSE": [own["metrics"]["rmse"] for own in found],
    }
    if any(own["pooled"] for own in found):
        columns["Pooled"] = ["yes" * own["pooled"] for own in found]
    styles = {}
    if all(own["coefficients"] is not None for own in found):
        columns["(intercept)"] = [own["intercept"] for own in found]
        for place, term in enumerate(terms):
            columns[f"coefficient:{term}"] = [own["coefficients"][place] for own in found]
            styles[f"coefficient:{term}"] = term, 5
    return TextTable(columns, styles)
