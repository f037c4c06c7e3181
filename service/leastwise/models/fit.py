"""From a table and a spec to a model: choose the method, tune it, and assemble the report."""

from typing import Any

import numpy as np

from leastwise.core.progress import stage
from leastwise.engine.comparison.choice import choose_method
from leastwise.engine.comparison.compare import with_nested_error
from leastwise.engine.grouped.members.choice import choose_for_members
from leastwise.engine.method import Method, Tuned
from leastwise.engine.resampling.plan import FoldPlan
from leastwise.engine.tuning.limited import limited
from leastwise.models import members, panel
from leastwise.models.assemble import assemble
from leastwise.models.model import Model
from leastwise.models.spec import FitSpec
from leastwise.models.study import result
from leastwise.models.training import Training, Views
from leastwise.tables.table import Table

# A new model, and the output for each row sent.
Made = tuple[Model, dict[str, Any]]


@np.errstate(all="ignore")
def fit(table: Table, spec: FitSpec) -> Made:
    """Fit the model that the spec describes. Every front comes through here."""
    with stage("Reading the columns", 0.05):
        views, method, plan, keys = spec.views(table), spec.method, spec.plan, spec.table
    has_members, tuned, notes, comparison = keys.by is not None, None, [], None
    if method is None or method.option("family") == "auto":
        if not has_members:  # testing every member is dear, so that waits to be asked for
            plan = plan or FoldPlan()
        choose = choose_for_members if has_members else choose_method
        with stage("Comparing methods", 0.9):
            choice = choose([method] if method else spec.candidates, views.data, plan or FoldPlan())
        method, tuned = choice.standings[0].method, choice.standings[0].tuned
        notes = [*choice.verdict(views.expanding_options), *choice.notes]
        comparison = [result(standing, views) for standing in choice.standings]

    training = views.of(method)
    if tuned is None:
        with stage(f"Fitting {method.method}", 0.7):
            training, tuned = _tuned(spec, method, views, plan)
    if method.limits != "none":
        tuned = limited(tuned, training.data)

    # Each member tunes its own options, so their model records the ones that were asked for.
    used, folds = (method, plan) if has_members else (tuned.method, tuned.plan)
    params = used.params | training.params | (folds.model_dump() if folds else {})
    notes = [note for note in notes if note not in tuned.notes]
    with stage("Scoring the rows"):
        model, per_row = assemble(
            training, tuned, spec.output, params=params, notes=notes, comparison=comparison
        )
    if has_members:
        model = members.with_members(model)
    return model, per_row


def _tuned(
    spec: FitSpec, method: Method, views: Views, plan: FoldPlan | None
) -> tuple[Training, Tuned]:
    """Fit a named method, and give the rows that it used."""
    training = views.of(method)
    if spec.table.by is not None:
        return members.tune(training, method, plan)
    if spec.table.absorb or training.data.design.instruments:
        return panel.tune(training, method, plan)
    tuned = method.fit(training.data, plan)
    if plan and plan.tuned_from is not None:
        tuned = with_nested_error(tuned, views.data, plan)
    return training, tuned
