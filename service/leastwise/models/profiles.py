"""A linear model's effects in the target's units, shaped as an additive model's are.

An effect is the change in the prediction as one column moves and every other term stays at its
average. For a line that is its partial dependence (Friedman 2001, section 8.2).
"""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from leastwise.core.errors import InvalidData
from leastwise.engine.arrays import Floats
from leastwise.engine.facets import Coefficients, Estimates
from leastwise.engine.inference.covariance import t_quantile
from leastwise.engine.response.family import GAUSSIAN
from leastwise.engine.response.links import IDENTITY
from leastwise.engine.results import Effect
from leastwise.engine.shown import Shown, ShownAxis, ShownPart, Unit
from leastwise.features.frame.frame import Frame
from leastwise.features.terms.base import Scalar
from leastwise.features.terms.levels import Levels
from leastwise.features.views.effects import Atom
from leastwise.models.estimates import moved
from leastwise.models.model import Model

_POINTS, _MOST_PARTS = 41, 100
_MOST_CELLS = 4_000_000  # of the rows that one part is drawn from
_BAND = 1.96  # standard errors, for 95%


@dataclass(frozen=True)
class _Sweep:
    """One column taken through its values, and last through a missing or an unseen one."""

    axis: ShownAxis
    raw: dict[int, Floats]  # of the terms that change, by their places
    rows: Floats  # about how many training rows lie at each value


def profiles(model: Model, member: int | None = None) -> Shown:
    """Compute the largest effects of a line, or of the member with this code."""
    with np.errstate(all="ignore"):
        return _Profiler(model, member).shown()


class _Profiler:
    def __init__(self, model: Model, member: int | None) -> None:
        self.model, self.view = model, model.blueprint.view
        self.link = model.fit.form.sum_link
        view, self._averages = self.view, dict[Atom, float]()
        # A part of a date is an effect of its own. The terms of one number make one curve.
        self.names = [t.name if isinstance(t, Levels) else t.column for t in view.all_terms]
        self.columns = defaultdict[tuple[str, ...], list[int]](list)
        for column, own in enumerate(view.monomials):
            self.columns[tuple(dict.fromkeys(self.names[p] for p, _ in own))].append(column)
        terms = [np.prod([self._average(atom) for atom in own]) for own in view.monomials]
        offset = sum(term.raw(self._values({}, 1))[0] for term in view.offsets)
        keys = [np.nan if member is None else member] * len(view.keys)
        self.centre = np.array([*terms, *[offset] * bool(view.offsets), *keys], float)
        if view.offsets:  # the row has the same average offset as in an explanation
            row, link = self.centre[None], self.link
            ends = [model.fit.predictor.explain(row).baseline, model.fit.predict(row)[0]]
            self.centre[len(terms)] += np.subtract(*link.forward(np.array(ends)))
        self.baseline = float(model.fit.predict(self.centre[None])[0])

    def shown(self) -> Shown:
        scaled = np.abs(self.model.report.scaled_coefficients or np.ones(len(self.view.names)))
        groups = sorted(self.columns, key=lambda names: -scaled[self.columns[names]].sum())
        groups = groups[:_MOST_PARTS]
        wanted = dict.fromkeys(name for names in groups for name in names)
        sweeps = {name: sweep for name in wanted if (sweep := self._sweep(name))}
        line = self.model.fit.facet(Coefficients)
        # A feature's share of the sum is its effect only without a link, products or date parts.
        features = {term.column for term in self.view.terms}
        is_plain = self.link == IDENTITY and len(self.columns) == len(features)
        spreads = line.feature_spreads() if line and is_plain else {}
        parts = [self._main(own, spreads.get(name)) for name, own in sweeps.items()]
        for names in groups:
            if len(names) == 2 and sweeps.keys() >= {*names}:
                parts += self._pair(sweeps[names[0]], sweeps[names[1]])
        return Shown(self.baseline, sorted(parts, key=lambda part: -part.summary.importance))

    def _written(self, atom: Atom, raw: Floats) -> Floats:
        out = np.zeros((len(raw), 1))
        self.view.all_terms[atom[0]].write(raw, atom[1:], out)
        return out[:, 0]

    def _average(self, atom: Atom) -> float:
        """A term fills an unknown value in with its average. No cell of the row is missing."""
        if atom not in self._averages:
            is_gap = atom[0] >= len(self.view.terms)
            self._averages[atom] = 0.0 if is_gap else self._written(atom, np.array([np.nan]))[0]
        return self._averages[atom]

    def _values(self, varied: Mapping[str, Floats], count: int) -> Frame:
        ranges, places = self.model.blueprint.ranges, self.view.numeric
        means = [ranges[name].mean if name in ranges else np.nan for name in places]
        numbers = np.tile(means, (count, 1))
        for name, values in varied.items():
            numbers[:, places[name]] = values
        return Frame(0, numbers, places)

    def _sweep(self, name: str) -> _Sweep | None:
        places = [place for place, own in enumerate(self.names) if own == name]
        first, gap = self.view.all_terms[places[0]], self.view.gap_places.get(name)
        if isinstance(first, Levels):
            codes = np.arange(len(first.levels))
            if len(codes) * len(self.centre) > _MOST_CELLS:
                codes = np.sort(np.argsort(first.weights)[-_POINTS:])
            labels = [first.labels[code] for code in codes]
            axis = ShownAxis(name, "level", codes, codes.astype(float), labels)
            raw = {places[0]: np.append(codes, np.nan)}
            is_missing = raw[places[0]] == first.missing_code
            rows = np.append(np.take(first.weights, codes), 0)
        elif isinstance(first, Scalar) and first.seen.low < first.seen.high:
            axis, raw = self._along(name, [place for place in places if place != gap], first)
            is_missing = np.isnan(raw[places[0]])
            rows = self._rows(places[0], first, raw[places[0]][:-1], has_gaps=gap is not None)
        else:
            return None
        return _Sweep(axis, raw if gap is None else raw | {gap: is_missing.astype(float)}, rows)

    def _along(
        self, name: str, places: list[int], first: Scalar
    ) -> tuple[ShownAxis, dict[int, Floats]]:
        """Go along a column's range; or along its first term's, as for I(a / b) or 1 / x at 0."""
        if seen := self.model.blueprint.ranges.get(name):
            is_flag = (seen.low, seen.high) == (0, 1) and not np.any(self._quantiles(places[0]) % 1)
            points = np.linspace(seen.low, seen.high, 2 if is_flag else _POINTS)
            unit: Unit = "date" if name in self.model.blueprint.dates else "number"
            values = self._values({name: np.append(points, np.nan)}, len(points) + 1)
            with suppress(InvalidData):
                raw = {place: self.view.terms[place].raw(values) for place in places}
                return ShownAxis(name, unit, np.arange(len(points)), points, None), raw
        points = np.linspace(first.seen.low, first.seen.high, _POINTS)
        axis = ShownAxis(first.name, "number", np.arange(_POINTS), points, None)
        return axis, {places[0]: np.append(points, np.nan)}

    def _quantiles(self, place: int) -> Floats:
        column, found = self.view.positions.get(frozenset([(place, 0)])), self.model.distribution
        return np.zeros(0) if column is None or found is None else found.edges[:, column]

    def _rows(self, place: int, term: Scalar, values: Floats, *, has_gaps: bool) -> Floats:
        """Share the rows out among a term's values, by its quantiles or else evenly."""
        shares = np.ones(len(values))
        if len(edges := self._quantiles(place)):
            ranks = np.interp((values[1:] + values[:-1]) / 2, edges, np.linspace(0, 1, len(edges)))
            shares = np.abs(np.diff([values[0] > values[-1], *ranks, values[0] <= values[-1]]))
        count = self.model.report.n_rows
        missing = float(np.clip(count - term.seen.weight, 1, count - 1)) * has_gaps
        return np.append(shares / shares.sum() * (count - missing), missing)

    def _change(self, raw: Mapping[int, Floats]) -> Floats:
        """Compute how the columns of the average row change when these terms take these values."""
        change = np.zeros((len(next(iter(raw.values()))), len(self.centre)))
        for column, own in enumerate(self.view.monomials):
            if any(place in raw for place, _ in own):
                product = np.ones(len(change))
                for atom in own:
                    is_varied = atom[0] in raw
                    product *= (
                        self._written(atom, raw[atom[0]]) if is_varied else self._average(atom)
                    )
                change[:, column] = product - self.centre[column]
        return change

    def _summary(
        self, name: str, change: Floats, effect: Floats, rows: Floats, spread: float | None = None
    ) -> Effect:
        if spread is None:
            spread = float(np.cov(effect.ravel(), aweights=rows.ravel(), ddof=0)) ** 0.5
        importance = float(np.nan_to_num(spread, posinf=0))
        return Effect(name=name, importance=importance, df=int(change.any(axis=0).sum()))

    def _main(self, sweep: _Sweep, spread: float | None) -> ShownPart:
        change, fit = self._change(sweep.raw), self.model.fit
        x, margin = self.centre + change, self._margins(change)
        lower, upper = (moved(fit, x, side) - self.baseline for side in (-margin, margin))
        effect = fit.predict(x) - self.baseline
        summary = self._summary(sweep.axis.name, change, effect, sweep.rows, spread)
        return ShownPart(summary, [sweep.axis], effect, (lower, upper), sweep.rows)

    def _pair(self, first: _Sweep, second: _Sweep) -> list[ShownPart]:
        """Find what the two columns' products add to their own effects, unless it is too large."""
        rows = np.outer(first.rows[:-1], second.rows[:-1])
        if rows.size * len(self.centre) > _MOST_CELLS:
            return []
        down, across = np.indices(rows.shape).reshape(2, -1)
        one = {place: raw[down] for place, raw in first.raw.items()}
        other = {place: raw[across] for place, raw in second.raw.items()}
        change = self._change(one | other) - self._change(one) - self._change(other)
        effect = self.model.fit.predict(self.centre + change).reshape(rows.shape) - self.baseline
        summary = self._summary(f"{first.axis.name}:{second.axis.name}", change, effect, rows)
        return [ShownPart(summary, [first.axis, second.axis], effect)]

    def _margins(self, change: Floats) -> Floats:
        """Compute half the band on the link's scale, or give NaN where the fit does not know it."""
        fit, sample = self.model.fit, self.model.sample
        if estimates := fit.facet(Estimates):
            variance, reach = estimates.variance_of_mean, t_quantile(estimates.covariance.df, 0.95)
        elif self.model.report.members or fit.form.family != GAUSSIAN:
            return np.full(len(change), np.nan)
        else:
            residuals = fit.form.link.forward(sample.actual) - fit.form.link.forward(sample.fitted)
            roots = np.sqrt(1 if sample.weights is None else sample.weights)
            variance, reach = fit.variance, _BAND * float(np.nanstd(residuals * roots))
        # The variance is quadratic in the row, so this difference leaves that of the change alone.
        both = variance(self.centre + change) + variance(self.centre - change)
        margins: Floats = reach * np.sqrt(np.maximum(both / 2 - variance(self.centre[None]), 0))
        return margins
