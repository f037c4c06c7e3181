"""A fitted model, whole and immutable. `stored/` turns it into a document and back."""

import secrets
from dataclasses import dataclass

from leastwise.core.caching import cached_property
from leastwise.engine.intervals.calibration import Calibration
from leastwise.engine.method import Fit, Method
from leastwise.engine.response.family import GAUSSIAN
from leastwise.engine.results import Path
from leastwise.features.blueprint import Blueprint
from leastwise.features.known_cells import KnownCells
from leastwise.models.drift import Distribution
from leastwise.models.report import Report
from leastwise.models.sample import Sample

ID_PATTERN = "[0-9a-f]{24}"


def new_id() -> str:
    return secrets.token_hex(12)


@dataclass(frozen=True, eq=False)
class Model:
    """All that the registry keeps under an id: the fit, its report, and how it reads rows."""

    report: Report
    method: Method
    blueprint: Blueprint
    fit: Fit
    weighted: bool
    path: Path | None  # None for a method with nothing to tune
    calibration: Calibration | None
    sample: Sample
    distribution: Distribution | None  # None where version 0.1.0 fitted the model

    @property
    def id(self) -> str:
        return self.report.id

    @cached_property
    def known_cells(self) -> KnownCells:
        return KnownCells(self.blueprint)

    @property
    def held_out_rmse(self) -> float | None:
        """From cross-validation, or else from the rows that were held out for the intervals."""
        mse = self.report.cv_mse if self.fit.form.family == GAUSSIAN else None
        mse = self.calibration.mse if mse is None and self.calibration else mse
        return None if mse is None else float(abs(mse) ** 0.5)
