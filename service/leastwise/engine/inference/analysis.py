"""From a regression and the options of its errors to its covariance and its tests."""

from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.core.errors import Note
from leastwise.engine.arrays import defined
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.inference.clusters import clustered
from leastwise.engine.inference.covariance import Covariance, CovarianceOption
from leastwise.engine.inference.heteroskedastic import hc1, hc3
from leastwise.engine.inference.regression import Regression
from leastwise.engine.inference.serial import ResidualSeries, newey_west
from leastwise.engine.inference.table import Inference, infer


class ErrorOptions(Protocol):
    """The options that choose a covariance. None leaves the choice to the data."""

    @property
    def covariance(self) -> CovarianceOption | None: ...

    @property
    def lags(self) -> int | None: ...


@dataclass(frozen=True)
class Analysis:
    """A regression's covariance, and what its report says of it."""

    regression: Regression
    covariance: Covariance
    notes: list[Note] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)  # those that the data settled
    details: dict[str, Any] = field(default_factory=dict)  # more fields of `Inference`

    @cached_property
    def inference(self) -> Inference:
        return infer(self.regression, self.covariance, self.details)


def analyse(regression: Regression, data: Dataset | None, asked: ErrorOptions) -> Analysis:
    """Estimate the covariance. Without `data`, its rows, only the classic one can be known."""
    kind = asked.covariance
    if data is None:
        covariance = regression.classic_covariance()
        if kind is not None and kind != "classic":
            unknown = np.full((regression.whitening.rank,) * 2, np.nan)
            covariance = replace(covariance, kind=kind, meat=unknown)
        return Analysis(regression, covariance)

    series = ResidualSeries.of(regression, data) if data.is_timed or kind == "hac" else None
    details = {"durbin_watson": defined(series.durbin_watson)} if series else {}
    options: dict[str, Any] = {}
    if data.clusters:
        covariance, notes = clustered(regression, data)
        details["clusters"] = {cluster.name: cluster.size for cluster in data.clusters}
    elif series and (kind == "hac" or (kind is None and series.is_autocorrelated)):
        lags = series.usual_lags() if asked.lags is None else asked.lags
        covariance, notes = newey_west(regression, data, series.periods, lags)
        notes = notes if kind else [series.note(lags), *notes]
        options = {"covariance": "hac", "lags": lags}
    elif kind in ("hc1", "hc3"):
        covariance, notes = (hc1 if kind == "hc1" else hc3)(regression, data)
    else:
        covariance, notes = regression.classic_covariance(), []
    if covariance.kind != "classic":
        covariance = covariance.without_rounding(regression.rss / data.count)
    if data.clusters or covariance.df < regression.whitening.df_residual:
        details["df_tests"] = int(covariance.df)
    return Analysis(regression, covariance, notes, options, details)
