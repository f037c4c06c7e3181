"""Measure a tuned fit on its rows, and put the model and its report together."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

import numpy as np
from pydantic import Field

from leastwise.core.errors import Fix, InvalidData, InvalidRequest, Note, SingularMatrix, listed
from leastwise.engine.arrays import Floats, defined
from leastwise.engine.data.dataset import sample_positions
from leastwise.engine.data.rows import Rows
from leastwise.engine.facets import (
    Coefficients,
    Columns,
    ExactInference,
    KnownResiduals,
    LocalLines,
)
from leastwise.engine.method import Fit, Method, Tuned, facet_of
from leastwise.engine.metrics import Residuals
from leastwise.engine.options import Options
from leastwise.engine.response.family import GAUSSIAN
from leastwise.features.encoded import Batch
from leastwise.models import cautions
from leastwise.models.drift import Distribution
from leastwise.models.forward import Forward
from leastwise.models.held_out import calibrate
from leastwise.models.model import Model, new_id
from leastwise.models.predict import LocalOutput, failure_note
from leastwise.models.report import Report, Result
from leastwise.models.sample import Sample
from leastwise.models.scoring import Scores, score
from leastwise.models.training import Training

_SAMPLE_ROWS, _MOST_DEAR_ROWS = 1_000, 100_000
_DIAGNOSTICS = ("residuals", "leverage", "cooks_distance")


class Listed(Options):
    """The option to leave out the answer for each row."""

    predictions: bool = Field(True, description="False leaves the predictions out.")


class RowOutput(Listed, LocalOutput):
    """What an update answers for each row."""


class FitOutput(RowOutput):
    """What a fit answers for each row."""

    diagnostics: bool = Field(
        False, description="For `ols`: add each row's residual, leverage and Cook's distance."
    )

    @property
    def per_row(self) -> bool:
        return self.predictions or self.diagnostics or self.local_coefficients

    def require_method(self, method: Method | None) -> None:
        self.require_local(method is not None and method.is_local)
        if self.diagnostics and not (method and method.has_diagnostics):
            raise InvalidRequest(
                "Only ols has diagnostics. Leave the option out.", fixes=[Fix("diagnostics")]
            )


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
    """Make the model, and the answer for each row. With a `parent`, `training` has the new rows."""
    method, blueprint, path = tuned.method, training.blueprint, tuned.path
    notes = [*training.encoded.notes, *tuned.notes, *notes]
    fit = tuned.fit if parent else tuned.fit.finish(training.data)
    if output.diagnostics and not fit.facet(ExactInference):
        raise InvalidRequest(
            "Diagnostics are for plain least squares, with no family, offset or signs. Leave the "
            "option out.",
            fixes=[Fix("diagnostics")],
        )
    n_rows = training.data.count + (parent.report.n_rows if parent else 0)

    # A fit that is dear to predict with is measured on the sample, unless every row is wanted.
    is_dear = fit.facet(LocalLines) or (method.has_centres and n_rows > _MOST_DEAR_ROWS)
    scores = Scores()
    if output.per_row or not (is_dear or parent):
        extra = partial(_diagnostics, fit) if output.diagnostics else None
        local = output.local_coefficients
        scores = score(fit, training.encoded, per_row=output.per_row, local=local, extra=extra)
        notes += [failure_note(scores.failed)] if scores.failed else []
    rows, fitted = _fitted_sample(training, fit, {} if parent else scores.columns)

    residuals, share = None if parent else scores.residuals, 1.0
    if residuals is None and (known := fit.facet(KnownResiduals)):
        residuals = known.residuals()
    if residuals is None:
        residuals = Residuals.of(fitted, rows.y, rows.weights, fit.family)
        share = residuals.summary.weight / path.weight
        if len(rows) < n_rows:
            message = f"The metrics are estimates from a seeded sample of {len(rows):,} rows."
            notes.append(Note(code="sampled", message=message))
    if blueprint.view.intercept and blueprint.categories and not fit.has_constant:
        message = (
            f"Without an intercept, the first level of {listed(list(blueprint.categories))} "
            "has no term, so its effect is fixed at 0. Keep the intercept to estimate it."
        )
        notes.append(Note(code="baseline_at_zero", message=message))
    coefficients = _coefficients(fit, len(blueprint.terms))
    description = fit.describe(None if parent else training.data)
    if description.options:
        method, params = method.with_options(**description.options), params | description.options
    metrics = residuals.metrics(
        centred=fit.has_constant, exact_rss=description.exact_rss, share=share
    )
    if parent and (loss := parent.report.metrics.deviance) and description.added_loss is not None:
        metrics = metrics.model_copy(update={"deviance": loss + description.added_loss})
    if metrics.rss is None:
        raise _overflow()
    if path.lines is None and share == 1 and not tuned.own_error:  # its RSS may be from a sample
        is_chosen = np.arange(len(path.rss)) == path.chosen
        loss = metrics.rss if metrics.deviance is None else metrics.deviance
        path = replace(path, rss=np.where(is_chosen, loss, path.rss))

    calibration = calibrate(tuned, fit, training.data, rows, parent)
    if forward := None if parent else Forward.of(training, tuned, fit):
        calibration, notes = replace(calibration, later=forward.later), [*notes, forward.note]
    cv_mse, cv_se = map(defined, tuned.error)
    held_out_mse = calibration.mse if cv_mse is None else cv_mse
    is_squared = fit.family == GAUSSIAN
    if (
        is_squared
        and not parent
        and (flattery := cautions.flattery_note(metrics, held_out_mse, n_rows))
    ):
        notes, cv_mse = [*notes, flattery], held_out_mse

    if not parent:
        notes += cautions.outlier_notes(scores.furthest, n_rows, rows, fitted, fit.link)
        if all(note.code != "ill_conditioned" for note in description.notes):
            notes += cautions.collinear_notes(description.inference, training.data)
        notes += cautions.leak_notes(rows, training.data.design, metrics)
    report = Report(
        id=new_id(),
        created_at=datetime.now(UTC),
        method=method.method,
        params=params,
        target=blueprint.target,
        features=blueprint.reported_features,
        terms=blueprint.terms,
        **coefficients,
        effects=description.effects,
        metrics=metrics,
        n_rows=n_rows,
        rows_dropped=training.encoded.rows_dropped + (parent.report.rows_dropped if parent else 0),
        cv_mse=cv_mse,
        cv_se=cv_se,
        forecast=forward.test if forward else None,
        inference=description.inference,
        comparison=comparison,
        parent=parent.id if parent else None,
        notes=notes + description.notes,
    )
    model = Model(
        report=report,
        method=method,
        blueprint=blueprint,
        fit=fit,
        weighted=training.weighted,
        path=path if method.parameter else None,
        calibration=calibration,
        sample=Sample.of(rows, fitted, training.data.design),
        distribution=_distribution(training, rows, parent),
    )
    return model, _row_output(scores.columns, output)


def _overflow() -> InvalidData:
    return InvalidData("The fit overflows float64. Rescale the data, or use a smaller step.")


def _fitted_sample(training: Training, fit: Fit, scored: Columns) -> tuple[Rows, Floats]:
    """Draw some training rows that have a fitted value, and give those values too."""
    local = fit.facet(LocalLines)
    data = training.data.like(kept) if local and (kept := local.kept_rows) else training.data
    rows = data.sample(_SAMPLE_ROWS)
    if scored and training.encoded.counts == training.encoded.sizes:
        fitted = scored["predictions"][sample_positions(data.count, _SAMPLE_ROWS)]
    else:
        fitted = fit.predict(rows.x)
    known = np.flatnonzero(np.isfinite(fitted))
    if not len(known):
        if local is None:
            raise _overflow()
        raise SingularMatrix("No row's local fit is determined. Use a larger k, or fewer terms.")
    return (rows, fitted) if len(known) == len(rows) else (rows.take(known), fitted[known])


def _distribution(training: Training, sample: Rows, parent: Model | None) -> Distribution | None:
    if parent is None or parent.fit.facet(LocalLines):  # then the sample is of all the rows
        return Distribution.of(sample.x)
    if parent.distribution is None:
        return None
    share = training.data.count / (training.data.count + parent.report.n_rows)
    return parent.distribution.updated(
        sample.x, share, parent.blueprint.design, training.data.design
    )


def _coefficients(fit: Fit, n_terms: int) -> dict[str, Any]:
    if (found := fit.facet(Coefficients)) is None:
        return {"intercept": None, "coefficients": None, "scaled_coefficients": None}
    line = found.line
    scaled = line.dense(n_terms, scaled=True)[0]
    if not np.isfinite(scaled + line.intercepts).all():
        raise _overflow()
    return {
        "intercept": float(line.intercepts[0]),
        "coefficients": line.dense(n_terms)[0].tolist(),
        "scaled_coefficients": scaled.tolist(),
    }


def _diagnostics(fit: Fit, batch: Batch, predictions: Floats) -> Columns:
    """Compute a batch's diagnostics. A row that did not count in the fit has no leverage."""
    assert batch.y is not None
    rows = Rows(batch.x, np.where(np.isnan(predictions), np.nan, batch.y), batch.weights)
    if batch.usable is not None:
        rows = replace(rows, weights=np.where(batch.usable, rows.w, np.nan))
    return facet_of(fit, ExactInference).diagnostics(rows)


def _row_output(columns: Columns, output: FitOutput) -> dict[str, Any]:
    answer: dict[str, Any] = dict(columns)
    if output.diagnostics:
        answer["diagnostics"] = {name: answer.pop(name) for name in _DIAGNOSTICS}
    if not output.predictions:
        answer.pop("predictions", None)
    return answer
