"""Put a model and its report together, from a tuned fit and its rows."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import numpy as np

from leastwise.core.errors import Note
from leastwise.engine.arrays import defined
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.rows import Rows
from leastwise.engine.facets import Coefficients, LocalLines
from leastwise.engine.method import Fit, Tuned
from leastwise.engine.metrics import Metrics
from leastwise.engine.response.family import GAUSSIAN
from leastwise.engine.results import Description, Path
from leastwise.models import cautions
from leastwise.models.drift import Distribution
from leastwise.models.forward import Forward
from leastwise.models.held_out import calibrate
from leastwise.models.measurement import FitOutput, Measurement, overflow
from leastwise.models.model import Model, new_id
from leastwise.models.report import Report, Result
from leastwise.models.sample import Sample
from leastwise.models.training import Training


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
    data, blueprint, method = training.data, training.blueprint, tuned.method
    if not parent and (finished := tuned.fit.finish(data)) is not tuned.fit:
        tuned = replace(tuned, fit=finished)
    fit, n_rows = tuned.fit, data.count + (parent.report.n_rows if parent else 0)

    measured = Measurement.of(training, tuned, output, n_rows)
    coefficients = _coefficients(fit, len(blueprint.terms))
    description = fit.describe()
    metrics = _metrics(fit, measured, description, parent)
    calibration = calibrate(tuned, data, measured.sample, parent)
    cv_mse, cv_se = map(defined, tuned.error)

    notes = [*training.encoded.notes, *tuned.notes, *notes, *measured.notes]
    notes += cautions.baseline_notes(blueprint, fit)
    forward = None if parent else Forward.of(training, tuned, fit)
    if forward:
        calibration = replace(calibration, later=forward.later)
        notes.append(forward.note)
    if not parent:
        held_out_mse = calibration.mse if cv_mse is None else cv_mse
        is_squared = fit.form.family == GAUSSIAN
        if is_squared and (flattery := cautions.flattery_note(metrics, held_out_mse, n_rows)):
            notes, cv_mse = [*notes, flattery], held_out_mse
        notes += cautions.outlier_notes(measured, n_rows, fit.form.link)
        notes += cautions.collinear_notes(description, data)
        notes += cautions.leak_notes(measured.sample, data.design, metrics)

    report = Report(
        id=new_id(),
        created_at=datetime.now(UTC),
        method=method.method,
        params=params | description.options,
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
        method=method.with_options(**description.options) if description.options else method,
        blueprint=blueprint,
        fit=fit,
        weighted=training.weighted,
        path=_path(tuned, measured, metrics) if method.parameter else None,
        calibration=calibration,
        sample=Sample.of(measured.sample, measured.fitted, data.design),
        distribution=_distribution(data, measured.sample, parent),
    )
    return model, output.answer(measured.scores.columns)


def _coefficients(fit: Fit, n_terms: int) -> dict[str, Any]:
    if (found := fit.facet(Coefficients)) is None:
        return {"intercept": None, "coefficients": None, "scaled_coefficients": None}
    line = found.line
    scaled = line.dense(n_terms, scaled=True)[0]
    if not np.isfinite(scaled + line.intercepts).all():
        raise overflow()
    return {
        "intercept": float(line.intercepts[0]),
        "coefficients": line.dense(n_terms)[0].tolist(),
        "scaled_coefficients": scaled.tolist(),
    }


def _metrics(
    fit: Fit, measured: Measurement, description: Description, parent: Model | None
) -> Metrics:
    metrics = measured.residuals.metrics(
        centred=fit.form.has_constant, exact_rss=description.exact_rss, share=measured.share
    )
    if metrics.rss is None:
        raise overflow()
    if parent and (loss := parent.report.metrics.deviance) and description.added_loss is not None:
        return metrics.model_copy(update={"deviance": loss + description.added_loss})
    return metrics


def _path(tuned: Tuned, measured: Measurement, metrics: Metrics) -> Path:
    """Put the measured loss in a path that has no lines, as its own may be from a sample."""
    path = tuned.path
    if path.lines or measured.share != 1 or tuned.own_error:
        return path
    loss = metrics.rss if metrics.deviance is None else metrics.deviance
    is_chosen = np.arange(len(path.rss)) == path.chosen
    return replace(path, rss=np.where(is_chosen, np.array(loss, float), path.rss))


def _distribution(data: Dataset, sample: Rows, parent: Model | None) -> Distribution | None:
    if parent is None or parent.fit.facet(LocalLines):  # then the sample is of all the rows
        return Distribution.of(sample.x)
    if parent.distribution is None:
        return None
    share = data.count / (data.count + parent.report.n_rows)
    return parent.distribution.updated(sample.x, share, parent.blueprint.design, data.design)
