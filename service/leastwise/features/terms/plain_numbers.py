"""Terms that are all plain numbers, held as two lists so that a wide table costs little."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from leastwise.core.caching import cached_property
from leastwise.features.frame.spread import Spread
from leastwise.features.frame.values import Values
from leastwise.features.terms.base import Term
from leastwise.features.terms.number import Number


@dataclass(frozen=True)
class PlainNumbers(Sequence[Term]):
    """A sequence of `Number` terms, which are made only when one is asked for."""

    columns: list[str]
    seen: list[Spread]

    @cached_property
    def _terms(self) -> tuple[Term, ...]:
        pairs = zip(self.columns, self.seen, strict=True)
        return tuple(Number(column, seen=seen) for column, seen in pairs)

    def __len__(self) -> int:
        return len(self.columns)

    def __getitem__(self, index: Any) -> Any:
        return self._terms[index]

    def __iter__(self) -> Iterator[Term]:
        return iter(self._terms)

    def learned(self, observed: list[Spread]) -> "PlainNumbers":
        """Return the terms once they have seen these rows too."""
        is_new = not any(seen.weight for seen in self.seen)
        seen = observed if is_new else list(map(Spread.merge, self.seen, observed))
        return PlainNumbers(self.columns, seen)


def compacted(terms: Sequence[Term]) -> Sequence[Term]:
    """Return the terms as `PlainNumbers` if they all are, and else as a tuple."""
    numbers = [t for t in terms if type(t) is Number and not (t.curved or t.spelling)]
    if len(numbers) < len(terms):
        return tuple(terms)
    return PlainNumbers([term.column for term in numbers], [term.seen for term in numbers])


def observe(terms: Sequence[Term], rows: Values) -> list[Any]:
    """Return what each term observes in one batch."""
    if isinstance(terms, PlainNumbers):
        return rows.spreads[: len(terms)]  # offsets and instruments follow
    return [term.observe(rows) for term in terms]
