"""Notes on what may mislead in a new model: outliers, collinearity, a leak, flattering metrics."""

import numpy as np

from leastwise.core.errors import Note, listed
from leastwise.engine.arrays import Floats, column_norms
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.design import Design
from leastwise.engine.data.rows import Rows
from leastwise.engine.method import Fit
from leastwise.engine.metrics import Metrics
from leastwise.engine.response.links import Link
from leastwise.engine.results import Description
from leastwise.features.blueprint import Blueprint
from leastwise.models.measurement import Measurement

# Outliers are at most this share of the rows, this many times as far off as any other row, and this
# many robust standard deviations. The gap tells a few gross errors from a long tail.
_MOST_OUTLIERS, _GAP, _FAR = 0.1, 2.0, 8.0
_MAD_TO_SD = 1.4826
# Other features explain 99% of a term with this variance inflation factor.
_COLLINEAR = 100.0
# A feature gives the target away when their ranks have this correlation.
_LEAKING, _LEAST_DISTINCT, _PROBED_ROWS = 0.999, 20, 200
# Training metrics flatter when held-out rows have this much less R², and this many times the MSE.
_FLATTERING_GAP, _FLATTERING_RATIO = 0.2, 2.0
# With fewer rows, errors are too much a matter of chance to judge by.
_LEAST_ROWS = 10


def baseline_notes(blueprint: Blueprint, fit: Fit) -> list[Note]:
    """Say so if a category's first level has no term, and no constant stands in for it."""
    if fit.form.has_constant or not (blueprint.view.intercept and blueprint.categories):
        return []
    message = (
        f"Without an intercept, the first level of {listed(list(blueprint.categories))} "
        "has no term, so its effect is fixed at 0. Keep the intercept to estimate it."
    )
    return [Note(code="baseline_at_zero", message=message)]


def outlier_notes(measured: Measurement, count: int, link: Link) -> list[Note]:
    """Name the few of `count` rows that are far from the fit."""
    furthest, sample = measured.scores.furthest, measured.sample
    order = furthest[1].argsort()[::-1][: 1 + int(_MOST_OUTLIERS * count)]
    positions, sizes = furthest[0][order], furthest[1][order]
    if not len(gaps := (sizes[:-1] > _GAP * sizes[1:]).nonzero()[0]):
        return []
    targets = link.forward(sample.y) * np.sqrt(sample.w)
    typical = targets - link.forward(measured.fitted) * np.sqrt(sample.w)
    spread = _MAD_TO_SD * np.median(np.abs(typical - np.median(typical)))
    gaps = gaps[sizes[gaps] > max(_FAR * spread, 1e-6 * np.abs(targets).max())]
    if not len(gaps):
        return []
    rows = np.sort(positions[: gaps[-1] + 1] + 1).tolist()
    message = (
        f"The target is far from the fit in row {listed(rows)}, at least "
        f"{sizes[gaps[-1]] / max(sizes[gaps[-1] + 1], 1e-6 * sizes[0]):.0f} times as far as in any "
        "other. Such rows pull any fit but family=huber's. Check them for slips, and correct or "
        "remove them."
    )
    return [Note(code="outliers", message=message)]


def collinear_notes(description: Description, data: Dataset) -> list[Note]:
    """Name the features that others all but determine.

    Powers and levels of one feature are related by design, so a term's variance inflation is taken
    over what it has within its own feature.
    """
    inference = description.inference
    if inference is None or max(filter(None, inference.vif), default=0) < _COLLINEAR:
        return []
    if any(note.code == "ill_conditioned" for note in description.notes):  # which says as much
        return []
    design = data.design.unkeyed
    vif = inference.vif[-len(design.names) :]
    terms = [j for j, own in enumerate(vif) if own and j not in design.derived]
    owners = np.array(design.owners or design.names)[terms]
    if len(set(owners)) < 2:
        return []
    columns = data.summary.centred[:, terms]
    inflation = _inflation(columns)
    for owner in set(owners[inflation > _COLLINEAR]):
        inflation[owners == owner] /= _inflation(columns[:, owners == owner])
    if not (names := list(dict.fromkeys(owners[inflation > _COLLINEAR].tolist()))):
        return []
    message = (
        f"Other features all but determine {listed(names)} (a variance inflation of up to "
        f"{np.nanmax(inflation):,.0f}), so those coefficients are unstable and say little alone. "
        "Leave one out, or use method=ridge."
    )
    return [Note(code="collinear", message=message)]


def _inflation(centred: Floats) -> Floats:
    _, values, directions = np.linalg.svd(centred / column_norms(centred), full_matrices=False)
    return column_norms(directions / values[:, None]) ** 2


def leak_notes(sample: Rows, design: Design, metrics: Metrics) -> list[Note]:
    """Name a feature that alone puts the rows in the order of their targets, beside others."""
    owners = design.owners or design.names
    if (metrics.r2 or 0) < 0.5 or owners[0] == owners[-1]:
        return []
    step = 1 + len(sample) // _PROBED_ROWS
    x = sample.x[::step].take(sample.y[::step].argsort(), axis=0)
    # In that order, a column that is merely a good predictor falls about as often as it rises.
    rises, falls = np.add.reduce(x[1:] > x[:-1]), np.add.reduce(x[1:] < x[:-1])
    steady = np.maximum(rises, falls) > np.maximum(3 * np.minimum(rises, falls), _LEAST_DISTINCT)
    names = [
        owners[j]
        for j in steady.nonzero()[0]
        if j not in design.derived and abs(_rank_correlation(sample.x[:, j], sample.y)) > _LEAKING
    ]
    if not names:
        return []
    message = (
        f"{listed(names)} alone all but gives the target away. If it is made from the target, or "
        "unknown when predicting, these errors are far too good. Then leave it out with `exclude`."
    )
    return [Note(code="target_leak", message=message)]


def _rank_correlation(x: Floats, y: Floats) -> float:
    """Compute Spearman's correlation, over the rows where x is present."""
    both = np.array([x, y])[:, ~np.isnan(x)]
    ranks = [
        np.sort(own).searchsorted(own) + np.sort(own).searchsorted(own, "right") for own in both
    ]
    return float(np.corrcoef(ranks)[0, 1])


def flattery_note(metrics: Metrics, held_out_mse: float | None, n_rows: int) -> Note | None:
    """Say so if held-out rows fare far worse than the training rows."""
    if (
        n_rows < _LEAST_ROWS
        or held_out_mse is None
        or metrics.r2 is None
        or not metrics.rmse
        or metrics.r2 >= 1
    ):
        return None
    ratio = held_out_mse / metrics.rmse**2
    held_out_r2 = 1 - (1 - metrics.r2) * ratio
    if ratio < _FLATTERING_RATIO or min(metrics.r2, metrics.r2 - held_out_r2) < _FLATTERING_GAP:
        return None
    message = (
        f"The training metrics flatter this model: R² is {metrics.r2:.2f} on its own rows and "
        f"{held_out_r2:.2f} on held-out ones, where the RMSE is {held_out_mse**0.5:.4g}, not "
        f"{metrics.rmse:.4g}. Judge it by cv_mse. Fewer terms, more rows or method=auto may help."
    )
    return Note(code="metrics_flatter", message=message)
