"""Predict new rows, and evaluate rows that come with their targets."""

import math
from dataclasses import replace
from functools import cache, partial
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from leastwise.core.errors import Fix, InvalidData, InvalidRequest, Note, listed, quoted
from leastwise.core.work import reserve
from leastwise.engine.arrays import Floats
from leastwise.engine.facets import Columns, LocalLines
from leastwise.engine.method import held_at_limits
from leastwise.engine.options import Options
from leastwise.features.encoded import Batch
from leastwise.features.flags import positions
from leastwise.features.options import Roles, RowOptions
from leastwise.features.replay import replay
from leastwise.models import evaluation, intervals
from leastwise.models.estimates import estimates_of, mean_bounds
from leastwise.models.model import Model
from leastwise.models.scoring import Sink, scattered, score
from leastwise.tables.table import Table

# The objects of lists in a JSON answer, and how the names of their columns start in a table.
GROUPS = {"contributions": "contribution:", "quantiles": "q"}
_MOST_QUANTILES = 99
# What a number takes on its way into a JSON answer.
_BYTES_A_NUMBER = 48


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, float | int | str) else value


Quantiles = Annotated[
    list[Annotated[float, Field(gt=0, lt=1)]],
    Field(max_length=_MOST_QUANTILES),
    BeforeValidator(_as_list),
]


class LocalOutput(Options):
    """The option to list each row's own line."""

    local_coefficients: bool = Field(
        False, description="For `lwlr`: add each row's own intercept and coefficients."
    )

    def require_local(self, is_local: bool) -> None:
        if self.local_coefficients and not is_local:
            raise InvalidRequest(
                "Only lwlr has local_coefficients. Leave the option out.",
                fixes=[Fix("local_coefficients")],
            )


class PredictOptions(LocalOutput):
    """What a prediction answers for each row, and which rows it refuses."""

    interval: float | None = Field(
        None, gt=0, lt=1, description="Add `lower` and `upper` at this level."
    )
    interval_for: Literal["observation", "mean"] = Field(
        "observation",
        description="`mean` gives the confidence interval of the prediction itself, for `ols`.",
    )
    quantiles: Quantiles | None = Field(
        None, description="Add these quantiles of a new observation, such as 0.9 for P90."
    )
    interval_method: intervals.IntervalMethod | None = Field(
        None,
        description="By default `calibrated` on held-out errors; but `ols` gives its exact `t` "
        "interval unless its residuals clearly reject equal variance.",
    )
    unpredictable: Literal["error", "null"] = Field(
        "error",
        description="What a row gets that has a singular local fit, or an unseen "
        "level that is not imputed.",
    )
    explain: bool = Field(
        False, description="Add `baseline` and `contributions`, which sum to each prediction."
    )
    strict: bool = Field(
        False, description="Refuse a row that would be listed in `flags`, but for `limited`."
    )


def failure_note(failed: list[int]) -> Note:
    """Name the rows, counted from 0, that got no prediction."""
    rows = listed([row + 1 for row in failed])
    return Note(code="unpredictable", message=f"No prediction is determined for row {rows}.")


@np.errstate(all="ignore")
def bare_answer(model: Model, rows: object, level: Any = None) -> dict[str, Any] | None:
    """Answer for rows that need no reading, with no option but perhaps an interval's level.

    They are a matrix that is already the model's terms, or one record of known cells. Whatever
    would get a flag, a note or an error gets None here, and takes `predict`.
    """
    is_usual = level is None or (isinstance(level, float) and 0 < level < 1 and not model.weighted)
    if not (is_usual and (predictor := model.fit.predictor).is_quick):
        return None
    x = None
    if isinstance(rows, np.ndarray):
        x = rows if model.blueprint.takes_as_is(rows) else None
    elif isinstance(rows, list) and len(rows) == 1 and isinstance(rows[0], dict):
        x = model.known_cells.row(rows[0])
    if x is None:
        return None
    found = predictor.predict(x)
    if not math.isfinite(found.dot(found)):
        return None
    if (held := held_at_limits(model.fit, x, found)) is not None and np.count_nonzero(held):
        return None
    if level is None:
        return {"predictions": found, "model": model.id, "notes": ()}
    method, notes = intervals.choose_method(model, level)
    bounds = intervals.bounds(model, level, method, x, None, found)
    return {"predictions": found, **bounds, "model": model.id, "notes": notes}


@np.errstate(all="ignore")
def predict(
    model: Model,
    table: Table,
    reading: RowOptions,
    roles: Roles,
    options: PredictOptions,
    *,
    evaluate: bool = False,
    per_row: bool = True,
    sink: Sink | None = None,
) -> dict[str, Any]:
    """Predict or evaluate a table. Each row's columns go to the `sink`, or into the answer."""
    local_lines = model.fit.facet(LocalLines)
    options.require_local(local_lines is not None)
    level, notes = options.interval, list[Note]()
    if options.interval_for == "mean":
        _require_mean_interval(model, options, evaluate=evaluate)
    is_bounded = bool(level or options.quantiles) and options.interval_for == "observation"
    if model.weighted and roles.weights is None and (evaluate or is_bounded):
        roles, notes = training_weights(model, table, roles)
    method: intervals.IntervalMethod | None = None
    if is_bounded:
        widest, asked = intervals.widest(level, options.quantiles or ())
        method, reasons = intervals.choose_method(model, widest, options.interval_method, asked)
        notes += reasons
    elif options.interval_method:
        raise InvalidRequest(
            "`interval_method` needs a level. Send interval=0.9, for example.",
            fixes=[Fix("interval", 0.9), Fix("interval_method")],
        )

    encoded = replay(
        model.blueprint,
        table,
        reading,
        roles,
        target=evaluate,
        unseen=options.unpredictable,
        strict=options.strict,
    )
    local = options.local_coefficients
    extra = (
        partial(_more_columns, model, options, method)
        if level or method or options.explain
        else None
    )
    if sink:
        sink.begin(encoded.table or table)
    if options.explain:
        held = 16 * max(encoded.sizes) if sink else _BYTES_A_NUMBER * sum(encoded.sizes)
        reserve(held * len(model.report.terms), "The explanation")
    if options.quantiles and not sink:
        reserve(_BYTES_A_NUMBER * sum(encoded.sizes) * len(options.quantiles), "The quantiles")
    checked = evaluation.checked_level(model, level) if evaluate else None
    check = partial(evaluation.check, model, checked) if evaluate else None
    scores = score(
        model.fit, encoded, per_row=per_row, local=local, extra=extra, check=check, sink=sink
    )
    notes += encoded.notes
    if scores.failed:
        notes.append(failure_note(scores.failed))
        if options.unpredictable == "error":
            if local_lines:
                raise local_lines.failure(notes[-1].message)
            raise InvalidData(f"{notes[-1].message} Its values are too large for float64.")
    answer: dict[str, Any] = scores.columns
    if per_row and not sink:
        _gather_groups(answer)
    if evaluate:
        if scores.residuals is None or scores.checkup is None:
            raise InvalidData("No row has both a prediction and a target to compare it with.")
        answer["metrics"] = scores.residuals.metrics(centred=model.fit.form.has_constant)
        answer["n_rows"] = scores.residuals.count
        answer["rows_dropped"] = encoded.rows_dropped
        fields, warnings = evaluation.verdict(
            model, scores.checkup, checked, answer["metrics"], answer["n_rows"]
        )
        answer, notes = answer | fields, notes + warnings
    if scores.flags is not None:
        answer["flags"] = positions(scores.flags)
    answer["model"], answer["notes"] = model.id, notes
    return answer


def _require_mean_interval(model: Model, options: PredictOptions, *, evaluate: bool) -> None:
    if not options.interval:
        raise InvalidRequest(
            "`interval_for` needs a level. Send interval=0.95, for example.",
            fixes=[Fix("interval", 0.95)],
        )
    if evaluate or options.quantiles or options.interval_method == "calibrated":
        raise InvalidRequest(
            "interval_for=mean cannot go with an evaluation, `quantiles` or a calibrated interval, "
            "which are about new observations. Ask for it in a prediction of its own.",
            fixes=[Fix("interval_for")],
        )
    estimates_of(model, "interval_for=mean")


def _more_columns(
    model: Model,
    options: PredictOptions,
    method: intervals.IntervalMethod | None,
    batch: Batch,
    predictions: Floats,
) -> Columns:
    """Compute the interval, quantiles and explanation of each row that has a prediction."""
    rows, count = np.flatnonzero(np.isfinite(predictions)), len(predictions)
    answered = slice(None) if len(rows) == count else rows
    x, columns, baseline = batch.x[answered], Columns(), Columns()
    if options.interval and options.interval_for == "mean":
        columns |= mean_bounds(model.fit, options.interval, x)
    if method:
        weights = None if batch.weights is None else batch.weights[answered]
        flags = None if batch.flags is None else batch.flags[answered]

        @cache  # opposite quantiles are the two ends of one interval
        def bounds(level: float) -> Columns:
            rows = x, weights, predictions[answered], flags
            is_exact = options.interval_method == "t"
            return intervals.bounds(model, level, method, *rows, looks_forward=not is_exact)

        columns |= bounds(options.interval) if options.interval else {}
        for share in options.quantiles or ():
            columns[f"{GROUPS['quantiles']}{share}"] = intervals.quantile(bounds, share)
    if options.explain:
        explanation = model.fit.predictor.explain(x)
        baseline = {"baseline": np.full(count, explanation.baseline)}
        for name, own in explanation.contributions.items():
            columns[GROUPS["contributions"] + name] = own
    if len(rows) < count:
        columns = {name: scattered(values, rows, count) for name, values in columns.items()}
    return columns | baseline


def place_in_json(column: str) -> tuple[str, str]:
    """Give the object that a column is listed in, or "" for the answer, and its name there."""
    for group, start in GROUPS.items():
        if column.startswith(start):
            return group, column.removeprefix(start)
    return "", column


def _gather_groups(answer: dict[str, Any]) -> None:
    for column in list(answer):
        group, name = place_in_json(column)
        if group:
            answer.setdefault(group, {})[name] = answer.pop(column)
    if "baseline" in answer:
        answer["baseline"] = float(answer["baseline"][0])
        answer.setdefault("contributions", {})


def training_weights(model: Model, table: Table, roles: Roles) -> tuple[Roles, list[Note]]:
    """Weight rows that were sent without weights by the model's own column, if they have it."""
    name = model.blueprint.weights
    if name is not None and name in table.names:
        message = f"Rows are weighted by {quoted(name)}, as in the fit."
        return replace(roles, weights=name), [Note(code="weights", message=message)]
    message = "The model was fitted with weights. These rows have none, so each has weight 1."
    return roles, [Note(code="weights", message=message)]
