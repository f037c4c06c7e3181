"""The API's errors and notes in the page's words, with the changes to the form that would help."""

import re
from dataclasses import dataclass

from leastwise.api.page import fields
from leastwise.api.page.labels import LABELS
from leastwise.core.errors import InvalidRequest, LeastwiseError, Location

_MOST_COLUMN_FIXES = 3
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
}
# Users' text comes first among the alternatives, so that it is passed over as it stands.
_USERS_TEXT = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_MENTION = re.compile(
    rf"{_USERS_TEXT}|(?P<phrase>{'|'.join(map(re.escape, _PHRASES))})"
    r"|`(?P<name>\w+)(?:\[\d+\])?`"
    r"|(?:(?P<verb>\b(?:[Ss]end|[Ss]et|[Uu]se)) )?"
    r"`?\b(?P<option>[a-z_]+)=(?P<value>\w+(?:\.\d+)?)`?"
)
_BAD_CELL = re.compile(r" is '([^'\\…;]+)', which is not a number")
_DOUBTFUL_DATE = re.compile(r" is '\d\d?([-/.])\d\d?\1(\d\d|\d{4})\b[^']*', which could have")


@dataclass(frozen=True)
class Fix:
    """A button that changes the form and tries again."""

    label: str
    field: str  # an option's name, `column:NAME`, or empty where only the next try differs
    value: str
    adds: bool = False  # to a list, and so keeps what is there


class Fixable(InvalidRequest):
    """An error of the page's own, which knows its field and its remedies."""

    def __init__(self, detail: str, field: str, *fixes: Fix) -> None:
        super().__init__(detail, errors=[([field], detail)])
        self.buttons = list(fixes)


@dataclass(frozen=True)
class Advice:
    message: str
    field: str | None  # where to show it
    fixes: list[Fix]


def plain(message: str) -> str:
    """Options by their labels on the page."""

    def reworded(match: re.Match[str]) -> str:
        if match["phrase"]:
            return _PHRASES[match["phrase"]]
        if match["name"] in LABELS:
            return f"“{LABELS[match['name']][0]}”"
        if match["option"] not in LABELS:
            return match[0]
        label, value = (
            LABELS[match["option"]][0],
            fields.choice_label(*match.group("option", "value")),
        )
        if not match["verb"]:
            return f"“{label}: {value}”"
        return f"{'Set' if match['verb'].istitle() else 'set'} “{label}” to “{value}”"

    return _MENTION.sub(reworded, message)


def advise(error: LeastwiseError) -> Advice:
    mentions = list(_MENTION.finditer(error.detail))
    names = [name for m in mentions if (name := m["name"] or m["option"]) in LABELS]
    places: list[Location] = [where for where, _ in error.errors if where]
    places += [[f"column:{name}"] for name in error.columns] + [[name] for name in names]
    if isinstance(error, Fixable):
        fixes = error.buttons
    else:
        fixes = [*_option_fixes(mentions), *_cell_fixes(error, names), *_column_fixes(error)]
    message = plain(error.detail).replace("” is not valid: input should", "” should")
    return Advice(message, str(places[0][0]) if places else None, fixes)


def _setting(name: str, value: str) -> Fix:
    return Fix(f"{LABELS[name][0]}: {fields.choice_label(name, value)}", name, value)


def _option_fixes(mentions: list[re.Match[str]]) -> list[Fix]:
    """What the message advises, which is all that follows its first verb."""
    first = next((at for at, mention in enumerate(mentions) if mention["verb"]), len(mentions))
    return [_setting(m["option"], m["value"]) for m in mentions[first:] if m["option"] in LABELS]


def _cell_fixes(error: LeastwiseError, names: list[str]) -> list[Fix]:
    fixes = [_setting("decimal", mark) for mark in ".," if "decimal" in names]
    if "na" in names and (cell := _BAD_CELL.search(error.detail)):
        fixes.append(Fix(f"Treat “{cell[1]}” as empty", "na", cell[1], adds=True))
    if "date_format" in names and (day := _DOUBTFUL_DATE.search(error.detail)):
        mark, year = day[1], "%Y" if len(day[2]) == 4 else "%y"
        for words, order in {"Day first": ("%d", "%m"), "Month first": ("%m", "%d")}.items():
            fixes.append(Fix(words, "date_format", mark.join([*order, year])))
    return fixes


def _column_fixes(error: LeastwiseError) -> list[Fix]:
    fixes = []
    for name in error.columns[:_MOST_COLUMN_FIXES]:
        if "`categorical` or" in error.detail:
            fixes.append(Fix(f"Read {name} as a category", f"column:{name}", "categorical"))
        if "`features`" not in error.detail:
            fixes.append(Fix(f"Leave out {name}", f"column:{name}", "exclude"))
    return fixes
