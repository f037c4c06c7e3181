"""Add rows to an additive model, whose earlier rows are known by their sufficient statistics.

An update is Bayes' rule with the old columns' priors as they are. The old coefficients are the
prior's mean, so only their change is solved for, from the new rows' residuals. That is exact, but
for one thing: cross-products between a category solved by level and the other columns are too many
to keep. Under a family they are a quadratic approximation, too, which holds only near the old fit.
`growth` adds columns for what the earlier rows lacked.
"""

from dataclasses import dataclass, replace

import numpy as np

from leastwise.core.errors import InvalidData
from leastwise.core.work import reserve
from leastwise.engine.additive import constants
from leastwise.engine.additive.bases import weights_at_slots
from leastwise.engine.additive.blocks import FIXED
from leastwise.engine.additive.growth import Growth
from leastwise.engine.additive.matrix import LocatedRows, ModelMatrix, Precision
from leastwise.engine.additive.mixed import MixedModel
from leastwise.engine.additive.model import AdditiveModel, AdditivePart
from leastwise.engine.additive.monotone import Signs, made_monotone
from leastwise.engine.additive.products import CrossProducts, cross_products
from leastwise.engine.additive.sufficient import SufficientStatistics
from leastwise.engine.additive.working import (
    Linearisation,
    WorkingModel,
    is_gross,
    pass_over,
    smoothed,
)
from leastwise.engine.arrays import Floats
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.rows import Rows
from leastwise.engine.data.sample import RowSample
from leastwise.engine.response.family import GAUSSIAN
from leastwise.engine.response.limits import limited_response, with_limits
from leastwise.engine.response.links import IDENTITY, Link
from leastwise.engine.response.response import NO_LIMIT, Response
from leastwise.engine.response.smearing import Moments

_MOST_OUTSIDE = 0.2  # the share of new targets that the transform may be unable to take
_NEARLY_ZERO = 1e-3  # such a target counts in the mean as this share of its prediction


def updated(
    model: AdditiveModel,
    statistics: SufficientStatistics,
    sample: Rows,
    data: Dataset,
    signs: Signs,
) -> tuple[AdditiveModel, SufficientStatistics]:
    """Return the model and its statistics with the rows of `data`, of which `sample` has some."""
    _require_domain(model.transform, sample.y)
    model.family.require(RowSample.of(data).extremes)
    x, w = sample.x, sample.w / model.weight_unit
    standing_for_all = w * data.count / len(sample)
    growth = Growth(model, statistics, x, standing_for_all, data.design.without_offset, signs)
    model = _on_grown_axes(model, growth)
    sums, unit, is_gaussian = model.sums_with_offset(x), model.noise, model.family == GAUSSIAN
    if is_gaussian:
        residuals = _working_residuals(model.response, sums, sample.y)
        unit = max(unit, float(np.abs(residuals).max()))  # after an exact fit, the noise is 0

    matrix = ModelMatrix([*growth.statistics.blocks, *growth.added], data.count)
    reserve(matrix.working_bytes, "The update")
    squares = max(model.weight - 1, 0.5) * (model.noise / unit) ** 2
    earlier = growth.statistics.cross_products(matrix, squares)
    components = dict.fromkeys(matrix.components, constants.NEW_VARIANCE) | {FIXED: 1.0}

    def solve(working: WorkingModel) -> MixedModel:
        products = earlier + pass_over(data, working, matrix)
        mixed = MixedModel(matrix, products, components, known_noise=None if is_gaussian else 1.0)
        return mixed.estimated(2) if growth.added else mixed

    if is_gaussian:
        mixed = solve(_Residuals(model, unit))
    else:
        family, weight_unit = smoothed(model.family), model.weight_unit * model.information
        start = Linearisation(family, model.transform, model.sums_with_offset, unit, weight_unit)
        mixed = start.solved(solve)[0]
        _require_near(model, _moments_of_change(mixed, earlier, model, unit))

    constant, changes = mixed.tables(0, unit)
    weights = weights_at_slots(list(growth.weights), x, standing_for_all)
    weights = {basis: own + weights[basis] for basis, own in growth.weights.items()}
    shift, parts = mixed.centred_parts(growth.changed(changes), unit, weights)
    response, trend = model.response, matrix.has_trend
    has_limits = min(-response.floor, response.ceiling) < NO_LIMIT
    if is_gaussian and (has_limits or response.link != IDENTITY):
        sums += unit * mixed.left_out(LocatedRows(x), residuals[None] / unit, w)[0]
        change, weight = _moments_of_change(mixed, earlier, model, unit), standing_for_all.sum()
        response = _updated_response(model, change, sums, sample, weight, trend=trend)
    elif has_limits:
        sums += unit * mixed.fitted(LocatedRows(x), [0])[0]
        if (sound := ~is_gross(model.family, model.transform.forward(sample.y) - sums)).any():
            rows = sums[sound], sample.y[sound], w[sound]
            response = _lifted(response, with_limits(response, *rows, trend=trend), *rows)
    model = replace(
        model,
        constant=model.constant + constant + shift,
        parts=parts,
        response=response,
        noise=max(unit * float(np.sqrt(mixed.noise)), 1e-300),
        weight=mixed.posterior.weight,
    )
    return made_monotone(model, signs), SufficientStatistics.of(mixed, list(weights))


def _require_near(model: AdditiveModel, change: Moments) -> None:
    """Refuse a move past where the earlier rows' quadratic approximation holds."""
    if change.z_mean**2 + change.noise > (constants.MOST_MOVE * model.family.unit) ** 2:
        raise InvalidData(
            f"The new rows move the fit too far for an update to match a refit. Under "
            f"family={model.family.name} the earlier rows are known only near the old fit, as "
            "they are not kept. Fit on all the rows instead."
        )


def _require_domain(link: Link, y: Floats) -> None:
    outside = y[~link.admits(y)]
    if len(outside) > 1 + _MOST_OUTSIDE * len(y):
        raise InvalidData(
            f"The model was fitted to the {link.title} of its target, which many of the new rows "
            f"do not have, such as {outside.min():g}. Fit on all the rows instead."
        )


def _on_grown_axes(model: AdditiveModel, growth: Growth) -> AdditiveModel:
    index = {basis: position for position, basis in enumerate(growth.weights)}
    parts = [AdditivePart(tuple(index[b] for b in own), v, 0) for own, v in growth.tables.items()]
    return replace(model, axes=[basis.axis for basis in index], parts=parts)


@np.errstate(all="ignore")
def _working_residuals(response: Response, sums: Floats, y: Floats) -> Floats:
    """Return residuals on the link's scale. A target outside its domain counts by the tangent."""
    residuals = response.link.forward(y) - sums
    if (outside := ~response.link.admits(y)).any():
        means = response.mean(sums[outside])
        residuals[outside] = (y[outside] - means) / response.link.slope(means)
    return residuals


@dataclass(frozen=True)
class _Residuals:
    """The working model of a least-squares update, whose targets are the old fit's residuals."""

    model: AdditiveModel
    unit: float

    def products(self, matrix: ModelMatrix, precision: Precision, rows: Rows) -> CrossProducts:
        model = self.model
        residuals = _working_residuals(model.response, model.sums_with_offset(rows.x), rows.y)
        z, w = residuals[None] / self.unit, rows.w / model.weight_unit
        return cross_products(matrix, LocatedRows(rows.x), z, w, precision)


def _moments_of_change(
    mixed: MixedModel, earlier: CrossProducts, model: AdditiveModel, unit: float
) -> Moments:
    """Describe how the update moves the earlier rows' sums and their held-out residuals."""
    posterior = mixed.posterior
    change, by_level = posterior.coefficients[:, 0], posterior.level_coefficients[..., 0]
    summed = earlier.shared[:-1, :-1] @ change
    squares = change @ summed + np.einsum("li,lij,lj->", by_level, earlier.within, by_level)
    mean = unit * summed[0] / model.weight
    # A change that only removes the old fit's own error lowers the held-out errors by as much.
    edf = posterior.total_edf
    own_error = min(edf * (1 / model.weight - 1 / posterior.weight), 0.5) * model.noise**2
    variance = max(unit**2 * squares / model.weight - mean**2, 0)
    return Moments(mean, 1, -mean, 0, variance - 2 * min(own_error, variance))


def _updated_response(
    model: AdditiveModel, change: Moments, sums: Floats, sample: Rows, weight: float, *, trend: bool
) -> Response:
    """Pool the old and the new rows' smearing, and lift the limits."""
    response, link, w = model.response, model.response.link, sample.w / model.weight_unit
    y = np.where(link.admits(sample.y), sample.y, _NEARLY_ZERO * link.inverse(sums))
    new = limited_response(link, sums, y, w, trend=trend)
    if link != IDENTITY:
        earlier = response.sums_of(model.weight, model.weight)
        earlier = earlier.moved(link, Moments(0, 1, 0, 0, 0), change)
        response = response.smeared(earlier + new.sums_of(len(y), weight))
    return _lifted(response, new, sums, y, w)


def _lifted(response: Response, new: Response, sums: Floats, y: Floats, w: Floats) -> Response:
    """Lift each limit that these rows clearly pass to the one that they give."""
    unit, margin = np.abs(y).max() or 1.0, 1 + constants.ROWS_TO_LIFT_A_LIMIT / len(y)

    def better(held: Response, lifted: Response) -> Response:
        losses = [w @ ((y - each(sums)) / unit) ** 2 for each in (held, lifted)]
        return lifted if losses[0] > margin * losses[1] else held

    response = better(response, replace(response, floor=min(response.floor, new.floor)))
    return better(response, replace(response, ceiling=max(response.ceiling, new.ceiling)))
