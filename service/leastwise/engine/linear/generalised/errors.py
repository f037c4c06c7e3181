"""What a family's fit knows of its own errors, stated as a weighted least-squares problem.

A distribution gives its last reweighting. A robust loss gives pseudo-observations, whose least
squares have its estimates and its covariance (Street, Carroll and Ruppert 1988).
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import scipy

from leastwise.core.errors import Note
from leastwise.engine.arrays import Floats, defined
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.rows import Rows
from leastwise.engine.inference.regression import Regression
from leastwise.engine.linalg.lines import LinearFits
from leastwise.engine.linear.generalised.working import Linearise, working_rows
from leastwise.engine.record import Record, RecordReader
from leastwise.engine.response.family import Binomial, Family, Gaussian, Poisson, Working, are_whole
from leastwise.engine.response.robust import Huber, Robust

# Pearson's χ² must be this unlikely for the errors to be widened.
_OVERDISPERSED = 0.01
_LEAST_CURVATURE = 1e-8  # of a row's, over the mean


@dataclass(frozen=True)
class Information:
    """How a family's loss curves at the fit: as it is expected to, or as it does in each row."""

    family: Family
    curvature: float = 1.0  # of a robust loss, on average
    inflation: float = 1.0  # of the classic covariance in a small sample (Huber 1981, section 7.6)
    count: int = 1  # of the rows, on which the estimate of a quantile's density rests

    @classmethod
    def of(cls, family: Family, residuals: Rows, count: int, terms: int) -> Self:
        """Measure a robust loss at some of the fit's `residuals`. Other families need none."""
        if not isinstance(family, Robust):
            return cls(family)
        each = family.curvatures(residuals.y, count)
        mean = max(float(np.average(each, weights=residuals.w)), 1e-300)
        spread = np.average((each / mean - 1) ** 2, weights=residuals.w)
        inflation = (1 + terms / count * spread) ** 2 if isinstance(family, Huber) else 1.0
        return cls(family, mean, float(inflation), count)

    @property
    def is_canonical(self) -> bool:
        """Whether the observed curvature is the expected one."""
        return isinstance(self.family, Gaussian | Poisson | Binomial)

    def expected(self, y: Floats, sums: Floats) -> Working:
        if not isinstance(self.family, Robust):
            return self.family.working(y, sums)
        slopes = self.family.slopes(y - sums)
        return Working(np.full(len(y), self.curvature), slopes / self.curvature)

    def observed(self, y: Floats, sums: Floats) -> Working:
        if not isinstance(self.family, Robust):
            return self.family.newton(y, sums)
        each = self.family.curvatures(y - sums, self.count)
        each = np.maximum(each, _LEAST_CURVATURE * self.curvature)
        return Working(each, self.family.slopes(y - sums) / each)

    def record(self) -> Record:
        return {"scale": self.family.unit, "curvature": self.curvature, "inflation": self.inflation}

    @classmethod
    def restore(cls, stored: RecordReader, family: Family) -> Self:
        scale, *others = (stored.number(key, 1e-300) for key in ("scale", "curvature", "inflation"))
        family = replace(family, scale=scale) if isinstance(family, Robust) else family
        return cls(family, others[0], others[1])


def reweighted(data: Dataset, line: LinearFits, linearise: Linearise) -> Dataset:
    """Give the rows the working weights and responses that hold near this line."""
    return replace(data, batches=data.batches.then(partial(working_rows, line, linearise)))


def with_dispersion(
    family: Family, regression: Regression, data: Dataset | None, deviance: float
) -> tuple[Regression, list[Note], dict[str, Any]]:
    """Fix the dispersion at 1 for counts and outcomes, unless they clearly vary by more.

    The last part has the fields of `Inference` that follow. `regression.rss` is Pearson's χ².
    """
    df = regression.whitening.df_residual
    estimate = regression.rss / df if df else np.nan
    details = {} if isinstance(family, Robust) else {"dispersion": defined(estimate)}
    if data is None or not isinstance(family, Poisson | Binomial):
        return regression, [], details
    found = np.sum(list(data.map(partial(_count_statistics, family))), axis=0)
    fractions, shares, saturated = found.tolist()
    if fractions:
        return regression, [], details
    if shares and df and scipy.special.chdtrc(df, regression.rss) < _OVERDISPERSED:
        message = (
            f"The target varies {estimate:.3g} times as much as family={family.name} implies, so "
            "standard errors, tests and intervals were widened to match."
        )
        return regression, [Note(code="overdispersed", message=message)], details
    rank = regression.whitening.rank
    criteria = {"aic": 2 * rank, "bic": np.log(data.count) * rank}
    details = {name: defined(price + deviance - 2 * saturated) for name, price in criteria.items()}
    return replace(regression, dispersion=1.0), [], details | {"dispersion": 1.0}


def _count_statistics(family: Family, rows: Rows) -> Floats:
    """Count the targets that are no counts, and those that could show overdispersion.

    An outcome of 0 or 1 cannot, as its mean fixes its variance. The last entry is the log
    likelihood of the saturated model, which predicts each target exactly.
    """
    y, w, special = rows.y, rows.w, scipy.special
    if isinstance(family, Binomial):
        shares, hits = np.count_nonzero((y > 0) & (y < 1)), y * w
        ways = -np.log1p(w) - special.betaln(hits + 1, w - hits + 1)
        logs = ways + special.xlogy(hits, y) + special.xlog1py(w - hits, -y)
        return np.array([shares and not are_whole(hits), shares, logs.sum()])
    counts, repeats = np.unique(y, return_counts=True) if rows.weights is None else (y, w)
    if not are_whole(counts):  # rates, whose weights are their exposures
        counts, repeats = y * w, np.ones(len(y))
    logs = special.xlogy(counts, counts) - counts - special.gammaln(counts + 1)
    return np.array([not are_whole(counts), len(y), repeats @ logs])
