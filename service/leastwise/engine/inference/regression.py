"""A solved problem of weighted least squares, which is what every kind of inference starts from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.engine.arrays import Floats
from leastwise.engine.data.design import Design
from leastwise.engine.data.grouping import Grouping
from leastwise.engine.data.rows import Rows
from leastwise.engine.inference.covariance import Covariance
from leastwise.engine.inference.whitening import Whitening
from leastwise.engine.linalg.lines import LinearFits


@dataclass(frozen=True)
class Regression:
    """A line and the factorisation of its rows.

    Absorbed effects give one on demeaned rows, instruments one on the first stage's fitted values,
    and a family one on its working response.
    """

    whitening: Whitening
    line: LinearFits
    rss: float
    design: Design
    dispersion: float | None = None  # σ², where the family fixes it
    absorbed: Sequence[Grouping] = ()
    absorbed_leverages: Floats | None = None  # what the effects add to each row's, for HC3

    @property
    def is_plain(self) -> bool:
        """Whether the target is the one that the line is meant to explain, not a stand-in."""
        return self.dispersion is None and not self.design.endogenous

    def weighted_residuals(self, rows: Rows) -> Floats:
        """Compute w·(y − line), which times a row's terms is its score."""
        residuals = rows.y - self.line.predict(rows.x)[:, 0]
        return residuals if rows.weights is None else residuals * rows.weights

    def classic_covariance(self) -> Covariance:
        """Compute σ²·(XᵀWX)⁻¹, which holds for independent errors of equal variance."""
        fit, df = self.whitening.fit, self.whitening.df_residual
        problem, summary = fit.problem, fit.problem.summary
        first = int(problem.intercept)
        root = np.zeros((1 + summary.n_terms, first + len(fit.columns)))
        root[0, :first] = summary.weight**-0.5
        root[1 + problem.terms[fit.columns], first:] = self.whitening.slopes
        origin = summary.mean[:-1] * first
        if self.dispersion is not None:
            return Covariance("classic", origin, root, float(self.dispersion), np.inf)
        return Covariance("classic", origin, root, float(self.rss / df) if df else np.nan, df)
