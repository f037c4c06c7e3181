"""From a table to a least-squares model with absorbed effects or clustered errors."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from leastwise.batches import Batches
from leastwise.engine.arrays import Mask
from leastwise.engine.data.grouping import Grouping
from leastwise.engine.fits.least_squares import LeastSquaresFit
from leastwise.engine.fits.transformed import TransformedFit, learn_back, transformed
from leastwise.engine.method import Method, Tuned
from leastwise.engine.methods.ols import Ols
from leastwise.engine.options import CrossValidation
from leastwise.engine.panel.absorbing import absorb, describe
from leastwise.engine.panel.clusters import clustered_inference
from leastwise.engine.results import Path
from leastwise.errors import InvalidRequest
from leastwise.features.encoded import Batch
from leastwise.features.options import KeyedOptions
from leastwise.models.assemble import FitOutput, assemble
from leastwise.models.fit import fit
from leastwise.models.model import Model
from leastwise.models.training import Training

_HELD_OUT_ROWS = 4_000


def require_possible(
    options: KeyedOptions,
    method: Method | None,
    validation: CrossValidation | None,
    output: FitOutput,
) -> Ols:
    """Refuse what cannot go with `absorb` or `cluster`, before any row is read."""
    name = "absorb" if options.absorb else "cluster"

    def refuse(reason: str, remedy: str) -> InvalidRequest:
        return InvalidRequest(f"`{name}` {reason}. {remedy}.", errors=[([name], reason)])

    if not isinstance(method, Ols):
        raise refuse("is for ols only", f"Send method=ols, or leave `{name}` out")
    output.require_method(method)
    if method.covariance != "classic":
        remedy = "Leave `covariance` out" + ("" if options.cluster else ", and send `cluster`")
        raise refuse(
            "cannot go with HC3 errors; clustered ones allow for unequal variances", remedy
        )
    if options.absorb:
        if not method.intercept:
            raise refuse("always includes a constant, among its effects", "Keep the intercept")
        if method.transform == "auto":
            raise refuse("cannot choose a transform", "Send transform=log or transform=none")
        if output.diagnostics:
            raise refuse("gives no exact leverages", "Leave `diagnostics` out")
        if validation is not None:
            raise refuse(
                "has no folds, since a held-out row's level may have no effect",
                "Leave out `folds`, `seed`, `split`, `rule`, `copies`, `groups` and `time`",
            )
    return method


@np.errstate(all="ignore")
def fit_clustered(
    training: Training,
    method: Ols,
    validation: CrossValidation | None,
    output: FitOutput,
    clusters: Sequence[Grouping],
) -> tuple[Model, dict[str, Any]]:
    """Clusters change the errors alone."""
    model, per_row = fit(training, method, validation, output)
    found, data = model.fit, training.data
    if isinstance(found, TransformedFit):
        found, data = found.inner, transformed(data, found.transform)
    assert isinstance(found, LeastSquaresFit)
    inference, notes = clustered_inference(found.whitening, found.line, data, found.rss, clusters)
    changes = {"inference": inference, "notes": model.report.notes + notes}
    return replace(model, report=model.report.model_copy(update=changes)), per_row


@np.errstate(all="ignore")
def fit_absorbed(
    training: Training, method: Ols, output: FitOutput, clusters: Sequence[Grouping]
) -> tuple[Model, dict[str, Any]]:
    transform, data = method.transform, training.data.in_memory()
    assert transform != "auto"
    on_scale = data if transform == "none" else transformed(data, transform)
    found = absorb(on_scale, drops_terms=method.singular == "drop")
    training = replace(training, data=data)
    if found.kept is not None:
        clusters = [cluster.take(found.kept).compacted() for cluster in clusters]
        training = _only(training, found.kept)
    absorbed = replace(found.fit, description=describe(found, clusters))
    tuned = Tuned(method, absorbed, Path.unscored(0, absorbed.weight))
    if transform == "none":
        tuned = replace(tuned, held_out=absorbed.hold_out(training.data.sample(_HELD_OUT_ROWS)))
    else:
        back, held_out = learn_back(transform, tuned, transformed(training.data, transform))
        tuned = replace(tuned, fit=TransformedFit(absorbed, back), held_out=held_out)
    return assemble(training, tuned, output, params=method.params | training.params)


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
