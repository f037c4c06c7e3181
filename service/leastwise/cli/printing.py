"""Answers as text for a terminal."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import orjson
from pydantic import BaseModel
from rich.cells import cell_len

from leastwise.answers import display, frames, schemas
from leastwise.answers.display import Grid, number, printable
from leastwise.cli.wording import respelled
from leastwise.core.errors import Note
from leastwise.models.report import LONGEST_DESCRIPTION, Report

_MOST_POINTS, _MOST_PAIR_COLUMNS = 24, 7
_ROUNDING = 1e-14


def json(answer: BaseModel | Mapping[str, Any]) -> None:
    is_model = isinstance(answer, BaseModel)
    content = answer.model_dump_json().encode() if is_model else orjson.dumps(answer)  # type: ignore[union-attr]
    sys.stdout.buffer.write(content + b"\n")


def _print(text: str = "") -> None:
    """Print a line, replacing what the terminal's encoding cannot show."""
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
            texts = [printable(cells[0], 100), *_aligned_on_point(cells[1:])]
            width = max(map(len, texts))
            columns.append([text.rjust(width) for text in texts])
    _print("\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True)))


def _aligned_on_point(numbers: Sequence[str]) -> list[str]:
    """The numbers padded on the right, so that the decimal points line up."""
    tails = [len(text.lstrip("-0123456789,–")) for text in numbers]
    most = max(tails, default=0)
    return [text + " " * (most - tail) for text, tail in zip(numbers, tails, strict=True)]


def _notes(notes: Sequence[Note]) -> None:
    sys.stdout.flush()
    for note in notes:
        print(f"Note: {printable(respelled(note.message), 1_000)}", file=sys.stderr)


def report(model: Report, alias: str | None) -> None:
    _print(f"{printable(model.target, 100)}: {display.headline(model)}\n")
    for grid in (
        model.comparison and display.ranking(model.comparison),
        display.coefficients(model),
        _wider_tests(model),
    ):
        if grid:
            _table(grid)
            _print()
    if panel := display.panel(model):
        _print(f"{panel}\n")
    if model.members:
        _print(f"{model.members:,} models: `leastwise members {model.id}` lists them.\n")
    _print("   ".join(f"{name} {value}" for name, value in display.metrics(model).items()))
    _identity(model, alias)
    _notes(model.notes)


def _wider_tests(model: Report) -> Grid | None:
    """Give the tests of whole terms, unless the coefficients' own say all that they do."""
    grid = display.term_tests(model)
    return grid if grid and any(row[0] not in model.terms for row in grid.rows) else None


def imported(model: Report, alias: str | None) -> None:
    _identity(model, alias)
    _notes([note for note in model.notes if note.code.startswith("alias_")])


def _identity(model: Report, alias: str | None) -> None:
    if model.description:
        _print(printable(model.description, LONGEST_DESCRIPTION))
    _print(f"Model {model.id}" + (f", also called {alias}" if alias else ""))


def _columns(columns: Mapping[str, Sequence[Any]], digits: int = 5) -> None:
    """Print a table. A column with any text in it is shown as text, and the others as numbers."""
    texts = [any(isinstance(cell, str) for cell in cells) for cells in columns.values()]
    shown = [
        ["" if cell is None else str(cell) for cell in cells]
        if is_text
        else [number(cell if cell == cell else None, digits) for cell in cells]
        for cells, is_text in zip(columns.values(), texts, strict=True)
    ]
    rows = [list(row) for row in zip(*shown, strict=True)]
    _table(
        Grid(list(columns), rows, tuple(place for place, is_text in enumerate(texts) if is_text))
    )


def predictions(answer: schemas.Prediction) -> None:
    found = frames.prediction_columns(dict(answer))
    if not any(found["flags"]):
        del found["flags"]
    for name in answer.contributions or ():  # what is only rounding would print as 1.2e-15
        shares = found[f"contribution:{name}"]
        shares[abs(shares) < _ROUNDING * abs(found["prediction"])] = 0
    own = {"prediction", "lower", "upper", "flags", "baseline"}
    titled = {name.title() if name in own else name: cells for name, cells in found.items()}
    _columns({"Row": range(1, len(found["prediction"]) + 1)} | titled, digits=7)
    _notes(answer.notes)


def written(path: Path, headers: Mapping[str, str]) -> None:
    rows = f"{int(headers['leastwise-rows']):,} rows to " if "leastwise-rows" in headers else ""
    model = f", from model {headers['leastwise-model']}" if "leastwise-model" in headers else ""
    print(f"Wrote {rows}{path}{model}", file=sys.stderr)
    if codes := headers.get("leastwise-notes"):
        print(f"Notes: {codes}. A .json output has their text.", file=sys.stderr)


def evaluation(answer: schemas.Evaluation) -> None:
    _print(f"{answer.n_rows:,} rows")
    _print("   ".join(f"{name} {value}" for name, value in display.errors(answer.metrics).items()))
    if answer.rmse_ratio is not None:
        at_fit = number(answer.held_out_rmse, 4)
        _print(
            f"The RMSE is {answer.rmse_ratio:.2f} times that of the fit's held-out rows ({at_fit})."
        )
    if answer.coverage is not None and answer.interval:
        _print(f"The {100 * answer.interval:g}% intervals hold {answer.coverage:.0%} of the rows.")
    if answer.drift:
        _print()
        drift = {"Drifted": [d.feature for d in answer.drift]}
        _columns(drift | {"Stability index": [d.index for d in answer.drift]}, digits=3)
    elif answer.drift is not None:
        _print("No feature has drifted.")
    _notes(answer.notes)


def hypotheses(answer: schemas.HypothesisTest) -> None:
    columns = {"Left less right": answer.estimates, "Std. error": answer.std_errors}
    columns |= {"95% from": answer.lower, "to": answer.upper, "p": answer.p_values}
    _columns({"Hypothesis": answer.hypotheses, **columns}, digits=4)
    df = f"{answer.df}, {answer.df_tests or '∞'}"
    _print(f"\nTogether: F({df}) = {number(answer.f, 4)}, p = {number(answer.p_value, 2)}")


def path(answer: schemas.CoefficientPath) -> None:
    marks = ["chosen" * (place == answer.chosen) for place in range(len(answer.values))]
    errors = {"RSS": answer.rss, "Held-out MSE": answer.cv_mse, "Std. error": answer.cv_se}
    _columns({answer.parameter: answer.values, **errors, "": marks})


def bias_variance(answer: schemas.BiasVariance) -> None:
    errors = {"Training MSE": answer.train_mse, "Test MSE": answer.test_mse}
    errors |= {"Variance": answer.variance, "Bias² + noise": answer.bias2_plus_noise}
    if answer.bias2 and answer.noise:
        errors |= {"Bias²": answer.bias2, "Noise": answer.noise}
    _columns(({answer.parameter: answer.values} if answer.parameter else {}) | errors)
    _notes(answer.notes)


def effects(answer: schemas.Effects) -> None:
    _print(f"Baseline {number(answer.baseline)}")
    for part in answer.effects:
        _print(f"\n{printable(part.name, 100)}: importance {number(part.importance, 4)}")
        if part.relevance is not None:
            _columns({"Feature": part.features, "Share": part.relevance}, digits=3)
            continue
        points = part.levels or part.x or []
        shown = _evenly_spaced(len(points), _MOST_POINTS)
        columns: dict[str, Sequence[Any]] = {part.features[0]: [points[i] for i in shown]}
        if part.grid is not None and part.y is not None:
            _print(f"Across: {printable(part.features[1], 100)}")
            for j in _evenly_spaced(len(part.y), _MOST_PAIR_COLUMNS):
                at = label if isinstance(label := part.y[j], str) else number(label, 4)
                columns[f" {at}"] = [part.grid[i][j] for i in shown]
        for title, values in (
            ("Effect", part.effect),
            ("95% from", part.lower),
            ("to", part.upper),
        ):
            if values is not None:
                columns[f" {title}"] = [values[i] for i in shown]  # apart from any feature's name
        _columns(columns, digits=4)
        if len(shown) < len(points):
            _print(f"({len(shown)} of {len(points):,} points; --json has them all)")


def _evenly_spaced(count: int, most: int) -> list[int]:
    """Up to `most` places, evenly spaced from the first to the last."""
    return sorted({round(step * (count - 1) / (most - 1)) for step in range(most)}) if count else []


def members(found: Sequence[Mapping[str, Any]], terms: Sequence[str]) -> None:
    columns = {
        "Key": ["(missing)" if member["key"] is None else member["key"] for member in found],
        "Rows": [member["n_rows"] for member in found],
        "RMSE": [member["metrics"]["rmse"] for member in found],
        "Pooled": ["yes" if member["pooled"] else "" for member in found],
    }
    if all(member["coefficients"] is not None for member in found):
        columns["(intercept)"] = [member["intercept"] for member in found]
        for place, term in enumerate(terms):
            columns[f" {term}"] = [member["coefficients"][place] for member in found]
    _columns(columns)


def alias(found: schemas.Alias, *, with_history: bool) -> None:
    if with_history:
        rows = [
            [
                entry.id,
                f"{entry.time:%Y-%m-%d %H:%M:%S}" if entry.time else "",
                ", ".join(["moved back"] * entry.back + ["deleted"] * entry.deleted),
            ]
            for entry in found.history
        ]
        _table(Grid(["Id", "Since (UTC)", ""], rows, (0, 1, 2)))
    else:
        _print(found.id)
    _notes(found.notes)


def aliases(found: Sequence[Mapping[str, str]]) -> None:
    _table(Grid(["Alias", "Id"], [[alias["name"], alias["id"]] for alias in found], (0, 1)))


def comparison(answer: schemas.Comparison) -> None:
    _table(display.ranking(answer.results))
    _notes(answer.notes)


def models(page: schemas.ModelPage) -> None:
    _table(_listed(page.models))


def _listed(listings: Sequence[schemas.ListedModel]) -> Grid:
    rows = [
        [
            m.id,
            ", ".join(m.aliases),
            f"{m.created_at:%Y-%m-%d %H:%M}",
            m.method,
            m.target,
            f"{m.n_rows:,}",
            number(m.metrics.r2, 4),
            number(m.held_out_rmse, 4),
            printable(m.description or m.file_name or "", 40),
        ]
        for m in listings
    ]
    header = ["Id", "Aliases", "Created (UTC)", "Method", "Target", "Rows", "R²", "Held-out RMSE"]
    return Grid([*header, "About"], rows, (0, 1, 2, 3, 4, 8))
