"""Answers as a notebook or a Python prompt shows them."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any, NamedTuple

from leastwise.answers import display, frames
from leastwise.answers.display import Grid, number, printable
from leastwise.answers.frames import Columns
from leastwise.models.report import Report

_MOST_ROWS, _MOST_COLUMNS, _MOST_NOTES = 20, 12, 8
_LONGEST_CELL, _LONGEST_NOTE = 80, 400


class Overview(NamedTuple):
    """What is shown of an answer, besides its notes."""

    title: str
    figures: Mapping[str, str]
    grid: Grid | None
    length: int = 0  # of the table, where `grid` holds only its first rows


class Displayed:
    """An answer with a short repr, a summary in HTML, and a table that can be a data frame."""

    def to_frame(self, library: frames.Library = True) -> Any:
        """Give the answer's table as a data frame of "pandas" or "polars"."""
        return frames.as_frame(self._columns(), library)

    def _columns(self) -> Columns:
        raise NotImplementedError

    def _figures(self) -> dict[str, str]:
        return {}

    def _overview(self) -> Overview:
        columns = self._columns()
        length = len(next(iter(columns.values()), ()))
        title = f"{type(self).__name__} with {length:,} row{'s' * (length != 1)}"
        return Overview(title, self._figures(), _first_rows(columns), length)

    def __repr__(self) -> str:
        overview = self._overview()
        figures = [f"{name} {value}" for name, value in overview.figures.items()]
        codes = dict.fromkeys(note.code for note in getattr(self, "notes", ()))
        notes = [f"notes: {', '.join(codes)}"] * bool(codes)
        return f"<{printable('; '.join([overview.title, *figures, *notes]), _LONGEST_NOTE)}>"

    __str__ = __repr__

    def _repr_html_(self) -> str:
        title, figures, grid, length = self._overview()
        parts = [_tag("p", _tag("strong", _text(title, _LONGEST_NOTE)))]
        pairs = [f"{_text(name)} {_tag('b', _text(value))}" for name, value in figures.items()]
        parts += [_tag("p", " &nbsp;·&nbsp; ".join(pairs))] * bool(pairs)
        if grid and grid.rows:
            parts.append(_html_table(grid))
            if max(length, len(grid.rows)) > _MOST_ROWS or len(grid.header) > _MOST_COLUMNS:
                parts.append(_tag("p", "<code>.to_frame()</code> has the whole table."))
        notes = [_text(note.message, _LONGEST_NOTE) for note in getattr(self, "notes", ())]
        if notes[_MOST_NOTES:]:
            notes[_MOST_NOTES:] = ["<code>.notes</code> has more."]
        parts += [_tag("ul", _each("li", notes))] * bool(notes)
        # The classes keep MathJax from taking a name such as "cost in $" for a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def of_report(report: Report) -> Overview:
    title = f"Model of {printable(report.target, _LONGEST_CELL)}: {display.headline(report)}"
    figures = display.metrics(report)
    figures = {name: figures[name] for name in figures if name not in ("Correlation", "RSS", "MAE")}
    about = {"Members": report.members, "File": report.file_name, "About": report.description}
    figures |= {name: printable(str(own), _LONGEST_CELL) for name, own in about.items() if own}
    return Overview(title, figures | {"Id": report.id}, display.coefficients(report))


def _first_rows(columns: Columns) -> Grid:
    def cell(value: Any) -> str:
        if value is None or isinstance(value, int | float):
            return number(value if value == value else None)
        return str(value)

    cells = ([*map(cell, values[:_MOST_ROWS])] for values in columns.values())
    return Grid(list(columns), [list(row) for row in zip(*cells, strict=True)])


def _html_table(grid: Grid) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        return _tag("tr", _each(tag, map(_text, cells[:_MOST_COLUMNS])))

    body = "".join(row("td", cells) for cells in grid.rows[:_MOST_ROWS])
    return _tag("table", _tag("thead", row("th", grid.header)) + _tag("tbody", body))


def _text(text: str, limit: int = _LONGEST_CELL) -> str:
    return escape(printable(text, limit))


def _tag(name: str, content: str) -> str:
    return f"<{name}>{content}</{name}>"


def _each(name: str, contents: Iterable[str]) -> str:
    return "".join(_tag(name, content) for content in contents)


class Image(bytes):
    """The bytes of an SVG or a PNG plot, which a notebook displays."""

    __slots__ = ()

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        is_png = self.startswith(b"\x89PNG")
        return {"image/png": bytes(self)} if is_png else {"image/svg+xml": self.decode()}

    def __repr__(self) -> str:
        return f"<Image of {len(self):,} bytes>"
