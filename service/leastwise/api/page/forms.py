"""Form fields, drawn from the schemas that validate the options."""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel


@dataclass(frozen=True)
class Control:
    name: str
    help: str
    default: str  # empty where the data decides
    choices: list[str]  # empty for free text
    takes_list: bool


def _text(value: Any) -> str:
    return "" if value is None else str(value).lower()


def controls(options: type[BaseModel], *names: str) -> list[Control]:
    """For the options called `names`, or else for all."""
    found = []
    for name, schema in options.model_json_schema()["properties"].items():
        if name == "method" or (names and name not in names):
            continue
        forms = schema.get("anyOf") or schema.get("oneOf") or [schema]
        choices = [True, False] if forms[0].get("type") == "boolean" else forms[0].get("enum", [])
        found.append(
            Control(
                name,
                schema.get("description", "").replace("`", ""),
                _text(schema.get("default")),
                [_text(choice) for choice in choices],
                any(form.get("type") == "array" for form in forms),
            )
        )
    return found
