"""The steps of a least-squares fit that has absorbed effects or instruments."""

from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.core.batches import Batches
from leastwise.core.errors import InvalidRequest
from leastwise.engine.arrays import Mask
from leastwise.engine.grouped.absorbed.absorbing import absorb, absorbed_fold
from leastwise.engine.grouped.absorbed.fit import AbsorbedFit
from leastwise.engine.instrumented.fit import fit_of_fold, two_stage
from leastwise.engine.linear.ols import Ols
from leastwise.engine.method import Method, Tuned
from leastwise.engine.refitting import with_held_out
from leastwise.engine.resampling.plan import FoldPlan
from leastwise.engine.response.links import LINKS
from leastwise.engine.results import Path
from leastwise.engine.tuning.transformed import transformed
from leastwise.features.blueprint import Blueprint
from leastwise.features.encoded import Batch
from leastwise.models.training import Training


def tune(training: Training, method: Method, plan: FoldPlan | None) -> tuple[Training, Tuned]:
    """Fit with fixed effects or instruments, and give the rows that were used: no singletons."""
    assert isinstance(method, Ols)
    design, link = training.data.design, LINKS[method.transform]
    if design.offset is not None:
        what = "`absorb`" if design.keys else "instruments"
        raise InvalidRequest(f"An offset cannot go with {what}. Subtract it from the target.")
    if not design.keys:
        data, fit_fold = transformed(training.data, link), partial(fit_of_fold, method)
        return training, with_held_out(two_stage(method, data), data, link, plan, fit_fold)
    training = replace(training, data=training.data.in_memory())
    fit, kept = absorb(method, transformed(training.data, link))
    training = training if kept is None else _only(training, kept)
    tuned = Tuned(method, fit, Path.unscored(0, fit.weight))
    tuned = with_held_out(tuned, transformed(training.data, link), link, plan, absorbed_fold)
    return replace(training, blueprint=_with_null_vectors(training.blueprint, fit)), tuned


def _with_null_vectors(blueprint: Blueprint, fit: AbsorbedFit) -> Blueprint:
    """Give the blueprint keys that can tell, and so flag, a row whose levels are not linked."""
    view = blueprint.view
    keys = tuple(
        key
        if own.null_vector is None
        else replace(key, null_vector=tuple(own.null_vector[:-1].tolist()))
        for key, own in zip(view.keys, fit.factors, strict=True)
    )
    return replace(blueprint, view=replace(view, keys=keys))


def _only(training: Training, kept: Mask) -> Training:
    """Leave only the `kept` of the usable rows in the fit. The rest are still predicted."""
    encoded, data = training.encoded, training.data
    shares = np.split(kept, np.cumsum(encoded.counts)[:-1])
    batches: Batches[Batch] = encoded.batches.then(_using, shares)
    encoded = replace(
        encoded,
        batches=batches,
        counts=[int(share.sum()) for share in shares],
        rows_dropped=encoded.rows_dropped + int((~kept).sum()),
    )
    return replace(training, encoded=encoded, data=data.like(data.rows.take(np.flatnonzero(kept))))


def _using(batch: Batch, kept: Mask) -> Batch:
    if batch.usable is None:
        return replace(batch, usable=kept)
    usable = batch.usable.copy()
    usable[batch.usable] = kept
    return replace(batch, usable=usable)
