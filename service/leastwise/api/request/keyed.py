"""The fits whose rows belong to absorbed levels, clusters or members."""

from typing import Any

from leastwise.api.request.methods import finish
from leastwise.api.request.rows import Groups, Submission, Weights
from leastwise.api.request.validation import Time
from leastwise.engine.method import Method
from leastwise.engine.options import CrossValidation
from leastwise.features.options import KeyedOptions, Keys, TableOptions
from leastwise.models import members, panel
from leastwise.models.assemble import FitOutput
from leastwise.models.model import Model
from leastwise.models.training import Views


def fit_keyed(
    submission: Submission,
    keys: Keys,
    method: Method | None,
    candidates: list[Method],
    validation: CrossValidation | None,
    output: FitOutput,
) -> tuple[Model, dict[str, Any]]:
    """Without a `method`, the best of the `candidates` is chosen."""
    sent = submission.sent.take(TableOptions).model_dump(exclude_unset=True)
    options = KeyedOptions(**sent, **keys.model_dump())
    roles = submission.roles(Weights, Groups, Time)
    finish(submission.sent, method)
    in_time = validation is not None and validation.split == "time"

    def read(methods: list[Method]) -> Views:
        table = submission.table(options)
        return Views(table, options, roles, methods, comparing=method is None, in_time=in_time)

    if keys.by is not None:
        members.require_possible(keys, [method] if method else candidates)
        output.require_method(method)
        if method:
            return members.fit_by(read([method]).of(method), method, validation, output)
        return members.fit_best_by(read(candidates), candidates, validation, output)
    ols = panel.require_possible(options, method, output)
    views = read([ols])
    training, clusters = views.of(ols), views.clusters()
    if options.absorb:
        return panel.fit_absorbed(training, ols, validation, output, clusters)
    return panel.fit_clustered(training, ols, validation, output, clusters)
