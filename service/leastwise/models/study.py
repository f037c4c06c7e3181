"""Studies that judge methods on a table, without keeping a model."""

from typing import Any

import numpy as np

from leastwise.engine.arrays import defined
from leastwise.engine.methods import Method
from leastwise.engine.options import CrossValidation
from leastwise.engine.validation.biasvariance import Resampling, decompose
from leastwise.engine.validation.compare import Standing, compare
from leastwise.models.report import Failure, Result
from leastwise.models.training import Training, Views


def result(standing: Standing, training: Training) -> Result:
    error, tuned = standing.error, standing.tuned
    return Result(
        method=standing.method.method,
        params=(tuned.method if tuned else standing.method).params | training.params,
        cv_mse=defined(standing.cv_mse),
        cv_se=defined(standing.cv_se),
        correlation=standing.correlation,
        error=Failure(code=error.code, detail=error.detail) if error else None,
    )


@np.errstate(all="ignore")
def comparison(
    views: Views, candidates: list[Method], validation: CrossValidation
) -> dict[str, Any]:
    training = views.of(candidates[0])
    standings, notes = compare(candidates, training.data, validation)
    return {
        "results": [result(standing, training) for standing in standings],
        "n_rows": training.data.count,
        "notes": training.encoded.notes + notes,
    }


@np.errstate(all="ignore")
def bias_variance(training: Training, method: Method, resampling: Resampling) -> dict[str, Any]:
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
