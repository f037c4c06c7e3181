"""Answers as tables of text, which the page and the command line both show."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from leastwise.engine.facets import Coefficients
from leastwise.engine.methods import METHODS
from leastwise.engine.metrics import Metrics
from leastwise.models.model import Model
from leastwise.models.report import Report, Result
from leastwise.tables.names import repeated

_TERM_DEFAULTS = {"degree": 1, "interactions": False}
_MOST_DECIMALS, _LARGEST_SPELLED = 8, 1e15


@dataclass(frozen=True)
class Grid:
    header: list[str]
    rows: list[list[str]]
    text_columns: tuple[int, ...] = (0,)  # the rest hold numbers


def number(value: float | None, digits: int = 5) -> str:
    """A number for a table, to this many significant digits."""
    if value is None:
        return "–"
    return f"{value:.0f}" if 10 ** (digits - 1) <= abs(value) < 1e12 else f"{value:.{digits}g}"


def rounded(value: float | None, scale: float | None = None, *, signed: bool = False) -> str:
    """A number for a sentence, to the third digit of `scale`, or else of the value itself."""
    if value is None or not math.isfinite(value):
        return "–"
    decimals = 2 - math.floor(math.log10(scale or abs(value) or 100))
    value, sign = round(float(value), decimals) + 0.0, "+" if signed else ""
    if decimals > _MOST_DECIMALS or abs(value) >= _LARGEST_SPELLED:
        digits = decimals + 1 + math.floor(math.log10(abs(value) or 10.0**-decimals))
        return f"{value:{sign}.{min(max(digits, 1), 15)}g}"
    return f"{value:{sign if value else ''},.{max(decimals, 0)}f}"


def changed(method: str, params: Mapping[str, Any]) -> dict[str, Any]:
    """The method's options that are not at their defaults."""
    usual = METHODS[method].model_validate({})
    defaults = usual.model_dump() | usual.params | _TERM_DEFAULTS
    return {name: value for name, value in params.items() if defaults.get(name, value) != value}


def settings(method: str, params: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{name}={number(value, 4) if isinstance(value, float) else value}"
        for name, value in changed(method, params).items()
    )


def importances(model: Model) -> dict[str, float]:
    """The standard deviation of each feature's or pair's effect, where the model knows them."""
    if model.report.effects:
        return {effect.name: effect.importance for effect in model.report.effects}
    line = model.fit.facet(Coefficients)
    return line.feature_spreads() if line else {}


def headline(report: Report) -> str:
    chosen = settings(report.method, report.params)
    return f"{report.method}{f' ({chosen})' if chosen else ''} on {report.n_rows:,} rows"


def errors(found: Metrics) -> dict[str, str]:
    values = {"R²": found.r2, "Correlation": found.correlation, "RMSE": found.rmse}
    values |= {"MAE": found.mae, "RSS": found.rss}
    values |= {} if found.deviance is None else {"Deviance": found.deviance}
    return {name: number(value, 4) for name, value in values.items()}


def metrics(report: Report) -> dict[str, str]:
    held_out = {}
    if report.cv_mse is not None and (loss := loss_name([report.params])):
        held_out[f"Held-out mean {loss}"] = number(report.cv_mse, 4)
    elif report.cv_mse is not None:
        held_out["Held-out RMSE"] = number(report.cv_mse**0.5, 4)
    return errors(report.metrics) | held_out


def loss_name(params: Sequence[Mapping[str, Any]]) -> str | None:
    """Name what `cv_mse` holds for fits with these options, unless it is a squared error."""
    families = {
        own.get("family", "quantile" if "quantile" in own else "gaussian") for own in params
    }
    if len(families) != 1 or families <= {"gaussian", "auto"}:
        return None
    return "loss" if families <= {"huber", "quantile"} else "deviance"


def coefficients(report: Report) -> Grid | None:
    if found := report.inference:
        columns = (found.estimates, found.std_errors, found.lower, found.upper, found.p_values)
        rows = [
            [term, *map(number, values), number(p, 2)]
            for term, *values, p in zip(found.terms, *columns, strict=True)
        ]
        return Grid(["Term", "Coefficient", "Std. error", "95% from", "to", "p"], rows)
    if report.effects is not None:
        rows = [[e.name, number(e.importance, 4), number(e.df, 3)] for e in report.effects]
        return Grid(["Effect", "Importance", "Degrees of freedom"], rows)
    if report.coefficients is None or report.scaled_coefficients is None:
        return None
    terms = zip(report.terms, report.coefficients, report.scaled_coefficients, strict=True)
    rows = [[term, number(value), number(scaled)] for term, value, scaled in terms]
    return Grid(
        ["Term", "Coefficient", "Scaled"], [["(intercept)", number(report.intercept), ""], *rows]
    )


def term_tests(report: Report) -> Grid | None:
    """Tabulate the test of each whole term, and of each first stage's instruments."""
    if not (found := report.inference):
        return None
    stages = [own | {"term": f"Instruments for {own['term']}"} for own in found.first_stage or ()]
    if not (tests := [*(found.anova or ()), *stages]):
        return None
    rows = [[t["term"], str(t["df"]), number(t["f"], 4), number(t["p_value"], 2)] for t in tests]
    return Grid(["Term", "Degrees of freedom", "F", "p"], rows)


def panel(report: Report) -> str:
    """Say what `absorb`, `cluster` and the order of the rows did. It is empty without them."""
    if (found := report.inference) is None:
        return ""

    def counts(columns: Mapping[str, int]) -> str:
        return " and ".join(f"{printable(name, 40)} ({n:,})" for name, n in columns.items())

    parts = []
    if found.absorbed:
        parts.append(
            f"Effects of {counts(found.absorbed)}; within R² {number(found.within_r2, 4)}."
        )
    if found.clusters:
        parts.append(f"Errors are clustered by {counts(found.clusters)}.")
    if found.durbin_watson is not None:
        parts.append(f"Durbin-Watson {number(found.durbin_watson, 3)}.")
    return " ".join(parts)


def ranking(results: Sequence[Result]) -> Grid:
    rows = [
        [
            result.method,
            *(number(value, 4) for value in (result.cv_mse, result.cv_se, result.correlation)),
            result.error.detail if result.error else settings(result.method, result.params),
        ]
        for result in results
    ]
    loss = loss_name([result.params for result in results if not result.error]) or "MSE"
    return Grid(
        ["Method", f"Held-out {loss}", "Std. error", "Correlation", "Options"], rows, (0, 4)
    )


def printable(text: str, limit: int) -> str:
    """A user's text on one line, without the control characters that terminals and XML act on."""
    shown = text if len(text) <= limit else f"{text[: limit * 2 // 3]}…{text[1 - limit // 3 :]}"
    return "".join(c if c.isprintable() else " " for c in shown)


def distinguished(texts: Sequence[str], limit: int) -> list[str]:
    """Shorten texts as `printable` does. Those that would then be alike show where they differ."""
    shown = [printable(text, limit) for text in texts]
    for cut in repeated(shown):
        places = [place for place, own in enumerate(shown) if own == cut]
        letters = enumerate(zip_longest(*(texts[place] for place in places)))
        start = max(0, next((at for at, own in letters if len({*own}) > 1), 0) - limit // 4)
        for place in places:
            head = texts[place][: min(start, limit // 4)] + "…" * (start > limit // 4)
            rest = texts[place][start:]
            room = limit - len(head)
            shown[place] = printable(
                head + (rest if len(rest) <= room else rest[: room - 1] + "…"), limit
            )
    alike = repeated(shown)
    return [f"{own} ({place + 1})" if own in alike else own for place, own in enumerate(shown)]
