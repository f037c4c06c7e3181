"""What `tuning` needs of a method that is fitted along a grid of values, from summaries."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from leastwise.core.errors import LimitExceeded, Note
from leastwise.core.work import MICROSECOND, afford, limits
from leastwise.engine.arrays import Floats, Mask
from leastwise.engine.data.dataset import Dataset, Part
from leastwise.engine.linalg.lines import LinearFits
from leastwise.engine.method import Fit, Method
from leastwise.engine.results import Path, Refit
from leastwise.engine.trial import PathFits

# A bias-variance curve thins a longer automatic grid to this many values.
_MOST_RESAMPLED_VALUES = 100


class TuningGrid(NamedTuple):
    """The values along which a method is fitted to some rows."""

    method: "GridMethod"  # with its defaults filled in
    values: Floats
    eligible: Mask  # which of the values may be chosen
    notes: list[Note]


class GridMethod(Method):
    """A method that is fitted at each of a grid of values, from the summaries of its folds."""

    # Whether the path holds every whole number from 0.
    every_step: ClassVar[bool] = False
    # Whether a more flexible model than the last of the automatic grid can be asked for.
    open_ended: ClassVar[bool] = False
    # Whether its fitted values are linear in the targets, so that it has `smoothed_left_out`.
    is_linear_smoother: ClassVar[bool] = False

    @abstractmethod
    def prepare(self, whole: Part) -> tuple[Self, Floats, list[Note]]:
        """Draw defaults and candidates from the data."""

    @abstractmethod
    def fit_each(self, parts: Sequence[Part], values: Floats) -> Sequence[PathFits]:
        """Fit every value to every part, dropping terms that are dependent within a part."""

    @abstractmethod
    def chosen_fit(self, whole: Part, fits: Any, index: int) -> Fit:
        """Give the model at `index` of the fits to all the rows. `self` has its value."""

    def lines(self, fits: Any) -> LinearFits | None:
        """Give the coefficients in what `fit_each` made, where the method has them."""
        return None

    def require_solvable(self, whole: Part, values: Floats) -> list[Note]:
        """Refuse a singular matrix. Folds are not asked: they drop their dependent terms."""
        return []

    def review(self, whole: Part, path: Path) -> list[Note]:
        """Make any notes on the value that was chosen."""
        return []

    def feasible(self, whole: Part, values: Floats) -> Mask:
        """Tell which candidates may be chosen."""
        return np.ones(len(values), dtype=bool)

    def scores(self, whole: Part, values: Floats, rss: Floats) -> Floats:
        """Compute the criterion that chooses a candidate without cross-validation."""
        return np.zeros(len(values))

    def leave_one_out(self, whole: Part, values: Floats) -> Floats | None:
        """Compute rows × values of held-out predictions, where a closed form equals refitting."""
        return None

    def smoothed_left_out(self, whole: Part, values: Floats) -> Floats | None:
        """Compute the same with the terms scaled as in the whole fit, which serves intervals."""
        return None

    def candidates(self, whole: Part, *, is_fold: bool = False) -> TuningGrid:
        """Draw up the grid, and refuse one that is past the limits or cannot be solved."""
        most = limits()
        if isinstance(self.asked, list) and len(self.asked) > most.max_candidates:
            raise LimitExceeded(
                f"{self.parameter} lists more than {most.max_candidates:,} candidates "
                "(LEASTWISE_MAX_CANDIDATES). Send fewer."
            )
        terms = len(whole.names)
        afford(self.operations(whole.summary.count, terms), "This fit", "Use fewer terms or steps.")
        method, asked, notes = self.prepare(whole)
        values = np.arange(asked.max() + 1) if self.every_step else asked
        if len(values) * terms > most.max_path_cells:
            raise LimitExceeded(
                f"A path of {len(values):,} values by {terms:,} terms is past the limit of "
                f"{most.max_path_cells:,} cells (LEASTWISE_MAX_PATH_CELLS). "
                f"Ask for fewer or smaller values of {self.parameter}."
            )
        eligible = np.isin(values, asked) if self.every_step else np.ones(len(values), bool)
        notes += [] if is_fold else method.require_solvable(whole, values)
        return TuningGrid(method, values, eligible, notes)

    def predict_left_out(self, data: Dataset) -> Floats | None:
        found = self.leave_one_out(data.whole, np.array(self.asked, float, ndmin=1))
        return None if found is None else found[:, 0]

    def values_to_resample(self, data: Dataset) -> tuple[Method, Floats, list[Note]]:
        method, values, eligible, notes = self.candidates(data.whole)
        values = values[eligible]
        if self.asked == "auto" and len(values) > _MOST_RESAMPLED_VALUES:
            places = np.geomspace(1, len(values), _MOST_RESAMPLED_VALUES).round().astype(int)
            values = values[np.unique(places) - 1]
        return method, values, notes

    def refit_each(self, resamples: Sequence[Dataset], values: Floats) -> Sequence[Refit]:
        parts = [data.whole for data in resamples]
        refits = []
        for part, fits in zip(parts, self.fit_each(parts, values), strict=True):
            lines = self.lines(fits)
            coefficients = lines.dense(len(part.names)) if lines else None
            refits.append(Refit(fits.predict, fits.rss(part) / part.summary.weight, coefficients))
        return refits

    def operations_with_folds(self, rows: int, terms: int, folds: int) -> float:
        sweeps = terms if rows > terms else 30
        merge = 100 * MICROSECOND + 12.0 * min(rows, terms) * terms * sweeps
        return (folds + 1) * (self.operations(rows, terms) + merge)
