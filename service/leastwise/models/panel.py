"""The steps of a least-squares fit that has absorbed effects or instruments."""

from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.core.batches import Batches
from leastwise.core.errors import Fix, InvalidRequest
from leastwise.engine.arrays import Mask
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.grouped.absorbed.absorbing import absorb, absorbed_fold, with_inference
from leastwise.engine.grouped.absorbed.fit import AbsorbedFit
from leastwise.engine.instrumented.fit import fit_of_fold, two_stage
from leastwise.engine.linear.ols import Ols
from leastwise.engine.method import Tuned
from leastwise.engine.refitting import with_held_out
from leastwise.engine.resampling.plan import FoldPlan
from leastwise.engine.response.links import LINKS
from leastwise.engine.results import Path
from leastwise.engine.tuning.transformed import transformed
from leastwise.features.blueprint import Blueprint
from leastwise.features.encoded import Batch
from leastwise.models.assemble import FitOutput
from leastwise.models.training import Training


def tune_instrumented(training: Training, method: Ols, plan: FoldPlan | None) -> Tuned:
    _require_no_offset(training, "instruments")
    link = LINKS[method.transform]
    data = transformed(training.data, link)
    return with_held_out(two_stage(method, data), data, link, plan, partial(fit_of_fold, method))


def _require_no_offset(training: Training, what: str) -> None:
    if training.data.design.offset is not None:
        raise InvalidRequest(f"An offset cannot go with {what}. Subtract it from the target.")


def tune_absorbed(
    training: Training, method: Ols, plan: FoldPlan | None, output: FitOutput
) -> tuple[Training, Tuned]:
    """Fit with fixed effects, and give the rows that were used, which leave out singletons."""
    _require_no_offset(training, "`absorb`")
    link, training = LINKS[method.transform], replace(training, data=training.data.in_memory())

    def on_scale() -> Dataset:
        return transformed(training.data, link)

    found, leverages = absorb(on_scale(), drops_terms=method.singular == "drop"), None
    if found.kept is not None:
        training = _only(training, found.kept)
    if output.diagnostics or method.covariance == "hc3":
        _require_leverages(found.fit, "diagnostics" if output.diagnostics else "covariance")
    if method.covariance == "hc3":
        leverages = found.fit.effect_leverages(training.data.rows)
    absorbed = with_inference(found, method, leverages)
    tuned = Tuned(method, absorbed, Path.unscored(0, absorbed.weight))
    tuned = with_held_out(tuned, on_scale(), link, plan, absorbed_fold)
    return replace(training, blueprint=_with_null_vectors(training.blueprint, absorbed)), tuned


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


def _require_leverages(fit: AbsorbedFit, option: str) -> None:
    if not fit.has_exact_leverages:
        raise InvalidRequest(
            f"`{option}` needs each row's leverage, and the absorbed columns have too many levels "
            f"for that. Leave `{option}` out; `cluster` also allows for unequal variances.",
            errors=[([option], "needs exact leverages")],
            fixes=[Fix(option)],
        )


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
