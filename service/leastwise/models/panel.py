"""From a table to a least-squares model with absorbed effects or clustered errors."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from leastwise.core.batches import Batches
from leastwise.core.errors import InvalidRequest
from leastwise.engine.arrays import Mask
from leastwise.engine.data.dataset import Dataset, sample_positions
from leastwise.engine.data.grouping import Grouping
from leastwise.engine.grouped.absorbed.absorbing import absorb, describe
from leastwise.engine.grouped.absorbed.errors import clustered_errors
from leastwise.engine.grouped.absorbed.fit import AbsorbedFit
from leastwise.engine.grouped.absorbed.folds import hold_out_folds
from leastwise.engine.linear.ols import Ols
from leastwise.engine.method import Method, Tuned
from leastwise.engine.resampling.plan import FoldPlan
from leastwise.engine.response.links import (
    LINKS,
    Link,
)
from leastwise.engine.response.response import Response
from leastwise.engine.results import Path
from leastwise.engine.tuning.transformed import in_own_units, transformed
from leastwise.features.encoded import Batch
from leastwise.features.options import KeyedOptions
from leastwise.models.assemble import FitOutput, assemble
from leastwise.models.fit import fit, params_of
from leastwise.models.model import Model
from leastwise.models.training import Training

_HELD_OUT_ROWS = 4_000


def require_possible(
    options: KeyedOptions,
    method: Method | None,
    output: FitOutput,
) -> Ols:
    """Refuse what cannot go with `absorb` or `cluster`, before any row is read."""
    name = "absorb" if options.absorb else "cluster"

    def refuse(reason: str, remedy: str) -> InvalidRequest:
        return InvalidRequest(f"`{name}` {reason}. {remedy}.", errors=[([name], reason)])

    if method is None or not method.fits_panels:
        raise refuse("is for ols only", f"Send method=ols, or leave `{name}` out")
    method = cast(Ols, method)
    output.require_method(method)
    if options.cluster and method.covariance != "classic":
        reason = "`cluster` gives its own errors, which allow for unequal variances too"
        raise InvalidRequest(
            f"{reason}. Leave `covariance` out.", errors=[(["covariance"], reason)]
        )
    if options.absorb and not method.intercept:
        raise refuse("always includes a constant, among its effects", "Leave `intercept` out")
    if options.absorb and method.transform == "auto":
        raise refuse("cannot choose a transform", "Send transform=log or transform=none")
    return method


@np.errstate(all="ignore")
def fit_clustered(
    training: Training,
    method: Ols,
    plan: FoldPlan | None,
    output: FitOutput,
    clusters: Sequence[Grouping],
) -> tuple[Model, dict[str, Any]]:
    """Clusters change the errors alone."""
    model, per_row = fit(training, method, plan, output)
    inference, notes = clustered_errors(model.fit, training.data, clusters)
    changes = {"inference": inference, "notes": model.report.notes + notes}
    return replace(model, report=model.report.model_copy(update=changes)), per_row


@np.errstate(all="ignore")
def fit_absorbed(
    training: Training,
    method: Ols,
    plan: FoldPlan | None,
    output: FitOutput,
    clusters: Sequence[Grouping],
) -> tuple[Model, dict[str, Any]]:
    link, training = LINKS[method.transform], replace(training, data=training.data.in_memory())

    def on_scale() -> Dataset:
        return transformed(training.data, link)

    found, leverages = absorb(on_scale(), drops_terms=method.singular == "drop"), None
    if found.kept is not None:
        clusters = [cluster.take(found.kept).compacted() for cluster in clusters]
        training = _only(training, found.kept)
    if output.diagnostics or method.covariance == "hc3":
        _require_leverages(found.fit, "diagnostics" if output.diagnostics else "covariance")
    if method.covariance == "hc3":
        leverages = training.data.rows.w * found.fit.variance(training.data.rows.x)
    absorbed = replace(found.fit, description=describe(found, clusters, leverages))
    tuned = _held_out(
        Tuned(method, absorbed, Path.unscored(0, absorbed.weight)),
        on_scale(),
        link,
        plan,
    )
    params = params_of(training, tuned)
    model, per_row = assemble(training, tuned, output, params=params)
    return _with_null_vector(model, absorbed), per_row


def _with_null_vector(model: Model, fit: AbsorbedFit) -> Model:
    """The model with keys that can tell, and so flag, a row whose levels are not linked."""
    view = model.blueprint.view
    keys = tuple(
        key
        if own.null_vector is None
        else replace(key, null_vector=tuple(own.null_vector[:-1].tolist()))
        for key, own in zip(view.keys, fit.factors, strict=True)
    )
    return replace(model, blueprint=replace(model.blueprint, view=replace(view, keys=keys)))


def _require_leverages(fit: AbsorbedFit, option: str) -> None:
    if not fit.has_exact_leverages:
        raise InvalidRequest(
            f"`{option}` needs each row's leverage, and the absorbed columns have too many levels "
            f"for that. Leave `{option}` out; `cluster` also allows for unequal variances.",
            errors=[([option], "needs exact leverages")],
        )


def _held_out(tuned: Tuned, data: Dataset, link: Link, plan: FoldPlan | None) -> Tuned:
    """With held-out rows, and answering in the target's own units. `data` is on the fit's scale."""
    if plan is None:
        held_out = tuned.fit.hold_out(data.sample(_HELD_OUT_ROWS))
        return in_own_units(link, replace(tuned, held_out=held_out), data)
    splits, every = hold_out_folds(data, plan)
    held_out = every.take(sample_positions(len(every.rows), _HELD_OUT_ROWS))
    tuned = in_own_units(link, replace(tuned, held_out=held_out), data)
    tested = replace(every.rows, y=link.inverse(every.rows.y))
    predictions = (tuned.fit.back_transform or Response()).mean(every.predictions)
    mse, error = splits.errors(tested, predictions[:, None])
    plan = plan.in_full().as_made(splits.assignment.folds)
    return replace(tuned, plan=plan, own_error=(mse[0], error[0]))


def _only(training: Training, kept: Mask) -> Training:
    """`kept` has an entry for each usable row. The others are still predicted."""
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
