"""A new model from an old one and more rows, equal to a fit on them all with the same params."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from leastwise.engine.data.dataset import check_magnitudes
from leastwise.engine.data.rows import concatenate
from leastwise.engine.data.summary import merge
from leastwise.engine.linalg.problem import Problem
from leastwise.engine.linalg.rank import least_squares
from leastwise.engine.linalg.refine import error_bound
from leastwise.engine.linear import LinearFits
from leastwise.engine.validation.tuning import Tuned, refit, tune
from leastwise.errors import Note, counted
from leastwise.features.options import Roles, RowOptions
from leastwise.models.assemble import FitOutput, RowOutput, assemble
from leastwise.models.model import Model
from leastwise.models.predict import training_weights
from leastwise.models.scoring import dataset
from leastwise.models.study import Training
from leastwise.tables.table import Table
from leastwise.work import reserve


@np.errstate(all="ignore")
def update(
    model: Model, table: Table, reading: RowOptions, roles: Roles, output: RowOutput
) -> tuple[Model, dict[str, Any]]:
    output.require_local(model.method.needs_rows)
    notes: list[Note] = []
    if model.weighted and roles.weights is None:
        roles, notes = training_weights(model, table, roles)
    encoded = model.blueprint.replay(table, reading, roles, target=True, unseen="error")
    data = dataset(model.blueprint, encoded)
    if model.rows is not None:
        reserve(2 * (model.rows.x.nbytes + data.rows.x.nbytes), "Holding all the rows")
        tuned = tune(model.method, data.like(concatenate([model.rows, data.rows])), None)
    else:
        reserve(12 * model.summary.factor.nbytes, "The update")
        summary = merge([model.summary, data.summary])
        check_magnitudes(summary, data.names)
        tuned = refit(model.method, replace(model.whole, summary=summary))
        message = (
            f"{counted(data.count, 'row')} joined the earlier {model.summary.count:,}, which are "
            "not kept. So MAE and HC3 errors are null, only ols has intervals, and plots show the "
            "new rows."
        )
        notes += [Note(code="updated", message=message), *_digits_notes(tuned)]
    training = Training(
        model.blueprint, encoded, data, model.weighted or roles.weights is not None, {}
    )
    params = model.report.params | tuned.method.params
    return assemble(
        training, tuned, FitOutput(**dict(output)), params=params, notes=notes, parent=model
    )


def _digits_notes(tuned: Tuned) -> list[Note]:
    """A fit refines ill-conditioned coefficients on its rows, which an update no longer has."""
    assert isinstance(tuned.fit, LinearFits)
    problem = Problem.of(tuned.whole.summary, intercept=tuned.method.intercept)
    used = np.flatnonzero(np.isin(problem.terms, tuned.fit.terms[tuned.fit.coefficients[0] != 0]))
    if (
        len(used) > problem.most_rank
        or (bound := 10 * error_bound(least_squares(problem, used))) < 1e-9
    ):
        return []
    message = (
        f"The terms are nearly dependent, so as few as {max(0, math.floor(-math.log10(bound)))} "
        "digits of the coefficients may agree with a fit on all the rows."
    )
    return [Note(code="digits", message=message)]
