"""Studies that judge methods on a table, without keeping a model."""

from typing import Any

import numpy as np

from leastwise.core.progress import stage
from leastwise.engine.arrays import defined
from leastwise.engine.comparison.bias_variance import decompose
from leastwise.engine.comparison.compare import Standing, compare, first_view
from leastwise.engine.methods import Method
from leastwise.models.report import Failure, Result
from leastwise.models.spec import BiasVarianceSpec, ComparisonSpec
from leastwise.models.training import Views
from leastwise.tables.table import Table


def result(standing: Standing, views: Views) -> Result:
    """Make a candidate's line in a ranking, with the options that would fit it again."""
    error, tuned = standing.error, standing.tuned
    return Result(
        method=standing.method.method,
        params=(tuned.method if tuned else standing.method).params
        | views.params(standing.method)
        | (standing.plan.model_dump() if standing.plan else {}),
        cv_mse=defined(standing.cv_mse),
        cv_se=defined(standing.cv_se),
        correlation=standing.correlation,
        error=Failure(code=error.code, detail=error.detail) if error else None,
    )


@np.errstate(all="ignore")
def comparison(table: Table, spec: ComparisonSpec) -> dict[str, Any]:
    """Rank the candidates on the same folds, in the shape of `schemas.Comparison`."""
    with stage("Reading the columns", 0.05):
        views = spec.views(table)
    with stage("Comparing methods"):
        standings, notes = compare(spec.candidates, views.data, spec.plan)
    training = first_view([standing.method for standing in standings], views.of)
    return {
        "results": [result(standing, views) for standing in standings],
        "n_rows": training.data.count,
        "notes": training.encoded.notes + notes,
    }


@np.errstate(all="ignore")
def bias_variance(table: Table, spec: BiasVarianceSpec) -> dict[str, Any]:
    """Measure the method's errors along its tunable, in the shape of `schemas.BiasVariance`."""
    method, resampling = spec.method, spec.resampling
    with stage("Reading the columns", 0.05):
        training = spec.views(table).of(method)
    with stage("Fitting resamples"):
        found = decompose(method, training.data, resampling)
    curves = {name: value for name, value in vars(found).items() if isinstance(value, np.ndarray)}
    return curves | {
        "method": method.method,
        "params": found.method.params | training.params | resampling.model_dump(),
        "parameter": method.parameter,
        "values": shown_values(method, found.values) if method.parameter else [None],
        "terms": training.blueprint.terms,
        "coefficient_std": found.coefficient_std,
        "notes": training.encoded.notes + found.notes,
    }


def shown_values(method: Method, values: Any) -> Any:
    return values.astype(np.int64) if method.whole_numbers else values
