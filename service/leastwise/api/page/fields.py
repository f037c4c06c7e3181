"""The form's fields, which are drawn from the options' schemas."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal

from pydantic import BaseModel

from leastwise.api.page.labels import ABOUT_METHODS, CHOICES, LABELS
from leastwise.api.request.naming import Naming
from leastwise.engine.comparison.bias_variance import Resampling
from leastwise.engine.methods import METHODS
from leastwise.engine.resampling.plan import FoldPlan
from leastwise.features.options import Keys, TableOptions
from leastwise.models.options.methods import Candidates
from leastwise.models.options.roles import Groups, Time, Weights
from leastwise.models.options.sent import fields_of
from leastwise.tables.options import ReadOptions

Holds = Literal["choice", "number", "numbers", "text", "texts", "column", "rows"]

# A comparison passes these on to the methods that have them.
_SHARED = [n for n in fields_of(Candidates) if any(n in fields_of(m) for m in METHODS.values())]
_OF_TARGET = ("family", "power", "quantile", "exposure", "increasing", "decreasing")
# The API reads a given width in other units than a tuned one. On the page it means one thing.
OWN_DEFAULTS = {"lwlr": {"scale": "std", "extrapolation": "widen"}}
# The list of columns sets these.
_BY_COLUMN = ("target", "features", "exclude", "categorical", "numeric", "dates")
_OF_EXPANDED_TERMS = ("degree", "interactions", "baseline")
_OF_SHAPE = ("formula", "degree", "interactions")
_COLUMN_OPTIONS = ("weights", "groups", "time", "by", "absorb", "cluster", "exposure")
_VALIDATED = ("fit", "compare")


@dataclass(frozen=True)
class FormField:
    """An option as the form shows it."""

    name: str
    label: str
    help: str
    holds: Holds
    default: str  # empty where the data decides
    choices: dict[str, str]  # each value, and the page's word for it
    # Where it applies; empty for everywhere.
    tasks: Collection[str] = ()
    methods: Collection[str] = ()
    is_second: bool = False  # of two fields that fill one list

    @property
    def id(self) -> str:
        """The HTML id, which names the method, as methods give one name different meanings."""
        owner = [*self.methods] if len(self.methods) == 1 else []
        return "-".join([*owner, self.name, *["2"] * self.is_second])


def as_text(value: Any) -> str:
    """Write an option's value as a query string has it."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def _holds(name: str, forms: list[dict[str, Any]]) -> Holds:
    if name in _COLUMN_OPTIONS:
        return "column"
    if name == "skip_rows":
        return "rows"
    is_list = any(form.get("type") == "array" for form in forms)
    if forms[0].get("type") in ("number", "integer"):
        return "numbers" if is_list else "number"
    return "texts" if is_list else "text"


def _field(name: str, schema: dict[str, Any]) -> FormField:
    forms = schema.get("anyOf") or schema.get("oneOf") or [schema]
    values = [True, False] if forms[0].get("type") == "boolean" else forms[0].get("enum", [])
    choices = {text: choice_label(name, text) for text in map(as_text, values) if text != "auto"}
    default = "" if schema.get("default") in (None, "auto") else as_text(schema["default"])
    label, about = LABELS.get(
        name, (label_of(name), schema.get("description", "").replace("`", ""))
    )
    return FormField(
        name, label, about, "choice" if choices else _holds(name, forms), default, choices
    )


def label_of(name: str) -> str:
    """Give an option's label, or its own name in words where the page has none for it."""
    return LABELS[name][0] if name in LABELS else name.replace("_", " ").capitalize()


def methods() -> dict[str, str]:
    """Describe each method in a sentence, which is its own where the page has none for it."""
    own = {name: (method.__doc__ or "").partition("\n")[0] for name, method in METHODS.items()}
    return {name: about for name, about in ABOUT_METHODS.items() if name in {"auto", *own}} | {
        name: about for name, about in own.items() if name not in ABOUT_METHODS
    }


def choice_label(name: str, value: str) -> str:
    return CHOICES.get(name, {}).get(value) or {"true": "Yes", "false": "No"}.get(value, value)


def _fields(options: type[BaseModel], *names: str, **where: Any) -> list[FormField]:
    """Make the fields of the options called `names`, or else of all."""
    schemas = options.model_json_schema()["properties"]
    return [replace(_field(name, schemas[name]), **where) for name in names or schemas]


def _second(first: FormField) -> FormField:
    return replace(first, label=f"{first.label} (second)", help="", is_second=True)


@cache
def reading() -> list[FormField]:
    return _fields(ReadOptions)


@cache
def groups() -> dict[str, list[FormField]]:
    """List the expert options under their headings. A new one appears with those of its model."""
    expanding = ["auto", *(name for name, method in METHODS.items() if method.expands_terms)]
    of_table = [
        replace(field, methods=expanding) if field.name in _OF_EXPANDED_TERMS else field
        for field in _fields(TableOptions)
        if field.name not in (*_BY_COLUMN, *fields_of(ReadOptions))
    ]
    formula, *of_shape = (field for field in of_table if field.name in _OF_SHAPE)
    shared = [
        replace(
            field, methods=["auto", *(n for n, m in METHODS.items() if field.name in fields_of(m))]
        )
        for field in _fields(Candidates, *_SHARED)
    ]
    of_target = {field.name: field for field in (*shared, *of_table) if field.name in _OF_TARGET}
    return {
        "Settings of the method": [
            replace(field, default=OWN_DEFAULTS.get(name, {}).get(field.name, field.default))
            for name, method in METHODS.items()
            for field in _fields(method, methods=[name])
            if field.name not in ("method", *_SHARED)
        ],
        "The target": [of_target[name] for name in _OF_TARGET if name in of_target],
        "Shape of the model": [formula, *(f for f in shared if f.name not in of_target), *of_shape],
        "Rows and categories": [
            *(field for field in of_table if field.name not in (*_OF_SHAPE, *of_target)),
            *_fields(Weights),
        ],
        "Groups of rows": [
            *_fields(Keys, "by", tasks=["fit"]),
            *(
                field
                for first in _fields(Keys, "absorb", "cluster", tasks=["fit"], methods=["ols"])
                for field in (first, _second(first))
            ),
        ],
        "Testing": [
            *_fields(Time, tasks=_VALIDATED),
            *_fields(Groups, tasks=_VALIDATED),
            *(
                field
                for field in _fields(FoldPlan, tasks=_VALIDATED)
                if field.name not in ("seed", "tuned_from")
            ),
            *_fields(Resampling, "resamples", tasks=["bias-variance"]),
            *_fields(Resampling, "seed", tasks=[*_VALIDATED, "bias-variance"]),
        ],
        "Your notes": _fields(Naming, "description", tasks=["fit"]),
    }


@cache
def by_name() -> dict[str, FormField]:
    return {field.name: field for own in (reading(), *groups().values()) for field in own}
