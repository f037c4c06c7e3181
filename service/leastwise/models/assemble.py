"""Finish a tuned fit: measure it on its rows, and put the model and its report together."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

import numpy as np
from pydantic import Field

from leastwise.engine.arrays import Floats, defined
from leastwise.engine.data.dataset import sample_positions
from leastwise.engine.data.rows import Rows
from leastwise.engine.data.summary import Summary
from leastwise.engine.inference import Design, Inference, infer
from leastwise.engine.linalg.problem import is_constant, rounding_rss
from leastwise.engine.linalg.refine import refine
from leastwise.engine.linear import LinearFits
from leastwise.engine.methods import Method
from leastwise.engine.methods.lwlr import Kernels
from leastwise.engine.methods.ols import Ols
from leastwise.engine.metrics import Residuals, has_constant
from leastwise.engine.options import Options
from leastwise.engine.validation.tuning import Tuned
from leastwise.errors import InvalidData, InvalidRequest, Note, SingularMatrix, listed
from leastwise.features.encoded import Batch
from leastwise.models.model import Model, Sample, new_id
from leastwise.models.predict import LocalOutput, failure_note
from leastwise.models.report import Report, Result
from leastwise.models.scoring import Columns, Scores, predict_rows, score
from leastwise.models.study import Training

_SAMPLE_ROWS = 1_000


class Listed(Options):
    predictions: bool = Field(True, description="False leaves the predictions out.")


class RowOutput(Listed, LocalOutput):
    pass


class FitOutput(RowOutput):
    diagnostics: bool = Field(
        False, description="For `ols`: add each row's residual, leverage and Cook's distance."
    )

    def require_method(self, method: Method | None) -> None:
        self.require_local(method is not None and method.needs_rows)
        if self.diagnostics and not isinstance(method, Ols):
            raise InvalidRequest("Only ols has diagnostics. Leave the option out.")


def assemble(
    training: Training,
    tuned: Tuned,
    output: FitOutput,
    *,
    params: dict[str, Any],
    notes: Sequence[Note] = (),
    comparison: list[Result] | None = None,
    parent: Model | None = None,
) -> tuple[Model, dict[str, Any]]:
    """With a `parent`, `training` holds only the rows that came after it."""
    method, summary, terms = tuned.method, tuned.whole.summary, training.blueprint.terms
    notes = [*training.encoded.notes, *tuned.notes, *notes]
    predictor, design, exact_rss = tuned.fit, None, None
    assert isinstance(predictor, LinearFits | Kernels)
    if isinstance(method, Ols) and isinstance(predictor, LinearFits):
        design = method.design(tuned.whole)
        if parent is None:
            predictor, exact_rss = refine(design.fit, predictor, training.data)
    line = predictor if isinstance(predictor, LinearFits) else None

    # Local fits are dear, so they are measured on the sample unless every row is wanted anyway.
    per_row = output.predictions or output.diagnostics or output.local_coefficients
    scores = Scores()
    if per_row or (line and parent is None):
        extra = partial(_leverage, design) if design and output.diagnostics else None
        local = output.local_coefficients
        scores = score(predictor, training.encoded, per_row=per_row, local=local, extra=extra)
        notes += [failure_note(scores.failed)] if scores.failed else []
    residuals = None if parent else scores.residuals
    sampled = training.data.like(tuned.whole.rows()) if line is None else training.data
    some = sampled.sample(_SAMPLE_ROWS)
    if per_row and parent is None and training.encoded.counts == training.encoded.sizes:
        fitted = scores.columns["predictions"][sample_positions(summary.count, _SAMPLE_ROWS)]
    else:
        fitted = predict_rows(predictor, some.x)["predictions"]
    sample = _sample(tuned, some, fitted)
    share = 1.0
    if residuals is None and line:
        residuals = Residuals.from_summary(line, summary)
    elif residuals is None:
        residuals = Residuals.of(sample.fitted, sample.actual, sample.weights)
        share = residuals.summary.weight / summary.weight
        if len(sample.actual) < summary.count:
            message = (
                f"The metrics are estimates from a seeded sample of {len(sample.actual):,} rows."
            )
            notes.append(Note(code="sampled", message=message))
    centred = has_constant(summary, intercept=method.intercept)
    if training.blueprint.levels and not centred:
        message = (
            f"Without an intercept, the first level of {listed(list(training.blueprint.levels))} "
            "has no term, so its effect is fixed at 0. Keep the intercept to estimate it."
        )
        notes.append(Note(code="baseline_at_zero", message=message))
    metrics = residuals.metrics(centred=centred, exact_rss=exact_rss, share=share)
    if metrics.rss is None or (
        line and not np.isfinite(line.dense(len(terms), scaled=True) + line.intercepts).all()
    ):
        raise _overflow()
    notes += _cancellation_notes(line, summary) if line else []

    inference, path = None, tuned.path
    if design and line and isinstance(method, Ols):
        rows_at_hand = None if parent else training
        inference = _inference(method, design, line, terms, metrics.rss, rows_at_hand, notes)
    if line is None and share == 1:
        path = replace(
            path, rss=np.where(np.arange(len(path.rss)) == path.chosen, metrics.rss, path.rss)
        )
    report = Report(
        id=new_id(),
        created_at=datetime.now(UTC),
        method=method.method,
        params=params,
        target=training.blueprint.target,
        features=training.blueprint.features,
        terms=terms,
        intercept=float(line.intercepts[0]) if line else None,
        coefficients=line.dense(len(terms))[0].tolist() if line else None,
        scaled_coefficients=line.dense(len(terms), scaled=True)[0].tolist() if line else None,
        metrics=metrics,
        n_rows=summary.count,
        rows_dropped=training.encoded.rows_dropped + (parent.report.rows_dropped if parent else 0),
        cv_mse=defined(path.cv_mse[path.chosen]),
        cv_se=defined(path.cv_se[path.chosen]),
        inference=inference,
        comparison=comparison,
        parent=parent.id if parent else None,
        notes=notes,
    )
    rows = None if line else tuned.whole.rows()
    model = Model.model_construct(
        format=1,
        report=report,
        method=method,  # type: ignore[arg-type]
        encoding=training.blueprint,
        summary=summary,
        weighted=training.weighted,
        line=line,
        rows=None if rows is None else Rows(rows.x, rows.y, rows.weights),
        path=path if method.parameter else None,
        held_out=None if design or (parent and line) else np.sort(np.abs(tuned.held_out)),
        sample=sample,
    )
    return model, _row_output(scores.columns, output, design, metrics.rss)


def _overflow() -> InvalidData:
    return InvalidData("The fit overflows float64. Rescale the data, or use a smaller step.")


def _cancellation_notes(line: LinearFits, summary: Summary) -> list[Note]:
    """Nearly dependent terms get huge coefficients, whose products cancel in a prediction."""
    if (digits := line.digits(summary)) >= 6:
        return []
    message = (
        f"The terms are so nearly dependent that predictions keep only about {digits} digits. "
        "Leave out the terms with the largest scaled coefficients, or use ridge."
    )
    return [Note(code="ill_conditioned", message=message)]


def _sample(tuned: Tuned, rows: Rows, fitted: Floats) -> Sample:
    known = np.flatnonzero(np.isfinite(fitted))
    if not len(known):
        if isinstance(tuned.fit, LinearFits):
            raise _overflow()
        raise SingularMatrix("No row's local fit is determined. Use a larger k, or fewer terms.")
    weights = None if rows.weights is None else rows.weights[known]
    sample = Sample(rows.y[known], fitted[known], weights)
    varying = ~is_constant(tuned.whole.summary)[:-1]
    varying[list(tuned.whole.design.derived)] = False
    if varying.sum() != 1:
        return sample
    term = int(varying.argmax())
    return replace(sample, term=term, x=rows.x[known, term], row=rows.x[0].copy())


def _inference(
    method: Ols,
    design: Design,
    line: LinearFits,
    terms: list[str],
    rss: float,
    training: Training | None,
    notes: list[Note],
) -> Inference:
    robust = None
    if method.covariance == "hc3":
        unknown = np.full_like(design.to_estimates, np.nan)
        robust = design.hc3(line, training.data) if training else unknown
        if training and np.isnan(robust).any():
            message = (
                "HC3 errors are undefined: a row has leverage 1, as when it is alone in a level."
            )
            notes.append(Note(code="hc3_undefined", message=message))
    if rss <= rounding_rss(design.fit.problem.summary):
        message = "The fit is exact to rounding, so standard errors and p-values say nothing."
        notes.append(Note(code="exact_fit", message=message))
    return infer(design, line, terms, rss, robust)


def _leverage(design: Design, batch: Batch, predictions: Floats) -> Columns:
    assert batch.y is not None
    weights = np.ones(len(batch.y)) if batch.weights is None else batch.weights
    if batch.usable is not None:
        weights = np.where(batch.usable, weights, np.nan)
    leverage = weights * design.variance(batch.x)
    return {"residuals": batch.y - predictions, "leverage": leverage, "weights": weights}


def _row_output(
    columns: Columns, output: FitOutput, design: Design | None, rss: float
) -> dict[str, Any]:
    answer: dict[str, Any] = dict(columns)
    if design and output.diagnostics:
        residuals, leverage = answer.pop("residuals"), answer.pop("leverage")
        distance = design.cooks_distance(leverage, answer.pop("weights") * residuals**2, rss)
        answer["diagnostics"] = {
            "residuals": residuals,
            "leverage": leverage,
            "cooks_distance": distance,
        }
    if not output.predictions:
        answer.pop("predictions", None)
    return answer
