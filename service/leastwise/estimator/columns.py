"""A model's coefficients and importances, gathered from its terms to the table's columns."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from leastwise.answers import reports
from leastwise.engine.arrays import Floats
from leastwise.features.terms.base import inputs_of
from leastwise.features.terms.gap import Gap
from leastwise.models.model import Model


def sole_terms(model: Model) -> dict[str, int]:
    """Find the columns that enter a linear model as one plain term, with that term's position.

    A term for a column's missing cells is not counted, as it leaves the others' slope alone.
    """
    view = model.blueprint.view
    positions, compound = defaultdict(list), set()
    for position, monomial in enumerate(view.monomials):
        terms = [view.all_terms[place] for place, _ in monomial]
        if len(terms) > 1 or not (terms[0].plain or isinstance(terms[0], Gap)):
            compound.update(inputs_of(terms))
        elif terms[0].plain:
            positions[terms[0].column].append(position)
    return {
        name: own[0] for name, own in positions.items() if len(own) == 1 and name not in compound
    }


def coefficients(model: Model, columns: Sequence[str], units: Mapping[str, float]) -> Floats:
    """Give each column its own coefficient if it has one, or else its importance times its unit."""
    assert model.report.coefficients is not None
    by_term, sole = model.report.coefficients, sole_terms(model)
    is_enough = all(term.column in sole for term in model.blueprint.view.terms)
    sizes = {} if is_enough else importances(model)
    return np.array(
        [
            by_term[sole[name]] if name in sole else sizes.get(name, 0.0) * units.get(name, 1.0)
            for name in columns
        ]
    )


def slope_unit(values: Floats, contributions: Floats) -> float:
    """Find the factor that turns the standard deviation of a number's effect into a slope.

    It is 1 / sd(values), negative where the effect falls as they rise. For a straight line the
    product is the coefficient.
    """
    known = np.isfinite(values + contributions)
    if not known.any() or not (deviation := values[known].std()):
        return 1.0
    trend = (values[known] - values[known].mean()) @ contributions[known]
    return float((-1 if trend < 0 else 1) / deviation)


def importances(model: Model) -> dict[str, float]:
    """Give the standard deviation of each column's effect. A pair's variance is split evenly."""
    if not (parts := reports.importances(model)):
        raise AttributeError(f"This {model.report.method} model has no one size for each effect.")
    terms = [*model.blueprint.view.terms, *model.blueprint.view.offsets]
    owners = {name: {*term.inputs} for term in terms for name in (term.name, term.column)}
    owners |= {name: {name} for name in model.blueprint.features}
    sizes: dict[str, float] = defaultdict(float)
    for part, size in parts.items():
        for name in (names := _columns_of(part, owners)):
            sizes[name] = float(np.hypot(sizes[name], size / len(names) ** 0.5))
    return dict(sizes)


def _columns_of(part: str, owners: Mapping[str, set[str]]) -> set[str]:
    """Find the columns in a name such as `a`, `a:b` or `weekday(t)`. Their own may hold a colon."""
    if part in owners:
        return owners[part]
    for at in (at for at, character in enumerate(part) if character == ":"):
        if (first := _columns_of(part[:at], owners)) and (
            others := _columns_of(part[at + 1 :], owners)
        ):
            return first | others
    inner = part.partition("(")[2].removesuffix(")")
    return owners.get(inner, set())
