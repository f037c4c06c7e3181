"""Answers as a notebook or a Python prompt shows them."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from html import escape
from importlib import import_module
from typing import Any

from leastwise.answers import frames
from leastwise.answers.display import Cells, TextTable, printable
from leastwise.answers.reports import STYLES
from leastwise.core.errors import counted
from leastwise.core.terminal import progress_bar

_MOST_ROWS, _MOST_COLUMNS, _MOST_NOTES = 20, 12, 8
_LONGEST_CELL, _LONGEST_LINE = 80, 400


class Displayed:
    """An answer with a short repr, a summary in HTML, and a table that can be a data frame."""

    def to_frame(self, library: frames.Library = True) -> Any:
        """Give the answer's table as a data frame of "pandas" or "polars"."""
        return frames.as_frame(self._columns(), library)

    def overview(self) -> list[TextTable | str]:
        """List the lines and tables that are shown of the answer, here and in a terminal."""
        return [TextTable(self._columns(), STYLES)]

    def _columns(self) -> Cells:
        raise NotImplementedError

    def __repr__(self) -> str:
        parts = self.overview()
        if isinstance(parts[0], TextTable):
            parts[0] = f"{type(self).__name__} with {counted(len(parts[0]), 'row')}"
        lines = [part for part in parts if isinstance(part, str)]
        if codes := dict.fromkeys(note.code for note in getattr(self, "notes", ())):
            lines.append(f"notes: {', '.join(codes)}")
        return f"<{printable('; '.join(lines), _LONGEST_LINE)}>"

    __str__ = __repr__

    def _repr_html_(self) -> str:
        parts = [
            _html_table(part)
            if isinstance(part, TextTable)
            else _tag("p", _line(part) if place else _tag("strong", _line(part)))
            for place, part in enumerate(self.overview())
        ]
        notes = [_line(note.message) for note in getattr(self, "notes", ())]
        if notes[_MOST_NOTES:]:
            notes[_MOST_NOTES:] = ["<code>.notes</code> has more."]
        if notes:
            parts.append(_tag("ul", _each("li", notes)))
        # The classes keep MathJax from taking a name such as "cost in $" for a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _html_table(table: TextTable) -> str:
    def row(tag: str, cells: Iterable[str]) -> str:
        texts = [escape(printable(cell, _LONGEST_CELL)) for cell in cells]
        return _tag("tr", _each(tag, texts[:_MOST_COLUMNS]))

    body = "".join(row("td", cells) for cells in table.rows(_MOST_ROWS))
    html = _tag("table", _tag("thead", row("th", table.header)) + _tag("tbody", body))
    if len(table) > _MOST_ROWS or len(table.columns) > _MOST_COLUMNS:
        return html + _tag("p", "<code>.to_frame()</code> has the whole table.")
    return html


def _line(text: str) -> str:
    """Escape a line, and mark the gaps between its figures, which HTML would close."""
    return escape(printable(text, _LONGEST_LINE)).replace("   ", " &nbsp;·&nbsp; ")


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


class Printout(str):
    """A text of several lines, such as a table, which a notebook displays as it would print."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


@contextmanager
def progress() -> Iterator[Callable[[str, float], None]]:
    """Give a function that draws a stage and the share that is done, until the block ends."""
    if not type(sys.stderr).__module__.startswith("ipykernel"):
        with progress_bar() as draw:
            yield draw
        return
    # Standard error would leave each step behind, in a red box.
    shown = import_module("IPython.display").display({"text/plain": ""}, raw=True, display_id=True)

    def update(stage: str, done: float) -> None:
        shown.update(
            {"text/html": f'<progress value="{done}"></progress> {_line(stage)}'}, raw=True
        )

    try:
        yield update
    finally:
        shown.update({"text/plain": ""}, raw=True)
