"""The API's errors and notes in the page's words, with the changes to the form that would help."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from leastwise.answers.wording import Mention, reworded
from leastwise.api.page import fields
from leastwise.api.page.labels import LABELS
from leastwise.core.errors import Fix, InvalidRequest, LeastwiseError, listed
from leastwise.features.infer.preview import Column
from leastwise.tables.cells.dates import readings, rival_formats

_GROWING_LISTS = ("exclude", "categorical", "na")  # whose fixes add one item, at the end
_PHRASES = {
    "; name it in `features` to use it": "",
    "Name some in `features`": "Choose how to read some of the columns",
    "name the column in `categorical` or `exclude`": "read it as a category or leave it out",
    " with `exclude`": "",
    "The matrix is singular": "The effects of the columns cannot be told apart",
    "Cross-validation needs": "Testing the model needs",
    "Send more, or fix the value": "Choose a longer file",
    "Take it out of `features`": "Leave it out",
    "imputed values for": "empty cells, which the model allows for, in",
    "the average effect, as the fit never saw the level of": (
        "a value that the model never saw, which counts as an average one, in"
    ),
    "The RMSE of these rows": "The error on these rows",
    "Update the model with recent rows, or fit it again": "Fit it again with recent rows",
    "They count in `rows_dropped`, and their levels": "Their values still",
    "Judge it by cv_mse": "Judge it by the held-out error",
    "list any that are amounts in `numeric`": "if one holds amounts, read it as a number",
    "holds dates that need a `date_format`": "holds dates that can be read in more than one way",
    "; or send unpredictable=null": "",
    "`features` or `formula` can name": "a formula can name",
    "; `target` names another": "",
    "Send more rows": "Choose a longer file",
    "auto chose": "The automatic choice was",
    "To insist, send": "To insist, choose",
    "metrics and cv_mse": "errors",
    "So cv_mse is the mean": "So the methods are ranked by the mean",
    "Send `family` to use another": "“Kind of target” can choose another",
    "Name fewer in `features`": "Leave some columns out",
    "needs `categorical` too": "must be read as a category too",
    "JSON. Send it as Content-Type: application/json, the rows as `data`": "JSON. Save it as CSV",
    "Send interval_method=t for the t interval.": "",
    " in float64": "",
    " for float64": "",
    "Send ": "Use ",
    "The pooled model serves": "One model of all the rows serves",
    "whose rows are too few or singular": "whose own rows cannot determine a model",
    "centres, each a training row or the mean of a few, rescaled": "of its rows, or means of a few",
    "needs no centres": "keeps none",
    "and inference are on the scale of the mean's": "apply to the prediction's",
    "An alias is": "A name is",
    " is not valid: input should": " should",
    "be a valid integer, unable to parse string as an integer": "be a whole number",
    "be a valid number, unable to parse string as a number": "be a number",
}


@dataclass(frozen=True)
class Button:
    """A button that changes a field of the form, and tries again."""

    label: str
    field: str  # an option's name, `column:NAME`, or empty where only the next try differs
    value: str
    adds: bool = False  # to a list, and so keeps what is there


class FormError(InvalidRequest):
    """An error of the page's own, which knows its field and its buttons."""

    def __init__(
        self, detail: str, field: str, *buttons: Button, fixes: Sequence[Fix] = ()
    ) -> None:
        super().__init__(detail, errors=[([field], detail)], fixes=fixes)
        self.buttons = list(buttons)


@dataclass(frozen=True)
class Advice:
    """An error as the page's script shows it."""

    message: str
    field: str | None  # where to show it
    fixes: list[Button]


def plain(message: str) -> str:
    """Put a message in the page's words, with each option under its label."""
    return reworded(message, _PHRASES, LABELS, _labelled, unticks=True)


def _labelled(mention: Mention) -> str:
    verb, label = mention.verb, LABELS[mention.option][0]
    if mention.value is None:
        return f"{verb} “{label}”" if verb else f"“{label}”"
    value = fields.choice_label(mention.option, mention.value)
    if not verb:
        return f"“{label}: {value}”"
    return f"{'Set' if verb.istitle() else 'set'} “{label}” to “{value}”"


def advise(error: LeastwiseError) -> Advice:
    places = [str(where[0]) for where, _ in error.errors if where]
    places += [f"column:{name}" for name in error.columns] + [fix.option for fix in error.fixes]
    buttons = [*dict.fromkeys(filter(None, map(_button, error.fixes)))]
    buttons += error.buttons if isinstance(error, FormError) else []
    return Advice(plain(error.detail), places[0] if places else None, buttons)


def advise_on_document(problem: Mapping[str, Any]) -> Advice:
    """Advise on a failed job, of which only the problem document is kept."""

    def fix(option: str, value: Any) -> Fix:
        adds = option in _GROWING_LISTS and bool(value)
        return Fix(option, value[-1] if adds else value, adds)

    error = LeastwiseError(
        problem["detail"],
        columns=problem.get("columns", ()),
        errors=[(own["loc"], own["msg"]) for own in problem.get("errors", ())],
        fixes=[fix(**own) for own in problem.get("fixes", ())],
    )
    return advise(error)


def offers(column: Column) -> list[Button]:
    """Make buttons for a column that may hold dates, and was not read so."""
    cells = [cell for cell in column.first if cell]
    if column.kind == "number" and cells and all(len(c) == 8 and readings(c) for c in cells):
        return [Button("Read as dates", f"column:{column.name}", "dates")]
    if not cells or "`date_format`" not in (column.why_left_out or ""):
        return []
    in_doubt = re.sub(r"^\d\d?(\D)\d\d?", r"01\g<1>02", cells[0])
    fixes = (Fix("date_format", codes) for codes in rival_formats(in_doubt))
    return [*filter(None, map(_button, fixes))]


def _button(fix: Fix) -> Button | None:
    """Make the button for a fix, unless the form has no control for its option."""
    option, value = fix.option, fields.as_text(fix.value)
    if fix.adds and option == "exclude":
        return Button(f"Leave out {value}", f"column:{value}", option)
    if fix.adds and option == "categorical":
        return Button(f"Read {value} as a category", f"column:{value}", option)
    if option == "skip_rows" and fix.value:
        words = "row" if len(fix.value) == 1 else "rows"
        return Button(
            f"Leave out {words} {listed(fix.value, 4)}", option, " ".join(map(str, fix.value))
        )
    if option not in LABELS or isinstance(fix.value, list) or (fix.adds and ";" in value):
        return None
    label = LABELS[option][0]
    if fix.value is None:
        return Button(f"Clear “{label}”", option, "")
    if (option, value) == ("singular", "drop"):
        return Button("Leave out the columns that repeat others", option, value)
    if option == "method":
        return Button(f"Use {fields.choice_label(option, value)}", option, value)
    if option == "sheet":
        return Button(f"Read the sheet “{value}”", option, value)
    if option == "na":
        return Button(f"Treat “{value}” as empty", option, value, adds=fix.adds)
    if option == "date_format" and "%d" in value and "%m" in value:
        first = {"d": "Day", "m": "Month"}.get(value[1], "Year")
        return Button(f"{first} first", option, value)
    return Button(f"{label}: {fields.choice_label(option, value)}", option, value, adds=fix.adds)
