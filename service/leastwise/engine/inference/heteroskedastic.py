"""Covariances that allow for unequal variances (MacKinnon and White 1985)."""

from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.core.errors import Note, listed
from leastwise.engine.arrays import BLOCK_CELLS, Floats, spans
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.rows import Rows
from leastwise.engine.inference.covariance import Covariance
from leastwise.engine.inference.regression import Regression
from leastwise.engine.inference.whitening import FULL_LEVERAGE


def hc1(regression: Regression, data: Dataset) -> tuple[Covariance, list[Note]]:
    """Compute White's covariance, times n / (n − k)."""
    meat = sum(data.map(partial(_sums, regression, inflates=False)))
    meat = np.asarray(meat)[0] * data.count / (regression.whitening.df_residual or np.nan)
    return replace(regression.classic_covariance(), kind="hc1", meat=meat), []


def hc3(regression: Regression, data: Dataset) -> tuple[Covariance, list[Note]]:
    """Compute the covariance that inflates each residual by its leverage."""
    meat, exact = np.asarray(sum(data.map(partial(_sums, regression, inflates=True))))
    found = replace(regression.classic_covariance(), kind="hc3", meat=meat)
    if not exact.any():
        return found, []
    found, names = replace(found, undefined=exact), ["(intercept)", *regression.design.names]
    undefined = [names[place] for place in np.flatnonzero(found.is_undefined(found.directions()))]
    message = (
        f"HC3 errors are undefined for {listed(undefined)}: they rest on a row of leverage 1, "
        "such as one that is alone in its level."
    )
    return found, [Note(code="hc3_undefined", message=message)] if undefined else []


def _sums(regression: Regression, rows: Rows, *, inflates: bool) -> Floats:
    """Sum the outer products of the scores, and for HC3 the projection on rows of leverage 1."""
    whitening, of_effects = regression.whitening, regression.absorbed_leverages
    sums = np.zeros((2, whitening.rank, whitening.rank))
    for span in spans(len(rows), max(256, BLOCK_CELLS // rows.x.shape[1])):
        block = rows.take(span)
        white, residuals = whitening.whiten(block.x), regression.weighted_residuals(block)
        if inflates:
            leverage = block.w * np.vecdot(white, white)
            leverage += 0 if of_effects is None else of_effects[span]
            is_exact = leverage >= FULL_LEVERAGE
            sums[1] += (white[is_exact].T * block.w[is_exact]) @ white[is_exact]
            residuals = np.where(is_exact, 0, residuals / (1 - leverage))
        white *= residuals[:, None]
        sums[0] += white.T @ white
    return sums
