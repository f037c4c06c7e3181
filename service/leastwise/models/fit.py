"""From a table to a model."""

from typing import Any

import numpy as np

from leastwise.engine.method import Tuned
from leastwise.engine.methods import Method
from leastwise.engine.methods.lwlr import Lwlr
from leastwise.engine.options import CrossValidation
from leastwise.engine.validation.compare import compare
from leastwise.errors import InvalidData, Note, listed
from leastwise.models.assemble import FitOutput, assemble
from leastwise.models.model import Model
from leastwise.models.study import result
from leastwise.models.training import Training, Views


@np.errstate(all="ignore")
def fit(
    training: Training, method: Method, validation: CrossValidation | None, output: FitOutput
) -> tuple[Model, dict[str, Any]]:
    """The model, and the output for each row sent."""
    output.require_method(method)
    tuned = method.fit(training.data, validation)
    params = _params(training, tuned, validation or CrossValidation())
    return assemble(training, tuned, output, params=params)


@np.errstate(all="ignore")
def fit_best(
    views: Views, candidates: list[Method], validation: CrossValidation, output: FitOutput
) -> tuple[Model, dict[str, Any]]:
    output.require_method(None)
    training = views.of(candidates[0])
    standings, notes = compare(candidates, training.data, validation)
    winner = standings[0]
    if winner.error or winner.tuned is None:
        raise winner.error or InvalidData("No candidate could be fitted.")
    scored = sum(standing.error is None for standing in standings)
    message = f"{winner.method.method} had the least cross-validated error of {scored} candidates."
    if unscored := [standing.method.method for standing in standings if standing.error]:
        message += f" `comparison` says why {listed(unscored)} had no score."
    return assemble(
        training,
        winner.tuned,
        output,
        params=_params(training, winner.tuned, validation),
        notes=[*notes, Note(code="method_chosen", message=message)],
        comparison=[result(standing, training) for standing in standings],
    )


def local_fits(training: Training, method: Lwlr) -> list[Model]:
    """At three values of k: the first three listed, or the tuned one between two others."""

    def at(local: Method) -> Model:
        return fit(training, local, CrossValidation(), FitOutput(predictions=False))[0]

    if isinstance(method.k, list) and len(method.k) > 2:
        return [at(method.with_value(k)) for k in sorted(method.k[:3])]
    middle = at(method)
    narrow, wide = (middle.method.with_value(middle.method.asked * f) for f in (1 / 6, 6))
    return [at(narrow), middle, at(wide)]


def _params(training: Training, tuned: Tuned, validation: CrossValidation) -> dict[str, Any]:
    params = tuned.method.params | training.params
    if tuned.folds:
        params |= validation.model_dump()
        params["folds"] = "loo" if validation.folds == "loo" else max(2, tuned.folds)
    return params
