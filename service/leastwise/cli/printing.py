"""Answers as text for a terminal."""

import sys
from collections.abc import Mapping, Sequence
from functools import singledispatch
from typing import Any

from pydantic_core import to_json
from rich.cells import cell_len

from leastwise.answers import parts, reports, schemas
from leastwise.answers.display import Cells, TextTable, number, printable
from leastwise.cli.wording import respelled
from leastwise.core.errors import Note
from leastwise.models.report import LONGEST_DESCRIPTION

_MOST_POINTS, _MOST_PAIR_COLUMNS = 24, 7


def json(answer: Any) -> None:
    sys.stdout.buffer.write(to_json(answer, by_alias=False) + b"\n")


def _print(blocks: Sequence[TextTable | str], notes: Sequence[Note] = ()) -> None:
    """Print lines and tables, with a blank line around each table, and then the notes."""
    texts = [
        f"\n{_table(block)}\n"
        if isinstance(block, TextTable)
        else printable(block, LONGEST_DESCRIPTION)
        for block in blocks
    ]
    text = "\n".join(texts).replace("\n\n\n", "\n\n").strip("\n")
    sys.stdout.buffer.write(f"{text}\n".encode(sys.stdout.encoding, "replace"))
    sys.stdout.flush()
    for note in notes:
        print(f"Note: {printable(respelled(note.message), 1_000)}", file=sys.stderr)


def _table(table: TextTable) -> str:
    columns = []
    for is_text, *cells in zip(table.is_text, table.header, *table.rows(), strict=True):
        if is_text:
            texts = [printable(cell, 300) for cell in cells]
        else:
            texts = [printable(cells[0], 100), *_aligned_on_point(cells[1:])]
        width = max(map(cell_len, texts))
        pad = str.ljust if is_text else str.rjust
        columns.append([pad(text, width + len(text) - cell_len(text)) for text in texts])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def _aligned_on_point(numbers: Sequence[str]) -> list[str]:
    """Pad the numbers on the right, so that their decimal points line up."""
    tails = [len(text.lstrip("-0123456789,–")) for text in numbers]
    most = max(tails, default=0)
    return [text + " " * (most - tail) for text, tail in zip(numbers, tails, strict=True)]


@singledispatch
def show(answer: Any) -> None:
    """Print an answer as a notebook shows it, unless its type has a function below."""
    _print(answer.overview(), getattr(answer, "notes", ()))


@show.register
def _fit(model: schemas.Fit, alias: str | None = None, is_copy: bool = False) -> None:
    *blocks, identity = model.overview()
    notes = model.notes
    if is_copy:  # its report is nothing new
        blocks = [model.description] if model.description else []
        notes = [note for note in notes if note.code.startswith("alias_")]
    elif model.members:
        blocks.append(f"`leastwise members {model.id}` lists the models.")
    _print([*blocks, f"{identity}, also called {alias}" if alias else identity], notes)


@show.register
def _effects(answer: schemas.Effects) -> None:
    blocks: list[TextTable | str] = [f"Baseline {number(answer.baseline)}", ""]
    for part in answer.effects:
        table, count = TextTable(_points(part), digits=4), len(part.levels or part.x or ())
        title = f"{printable(part.name, 100)}: importance {number(part.importance, 4)}"
        if part.y:
            title += f", with {printable(part.features[1], 100)} across"
        if len(table) < count:
            title += f" ({len(table)} of {count:,} points; --json has them all)"
        blocks += [title, table]
    _print(blocks)


def _points(part: parts.Curve) -> Cells:
    """Tabulate an effect at a few of its points. A space keeps a heading apart from any name."""
    if part.relevance is not None:
        return {"Feature": part.features, "Share": part.relevance}
    columns = {part.features[0]: part.levels or part.x, " Effect": part.effect}
    columns |= {" 95% from": part.lower, " to": part.upper}
    if part.grid and part.y:
        for at in _evenly_spaced(len(part.y), _MOST_PAIR_COLUMNS):
            heading = label if isinstance(label := part.y[at], str) else number(label, 4)
            columns[f" {heading}"] = [row[at] for row in part.grid]
    return {
        heading: [cells[at] for at in _evenly_spaced(len(cells), _MOST_POINTS)]
        for heading, cells in columns.items()
        if cells
    }


def _evenly_spaced(count: int, most: int) -> list[int]:
    """Choose up to `most` places, evenly spaced from the first to the last."""
    return sorted({round(step * (count - 1) / (most - 1)) for step in range(most)})


@show.register(dict)
def _members(page: Mapping[str, Any], terms: Sequence[str]) -> None:
    _print([reports.members(page["members"], terms)])


@show.register
def _alias(found: schemas.Alias, history: bool) -> None:
    moves = found.history
    columns = {
        "Id": [move.id for move in moves],
        "Since (UTC)": [f"{move.time:%Y-%m-%d %H:%M:%S}" if move.time else "" for move in moves],
        "": [", ".join(["moved back"] * move.back + ["deleted"] * move.deleted) for move in moves],
    }
    _print([TextTable(columns) if history else found.id], found.notes)


@show.register
def _aliases(answer: schemas.AliasList) -> None:
    found = answer.aliases
    _print([TextTable({"Alias": [own.name for own in found], "Id": [own.id for own in found]})])


@show.register
def _models(page: schemas.ModelPage) -> None:
    found = page.models
    columns = {
        "Id": [own.id for own in found],
        "Aliases": [", ".join(own.aliases) for own in found],
        "Created (UTC)": [f"{own.created_at:%Y-%m-%d %H:%M}" for own in found],
        "Method": [own.method for own in found],
        "Target": [own.target for own in found],
        "Rows": [own.n_rows for own in found],
        "R²": [own.metrics.r2 for own in found],
        "Held-out RMSE": [own.held_out_rmse for own in found],
        "About": [printable(own.description or own.file_name or "", 40) for own in found],
    }
    _print([TextTable(columns, digits=4)])
