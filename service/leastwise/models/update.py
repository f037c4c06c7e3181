"""A new model from an old one and more rows, equal to a fit on them all with the same params."""

from typing import Any

import numpy as np
from pydantic import ValidationError

from leastwise.core.errors import InvalidData, InvalidRequest, Note
from leastwise.core.progress import stage
from leastwise.engine.facets import LocalLines
from leastwise.features.options import Roles, RowOptions, TableOptions
from leastwise.features.update.growing import DIFFERS, grow
from leastwise.models.assemble import assemble
from leastwise.models.measurement import FitOutput, RowOutput
from leastwise.models.model import Model
from leastwise.models.predict import training_weights
from leastwise.models.training import Training
from leastwise.tables.table import Table


@np.errstate(all="ignore")
def update(
    model: Model, table: Table, reading: RowOptions, roles: Roles, output: RowOutput
) -> tuple[Model, dict[str, Any]]:
    output.require_local(model.fit.facet(LocalLines) is not None)
    _require_updatable(model)
    notes: list[Note] = []
    if model.weighted and roles.weights is None:
        roles, notes = training_weights(model, table, roles)
    asked, intercept = _term_options(model), model.method.intercept
    with stage("Reading the columns", 0.2):
        blueprint, encoded, design = grow(
            model.blueprint,
            table,
            reading,
            roles,
            asked,
            intercept=intercept,
            family=model.fit.form.family,
        )
    notes += [n for n in model.report.notes if n.code == DIFFERS and n not in encoded.notes]
    data = encoded.dataset(design)
    with stage("Updating the model", 0.7):
        tuned = model.fit.update(data)
    training = Training(blueprint, encoded, data, model.weighted or roles.weights is not None, {})
    params = model.report.params | tuned.method.params
    return assemble(
        training, tuned, FitOutput(**dict(output)), params=params, notes=notes, parent=model
    )


def _term_options(model: Model) -> TableOptions:
    """Read back the options that chose the terms. An imported model's `params` may be anything."""
    params = model.report.params
    names = params.keys() & {"formula", "degree", "date_parts", "max_levels"}
    try:
        return TableOptions.model_validate({name: params[name] for name in names})
    except ValidationError:
        raise InvalidData("The model's `params` are damaged. Export it again.") from None


def _require_updatable(model: Model) -> None:
    roles = [key.role for key in model.blueprint.view.keys]
    for name in roles or ["cluster"] * bool(model.report.params.get("cluster")):
        raise InvalidRequest(
            f"A model fitted with `{name}` cannot be updated, as that needs the earlier rows, "
            "which are not kept. Fit it again on all the rows."
        )
