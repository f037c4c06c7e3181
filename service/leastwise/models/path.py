"""A model's path, as users see it."""

from typing import Any

from leastwise.core.errors import NotFound
from leastwise.core.work import reserve
from leastwise.models.model import Model
from leastwise.models.study import shown_values


def path_of(model: Model) -> dict[str, Any]:
    """Give the errors and coefficients at each value, in the shape of the route's answer."""
    path, terms = model.path, model.blueprint.terms
    if model.report.members:
        raise NotFound(
            "Each member was tuned on its own path, and `/members` has the values chosen."
        )
    if path is None:
        raise NotFound(f"{model.method.method} has nothing to tune, so it has no path.")
    lines = path.lines
    reserve(64 * len(path.values) * len(terms), "The path")
    return {
        "parameter": model.method.parameter,
        "values": shown_values(model.method, path.values),
        "terms": terms,
        "intercepts": lines.intercepts if lines else None,
        "coefficients": lines.dense(len(terms)) if lines else None,
        "scaled_coefficients": lines.dense(len(terms), scaled=True) if lines else None,
        "rss": path.rss,
        "cv_mse": path.cv_mse,
        "cv_se": path.cv_se,
        "chosen": path.chosen,
    }
