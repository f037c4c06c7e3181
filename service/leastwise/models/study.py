"""Training data, and the studies that judge methods on it without keeping a model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.engine.arrays import defined
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.methods import Method
from leastwise.engine.options import CrossValidation
from leastwise.engine.validation.biasvariance import Resampling, decompose
from leastwise.engine.validation.compare import Standing, compare
from leastwise.features.blueprint import Blueprint
from leastwise.features.encoded import Encoded
from leastwise.features.learning import learn
from leastwise.features.options import Roles, TableOptions
from leastwise.models.report import Failure, Result
from leastwise.models.scoring import dataset
from leastwise.tables.table import Table


@dataclass(frozen=True)
class Training:
    blueprint: Blueprint
    encoded: Encoded
    data: Dataset
    weighted: bool
    params: dict[str, Any]  # the options that shaped the terms

    @classmethod
    def of(cls, table: Table, options: TableOptions, roles: Roles) -> "Training":
        blueprint, encoded = learn(table, options, roles)
        params = options.model_dump(exclude_defaults=True)
        params |= {role: name for role, name in vars(roles).items() if isinstance(name, str)}
        data = dataset(blueprint, encoded, grouped=roles.groups is not None)
        return cls(blueprint, encoded, data, roles.weights is not None, params)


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
    training: Training, candidates: list[Method], validation: CrossValidation
) -> dict[str, Any]:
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
