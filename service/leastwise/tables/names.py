"""Column names: making them, and finding the one that a caller means."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from leastwise.core.caching import cached_property
from leastwise.core.errors import InvalidRequest, LimitExceeded, listed, quoted
from leastwise.core.suggestions import near_miss
from leastwise.core.work import limits
from leastwise.tables.cells.spelling import fold, tidy


def positional(width: int) -> list[str]:
    return [f"x{index}" for index in range(width)]


def repeated(names: Sequence[str]) -> list[str]:
    if len(set(names)) == len(names):
        return []
    return [name for name, count in Counter(names).items() if count > 1]


def check_width(width: int) -> None:
    """Refuse a table that is far wider than any model, before a column of it is built."""
    if width > 2 * limits().max_terms:
        raise LimitExceeded(
            f"The table has {width:,} columns, and a model may have {limits().max_terms:,} terms "
            "(LEASTWISE_MAX_TERMS). Send fewer columns."
        )


@dataclass(frozen=True)
class Header:
    """The names of a table's columns."""

    names: list[str]  # all different
    blank: frozenset[int]  # columns that had no name, and are named by position
    namesakes: dict[int, str]  # columns that shared a name, and that name
    written: dict[str, str]  # for a name that was tidied, its text in the file


def column_names(header: Sequence[str]) -> Header:
    check_width(len(header))
    names = [tidy(name) for name in header]
    blank = frozenset(index for index, name in enumerate(names) if not name)
    taken = set(names)
    for index in blank:
        names[index] = unused(f"x{index}", taken)
    twice = dict.fromkeys(repeated(names), 0)
    namesakes = {index: name for index, name in enumerate(names) if name in twice} if twice else {}
    for index, name in namesakes.items():
        twice[name] += 1
        if twice[name] > 1:
            taken.add(new := unused(f"{name} ({twice[name]})", taken))
            names[index] = new
    pairs = enumerate(zip(names, map(str.strip, header), strict=True))
    written = {
        name: text for at, (name, text) in pairs if text and name != text and at not in namesakes
    }
    return Header(names, blank, namesakes, written)


def unused(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _key(name: str) -> str:
    return fold(tidy(name)).replace(" ", "").removeprefix("#")


class Finder:
    """A look-up of columns by exact name, or else by the only name alike but for case or spaces."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.exact = {name: index for index, name in enumerate(names)}

    @cached_property
    def _alike(self) -> dict[str, int | None]:
        alike: dict[str, int | None] = {}
        for index, key in enumerate(map(_key, self.names)):
            alike[key] = None if key in alike else index
        return alike

    def find(self, name: str) -> int | None:
        return self.exact[name] if name in self.exact else self._alike.get(_key(name))

    def require(self, name: str, option: str) -> int:
        index = self.find(name)
        if index is None:
            raise InvalidRequest(
                f"`{option}` names {quoted(name)}, which is not a column. {self.hint(name)}",
                columns=[name[:200]],
            )
        return index

    def hint(self, name: str) -> str:
        garbled = not name.isascii() and not all(map(str.isascii, self.names))
        advice = " If the names are garbled, set `encoding` to the file's, as in cp1250 or gbk."
        return self._nearest(name) + advice * garbled

    def _nearest(self, name: str) -> str:
        if "," in name and all(self.find(part) is not None for part in name.split(",")):
            return "Repeat the option for each name."
        if close := near_miss(name, self.names):
            return f"Did you mean {quoted(close)}?"
        return f"The columns are {listed(self.names)}."
