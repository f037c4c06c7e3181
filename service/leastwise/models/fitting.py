"""From a table and a spec to a model."""

from typing import Any, cast

from leastwise.engine.linear.ols import Ols
from leastwise.engine.options import CrossValidation
from leastwise.models import fit as plain
from leastwise.models import members, panel
from leastwise.models.model import Model
from leastwise.models.spec import FitSpec
from leastwise.tables.table import Table

# A new model, and the output for each row sent.
Made = tuple[Model, dict[str, Any]]


def fit(table: Table, spec: FitSpec) -> Made:
    views, method, validation, output = spec.views(table), spec.method, spec.validation, spec.output
    if method is None:
        if spec.table.by is not None:
            return members.fit_best_by(views, spec.candidates, validation, output)
        return plain.fit_best(views, spec.candidates, validation or CrossValidation(), output)
    training = views.of(method)
    if spec.table.by is not None:
        return members.fit_by(training, method, validation, output)
    if not spec.table.key_names:
        return plain.fit(training, method, validation, output)
    fit_panel = panel.fit_absorbed if spec.table.absorb else panel.fit_clustered
    return fit_panel(training, cast(Ols, method), validation, output, views.clusters())
