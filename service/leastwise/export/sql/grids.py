"""Lookups, piecewise lines and tables of them, within the databases' limits on depth."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.engine.arrays import Floats
from leastwise.export.sql.dialects import SqlDialect, bracketed, case

# A sum is bracketed, and a search is split, in groups of this many. SQLite and DuckDB refuse a
# tree that is 1,000 deep.
_GROUP = 24
_ROUNDING = 1e-14


@dataclass(frozen=True)
class Side:
    """A grid's `Scale`, whose value has a name in the query."""

    x: str
    knots: Floats
    is_curve: bool


def total(addends: Sequence[str]) -> str:
    """Add values up, one to a line."""
    while len(addends) > _GROUP:
        groups = (addends[at : at + _GROUP] for at in range(0, len(addends), _GROUP))
        addends = [bracketed(total(group)) for group in groups]
    return "\n+ ".join(addends)


@dataclass(frozen=True)
class GridWriter:
    dialect: SqlDialect
    number: Callable[[float], str]

    def grid(self, sides: Sequence[Side], values: Floats) -> str:
        """Write a table. A large one with a curve becomes a sum of products, by its SVD."""
        is_curved_pair = len(sides) == 2 and any(side.is_curve for side in sides)
        if is_curved_pair and values.size > self.dialect.most_nested_cells and values.any():
            left, sizes, right = np.linalg.svd(values, full_matrices=False)
            kept = np.flatnonzero(sizes > _ROUNDING * sizes[0])
            factors = zip((left * sizes).T[kept], right[kept], strict=True)
            products = [
                f"{self._nested(sides[:1], first)} * {self._nested(sides[1:], second)}"
                for first, second in factors
            ]
            return bracketed(total(products))
        if is_curved_pair and not sides[1].is_curve:  # a curve for each level is the shorter
            sides, values = sides[::-1], values.T
        return self._nested(sides, values)

    def _nested(self, sides: Sequence[Side], values: Floats) -> str:
        if not sides or np.ptp(values) == 0:
            return self.number(values.flat[0])
        side, known, unknown = sides[0], values[:-1], self._nested(sides[1:], values[-1])
        longest = self.dialect.longest_case
        if len(sides) == 1 and longest and len(known) > longest:
            return f"COALESCE({self._from_arrays(side, known)}, {unknown})"
        entries = [self._nested(sides[1:], own) for own in known]
        if not side.is_curve:
            return self.choice(
                side.x, dict(zip(side.knots.tolist(), entries, strict=True)), unknown
            )
        slopes = [self._nested(sides[1:], own) if own.any() else "" for own in _slopes(side, known)]
        pieces = [
            f"{entry} + {slope} * {self._distance(side.x, knot)}" if slope else entry
            for knot, entry, slope in zip(side.knots.tolist(), entries, slopes, strict=True)
        ]
        if not any(slopes) and len(set(entries)) == 1:
            return case([(f"{side.x} IS NULL", unknown)], entries[0])
        return self._search(side.x, side.knots.tolist(), [entries[0], *pieces], unknown)

    def _distance(self, x: str, knot: float) -> str:
        return f"({x} {'-' if knot > 0 else '+'} {self.number(abs(knot))})" if knot else x

    def choice(self, x: str, entries: dict[float, str], otherwise: str) -> str:
        """Pick the entry whose key equals x."""
        keys = sorted(key for key, entry in entries.items() if entry != otherwise)
        if len(keys) <= 2 * _GROUP:
            return case(((self._key(key), entries[key]) for key in keys), otherwise, of=x)
        groups = [keys[at : at + _GROUP] for at in range(0, len(keys), _GROUP)]
        pieces = [self.choice(x, {key: entries[key] for key in own}, "NULL") for own in groups]
        return f"COALESCE({self._search(x, [own[0] for own in groups[1:]], pieces)}, {otherwise})"

    def _key(self, key: float) -> str:
        return str(int(key)) if key % 1 == 0 and abs(key) < 1e9 else self.number(key)

    def _search(
        self, x: str, ends: Sequence[float], pieces: Sequence[str], if_null: str | None = None
    ) -> str:
        """Piece i holds below ends[i], and the last one from there on."""
        if len(pieces) > 2 * _GROUP:
            starts = range(0, len(pieces), _GROUP)
            groups = [self._search(x, ends[at:], pieces[at : at + _GROUP]) for at in starts]
            return self._search(x, ends[_GROUP - 1 :: _GROUP], groups, if_null)
        below = zip((f"{x} < {self._key(end)}" for end in ends), pieces[:-1], strict=False)
        return case([*([(f"{x} IS NULL", if_null)] if if_null else ()), *below], pieces[-1])

    def _from_arrays(self, side: Side, values: Floats) -> str:
        """Arrays count from 1, and give NULL beyond their ends."""

        def array(numbers: Floats) -> str:
            return f"({self.dialect.array([*map(self.number, numbers.tolist())])})"

        x, knots = f"CAST({side.x} AS {self.dialect.double})", side.knots
        if np.array_equal(knots, np.arange(len(knots))) and not side.is_curve:
            return f"{array(values)}[{side.x} + 1]"
        if not side.is_curve:
            return f"{array(values)}[ARRAY_POSITION({array(knots)}, {x})]"
        piece = f"[WIDTH_BUCKET({x}, {array(knots)}) + 1]"
        levels, starts = (array(np.append(own[0], own)) + piece for own in (values, knots))
        return f"{levels} + {array(np.append(0, _slopes(side, values)))}{piece} * ({x} - {starts})"


def _slopes(side: Side, values: Floats) -> Floats:
    """Compute the slope that follows each knot, which is 0 after the last."""
    gaps = np.diff(side.knots).reshape(-1, *[1] * (values.ndim - 1))
    slopes = np.diff(values, axis=0) / np.where(gaps > 0, gaps, np.inf)
    return np.concatenate([slopes, np.zeros_like(values[:1])])
