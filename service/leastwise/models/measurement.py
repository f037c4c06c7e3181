"""A fit's predictions and errors on its own training rows, and what a request may ask of them."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from pydantic import Field

from leastwise.core.errors import Fix, InvalidData, InvalidRequest, Note, SingularMatrix
from leastwise.engine.arrays import Floats
from leastwise.engine.data.dataset import sample_positions
from leastwise.engine.data.rows import Rows
from leastwise.engine.facets import Columns, ExactInference, KnownResiduals, LocalLines
from leastwise.engine.method import Fit, Method, Tuned, facet_of
from leastwise.engine.metrics import Residuals
from leastwise.engine.options import Options
from leastwise.features.encoded import Batch
from leastwise.models.predict import LocalOutput, failure_note
from leastwise.models.scoring import Scores, score
from leastwise.models.training import Training

_SAMPLE_ROWS = 1_000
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
        """Refuse what the method cannot answer, before any row is read."""
        self.require_local(method is not None and method.takes("local_coefficients"))
        if self.diagnostics and not (method and method.takes("diagnostics")):
            raise InvalidRequest(
                "Only ols has diagnostics. Leave the option out.", fixes=[Fix("diagnostics")]
            )

    def answer(self, columns: Columns) -> dict[str, Any]:
        """Arrange the columns that were asked for as the answer has them."""
        answer: dict[str, Any] = dict(columns)
        if self.diagnostics:
            answer["diagnostics"] = {name: answer.pop(name) for name in _DIAGNOSTICS}
        if not self.predictions:
            answer.pop("predictions", None)
        return answer


@dataclass(frozen=True)
class Measurement:
    """The scores of the training rows, a sample of them, and the residuals of all."""

    scores: Scores  # empty where nothing needed the pass
    sample: Rows
    fitted: Floats  # at the sample
    residuals: Residuals
    share: float  # of the rows' weight that `residuals` covers; below 1 it is the sample's
    notes: list[Note]

    @classmethod
    def of(cls, training: Training, tuned: Tuned, output: FitOutput, n_rows: int) -> Self:
        """Measure a fit of `n_rows` rows. In an update, `training` has only the last of them."""
        fit, scores = tuned.fit, Scores()
        has_all_rows = training.data.count == n_rows
        if output.per_row or (has_all_rows and n_rows <= tuned.method.most_scored_rows):
            scores = _scores(training, fit, output)
        notes = [failure_note(scores.failed)] if scores.failed else []
        sample, fitted = _fitted_sample(training, fit, scores.columns if has_all_rows else {})

        if has_all_rows and scores.residuals:
            return cls(scores, sample, fitted, scores.residuals, 1.0, notes)
        if known := fit.facet(KnownResiduals):
            return cls(scores, sample, fitted, known.residuals(), 1.0, notes)
        if len(sample) < n_rows:
            source = f"a seeded sample of {len(sample):,} rows"
            if not (has_all_rows or fit.facet(LocalLines)):
                source = f"{len(sample):,} of the new rows, and none of the earlier ones"
            message = f"The metrics are estimates from {source}."
            notes.append(Note(code="sampled", message=message))
        residuals = Residuals.of(fitted, sample.y, sample.weights, fit.form.family)
        share = residuals.weight / tuned.path.weight
        return cls(scores, sample, fitted, residuals, share, notes)


def overflow() -> InvalidData:
    """Make the error for a fit whose numbers are past the range of float64."""
    return InvalidData("The fit overflows float64. Rescale the data, or use a smaller step.")


def _scores(training: Training, fit: Fit, output: FitOutput) -> Scores:
    if output.diagnostics and not fit.facet(ExactInference):
        raise InvalidRequest(
            "Diagnostics are for plain least squares, with no family, offset or signs. Leave the "
            "option out.",
            fixes=[Fix("diagnostics")],
        )
    extra = partial(_diagnostics, fit) if output.diagnostics else None
    local = output.local_coefficients
    return score(fit, training.encoded, per_row=output.per_row, local=local, extra=extra)


def _diagnostics(fit: Fit, batch: Batch, predictions: Floats) -> Columns:
    """Compute a batch's diagnostics. A row that did not count in the fit has no leverage."""
    assert batch.y is not None
    rows = Rows(batch.x, np.where(np.isnan(predictions), np.nan, batch.y), batch.weights)
    if batch.usable is not None:
        rows = replace(rows, weights=np.where(batch.usable, rows.w, np.nan))
    return facet_of(fit, ExactInference).diagnostics(rows)


def _fitted_sample(training: Training, fit: Fit, scored: Columns) -> tuple[Rows, Floats]:
    """Draw some training rows that have a fitted value, and give those values too."""
    local = fit.facet(LocalLines)
    data = training.data.like(kept) if local and (kept := local.kept_rows) else training.data
    rows = data.sample(_SAMPLE_ROWS)
    if scored and training.encoded.counts == training.encoded.sizes:
        fitted = scored["predictions"][sample_positions(data.count, _SAMPLE_ROWS)]
    else:
        fitted = fit.predict(rows.x)
    known = np.isfinite(fitted).nonzero()[0]
    if not len(known):
        if local is None:
            raise overflow()
        raise SingularMatrix("No row's local fit is determined. Use a larger k, or fewer terms.")
    return (rows, fitted) if len(known) == len(rows) else (rows.take(known), fitted[known])
