"""Answers as text for a terminal."""

import sys
from collections.abc import Sequence

from pydantic import BaseModel
from rich.cells import cell_len

from leastwise import display, schemas
from leastwise.display import Grid, number, printable
from leastwise.errors import Note


def json(answer: BaseModel) -> None:
    sys.stdout.buffer.write(answer.model_dump_json().encode() + b"\n")


def _say(text: str = "") -> None:
    """Whatever the terminal's encoding can show."""
    sys.stdout.buffer.write(f"{text}\n".encode(sys.stdout.encoding, "replace"))


def _table(grid: Grid) -> None:
    rows = [grid.header, *grid.rows]
    columns = []
    for place, cells in enumerate(zip(*rows, strict=True)):
        if place in grid.text_columns:
            texts = [printable(cell, 300) for cell in cells]
            width = max(map(cell_len, texts))
            columns.append([text + " " * (width - cell_len(text)) for text in texts])
        else:
            texts = [cells[0], *_on_the_point(cells[1:])]
            width = max(map(len, texts))
            columns.append([text.rjust(width) for text in texts])
    _say("\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True)))


def _on_the_point(numbers: Sequence[str]) -> list[str]:
    """Padded on the right, so that the decimal points line up."""
    tails = [len(text.lstrip("-0123456789,–")) for text in numbers]
    most = max(tails, default=0)
    return [text + " " * (most - tail) for text, tail in zip(numbers, tails, strict=True)]


def _notes(notes: Sequence[Note]) -> None:
    sys.stdout.flush()
    for note in notes:
        print(f"Note: {printable(note.message, 1_000)}", file=sys.stderr)


def report(model: schemas.Fit, alias: str | None) -> None:
    _say(f"{printable(model.target, 100)}: {display.headline(model)}\n")
    for grid in (
        model.comparison and display.ranking(model.comparison),
        display.coefficients(model),
    ):
        if grid:
            _table(grid)
            _say()
    _say("   ".join(f"{name} {value}" for name, value in display.metrics(model).items()))
    _say(f"Model {model.id}" + (f", also called {alias}" if alias else ""))
    _notes(model.notes)


def predictions(answer: schemas.Prediction) -> None:
    found = {"Prediction": answer.predictions, "Lower": answer.lower, "Upper": answer.upper}
    columns = {name: values for name, values in found.items() if values is not None}
    rows = [
        [str(row), *(number(value, 7) for value in values)]
        for row, values in enumerate(zip(*columns.values(), strict=True), 1)
    ]
    _table(Grid(["Row", *columns], rows, ()))
    _notes(answer.notes)


def comparison(answer: schemas.Comparison) -> None:
    _table(display.ranking(answer.results))
    _notes(answer.notes)


def models(page: schemas.ModelPage) -> None:
    _table(display.models(page.models))
