"""The API's errors and notes in the page's words, with the changes to the form that would help."""

from dataclasses import dataclass

from leastwise.answers.wording import Mention, reworded
from leastwise.api.page import fields
from leastwise.api.page.labels import LABELS
from leastwise.core.errors import Fix, InvalidRequest, LeastwiseError, SingularMatrix

_MOST_COLUMN_BUTTONS = 3
_PHRASES = {
    "; name it in `features` to use it": "",
    "Name some in `features`": "Choose how to read some of the columns",
    "name the column in `categorical` or `exclude`": "read it as a category or leave it out",
    " with `exclude`": "",
    "The matrix is singular": "The effects of the columns cannot be told apart",
    "Cross-validation needs": "Testing the model needs",
    "Send more, or fix the value": "Choose a longer file",
    "Take it out of `features`": "Leave it out",
    "have imputed values for": "have empty cells, which the model allows for, in",
    "has imputed values for": "has empty cells, which the model allows for, in",
    "the average level's effect, as the fit never saw the level of": (
        "a value that the model never saw, which counts as an average one, in"
    ),
    "The RMSE of these rows": "The error on these rows",
    "Update the model with recent rows, or fit it again": "Fit it again with recent rows",
    "They count in `rows_dropped`, and their levels": "Their values still",
    "Judge it by cv_mse": "Judge it by the held-out error",
    "An alias is": "A name is",
    " is not valid: input should": " should",
}


@dataclass(frozen=True)
class Button:
    """It changes a field of the form, and tries again."""

    label: str
    field: str  # an option's name, `column:NAME`, or empty where only the next try differs
    value: str
    adds: bool = False  # to a list, and so keeps what is there


class FormError(InvalidRequest):
    """An error of the page's own, which knows its field and its buttons."""

    def __init__(self, detail: str, field: str, *buttons: Button) -> None:
        super().__init__(detail, errors=[([field], detail)])
        self.buttons = list(buttons)


@dataclass(frozen=True)
class Advice:
    message: str
    field: str | None  # where to show it
    fixes: list[Button]


def plain(message: str) -> str:
    """The message with each option under its label on the page."""
    return reworded(message, _PHRASES, LABELS, _labelled)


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
    fixes = list(error.fixes)
    if isinstance(error, SingularMatrix):  # each is a step, though one may not be enough
        fixes += [Fix("exclude", name, adds=True) for name in error.columns[:_MOST_COLUMN_BUTTONS]]
    buttons = [*dict.fromkeys(filter(None, map(_button, fixes)))]
    buttons += error.buttons if isinstance(error, FormError) else []
    return Advice(plain(error.detail), places[0] if places else None, buttons)


def _button(fix: Fix) -> Button | None:
    """None where the form has no such control."""
    option, value = fix.option, fields.as_text(fix.value)
    if fix.adds and option == "exclude":
        return Button(f"Leave out {value}", f"column:{value}", option)
    if fix.adds and option == "categorical":
        return Button(f"Read {value} as a category", f"column:{value}", option)
    if option not in LABELS or isinstance(fix.value, list) or (fix.adds and ";" in value):
        return None
    label = LABELS[option][0]
    if fix.value is None:
        return Button(f"Clear “{label}”", option, "")
    if option == "na":
        return Button(f"Treat “{value}” as empty", option, value, adds=fix.adds)
    if option == "date_format" and "%d" in value and "%m" in value:
        is_day_first = value.index("%d") < value.index("%m")
        return Button("Day first" if is_day_first else "Month first", option, value)
    return Button(f"{label}: {fields.choice_label(option, value)}", option, value, adds=fix.adds)
