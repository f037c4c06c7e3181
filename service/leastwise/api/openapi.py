"""The OpenAPI document, drawn from the same pydantic models that validate requests.

Routes read their own bodies, for speed, so each says what it takes with `@described`.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Literal, TypeVar

import orjson
from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel, Field, create_model
from pydantic.json_schema import GenerateJsonSchema, models_json_schema
from starlette.routing import BaseRoute

from leastwise.answers.schemas import NPZ_TYPE, ProblemDetails
from leastwise.api import examples
from leastwise.api.option_groups import group_of, place_of
from leastwise.api.problems import STATUSES
from leastwise.api.request.body import FILE_TYPES
from leastwise.api.request.rows import Inline

F = TypeVar("F", bound=Callable[..., Any])
Models = Sequence[type[BaseModel]]
Schema = dict[str, Any]

DESCRIPTION = """\
Send a table, and get a regression model: its coefficients, predictions and errors.

Rows come as a JSON matrix (`x`, `y`), a JSON table (`data`), or a file: delimited text, JSON Lines,
Parquet, Arrow or a workbook, also compressed. Options have the same names in a JSON body and in the
query string, where a list repeats its key.

Execute **Fit a model** first. It names its model `example`, which the other routes then use.
"""
_REF = "#/components/schemas/"
_PUBLISHED_NAMES = {"ProblemDetails": "Problem"}  # generated clients name their types by these
_DEFAULT = "x-default"
_TYPES_SHOWN = re.compile(r"/vnd\.a|spreadsheet|/(jsonl|gzip|zstd|zip|octet-stream)$")
_BINARY = {"type": "string", "format": "binary"}
_IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "A request sent again with the same key gets the first answer or job.",
    "schema": {"type": "string", "minLength": 1, "maxLength": 255},
}
_PREFER = {
    "name": "Prefer",
    "in": "header",
    "description": "`respond-async` makes the work a job. With `respond-async, wait=5`, work that "
    "ends within 5 s is answered as usual.",
    "schema": {"type": "string"},
}
# Without a schema, or generated clients would take every answer for one that may be a job.
_ACCEPTED = {
    "description": "With `Prefer: respond-async`: the job, as `GET /v1/jobs/{id}` gives it.",
    "headers": {"Location": {"description": "The job.", "schema": {"type": "string"}}},
}
_EXAMPLE_FILE = "area,age,price\n50,30,152\n65,12,221\n80,25,243\n95,5,318\n120,18,367\n"


@dataclass(frozen=True)
class OperationSpec:
    """What a route takes and gives, as its OpenAPI operation is to show it."""

    answer: type[BaseModel] | None = None
    status: int = 200
    errors: Sequence[int] = ()
    error: type[BaseModel] = ProblemDetails
    other_types: Sequence[str] = ()  # of the answer
    body: type[BaseModel] | None = None
    query: Models = ()  # the options of a route without rows
    # A body of rows has these options, and those of one of the `variants`.
    options: Models = ()
    variants: Mapping[str, Models] = field(default_factory=lambda: {"": ()})
    may_be_job: bool = False  # as any request that makes a model may
    examples: dict[str, Any] = field(default_factory=dict)


def described(answer: type[BaseModel] | None = None, **more: Any) -> Callable[[F], F]:
    """Attach an `OperationSpec` of these arguments to a route's function."""

    def mark(endpoint: F) -> F:
        vars(endpoint)["operation"] = OperationSpec(answer, **more)
        return endpoint

    return mark


class _Generator(GenerateJsonSchema):
    """Writes JSON Schema in the forms that generators of clients handle well."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> Schema:
        """Rename `default`, as openapi-typescript takes a field that has one for required."""
        found = super().default_schema(schema)
        if (default := found.pop("default", None)) not in (None, []):
            found[_DEFAULT] = default
        return found

    def model_schema(self, schema: Any) -> Schema:
        found = super().model_schema(schema)
        for option in found.get("properties", {}).values():
            if _DEFAULT in option:
                default = orjson.dumps(option[_DEFAULT]).decode()
                text = f"{option.get('description', '')} Default: `{default}`."
                option["description"] = text.lstrip()
        return found

    def normalize_name(self, name: str) -> str:
        return _PUBLISHED_NAMES.get(name) or super().normalize_name(name)

    def tagged_union_schema(self, schema: Any) -> Schema:
        found = super().tagged_union_schema(schema)
        return found if "discriminator" in found else {"anyOf": found["oneOf"]}


def _bodies(name: str, operation: OperationSpec) -> Models:
    """Make the models of a route's JSON body: one for each method, with all of its options."""
    if not operation.options:
        return [operation.body] if operation.body else []
    bodies = []
    for method, own in operation.variants.items():
        fields: dict[str, Any] = {
            key: (info.annotation, info)
            for model in (*own, *operation.options)
            for key, info in model.model_fields.items()
        }
        if method:
            fields["method"] = (Literal[method], Field("ols" if method == "ols" else ...))
        title = f"{method}_{name}_request".title().replace("_", "")
        bodies.append(create_model(title, __config__={"extra": "forbid"}, **fields))
    return bodies


def build_schema(app: FastAPI, routes: Sequence[BaseRoute]) -> Schema:
    """Complete FastAPI's document with what `@described` says of each route."""
    schema = get_openapi(
        title=app.title, version=app.version, description=app.description, routes=app.routes
    )
    shown: list[Any] = [route for route in routes if getattr(route, "include_in_schema", False)]
    operations = {route.name: route.endpoint.operation for route in shown}
    bodies = {name: _bodies(name, operation) for name, operation in operations.items()}
    answers = [model for own in operations.values() for model in (own.answer, own.error) if model]
    references, definitions = models_json_schema(
        [(model, "validation") for model in dict.fromkeys(chain(answers, *bodies.values()))],
        ref_template=_REF + "{model}",
        schema_generator=_Generator,
    )
    refs: dict[Any, Schema] = {model: reference for (model, _), reference in references.items()}
    components = definitions["$defs"]
    for route in shown:
        entry = schema["paths"][route.path_format][min(route.methods).lower()]
        _complete(entry, route, [refs[model] for model in bodies[route.name]], refs, components)
    key = {"type": "http", "scheme": "bearer", "description": "Where the service has an API key."}
    schema["components"] = {"schemas": components, "securitySchemes": {"key": key}}
    schema["security"] = [{}, {"key": []}]
    return schema


def _complete(
    entry: Schema, route: Any, bodies: list[Schema], refs: dict[Any, Schema], components: Schema
) -> None:
    """Add its name, answers, body and parameters to a route's entry in the document."""
    operation, parameters = route.endpoint.operation, entry.pop("parameters", [])
    entry["operationId"] = route.name
    entry["responses"] = _responses(operation, refs, route.path.startswith("/v1"))
    if bodies:
        entry["requestBody"] = _request_body(operation, bodies)
    if "DELETE" not in route.methods and not route.path.endswith(examples.NEED_MORE):
        for parameter in (own for own in parameters if own["in"] == "path"):
            parameter["example"] = parameter["schema"].get("enum", [examples.ALIAS])[0]
    if operation.options:
        variants = [components[body["$ref"].removeprefix(_REF)] for body in bodies]
    else:
        variants = [own.model_json_schema(schema_generator=_Generator) for own in operation.query]
    parameters += _query_parameters(operation, [variant["properties"] for variant in variants])
    if operation.status == 201 or operation.may_be_job:
        parameters += [_IDEMPOTENCY_KEY, _PREFER]
        entry["responses"]["202"] = _ACCEPTED
    if parameters:
        entry["parameters"] = parameters


def _responses(
    operation: OperationSpec, refs: dict[type[BaseModel], Schema], checks_options: bool
) -> Schema:
    content = {"application/json": {"schema": refs[operation.answer]}} if operation.answer else {}
    # What `Accept` chooses is the same answer in another encoding. Called a string, it would make
    # generated clients take the JSON for one too.
    has_formats = any("format" in model.model_fields for model in operation.query)
    other = refs[operation.answer] if operation.answer and not has_formats else _BINARY
    content |= {kind: {"schema": other} for kind in operation.other_types}
    success: Schema = {"description": "Success"} | ({"content": content} if content else {})
    if operation.status == 201:
        success["headers"] = {
            "Location": {"description": "The new model.", "schema": {"type": "string"}}
        }
    responses = {str(operation.status): success}
    reads_body = (413, 415, 422, 507) if operation.body or operation.options else ()
    for status in sorted({401, 403, 503, *operation.errors, *reads_body, *[422] * checks_options}):
        codes = ", ".join(f"`{kind.code}`" for kind, known in STATUSES.items() if known == status)
        native = operation.error is ProblemDetails
        responses[str(400 if status == 422 and not native else status)] = {
            "description": codes,
            "content": {
                f"application/{'problem+' * native}json": {"schema": refs[operation.error]}
            },
        }
    return responses


def _request_body(operation: OperationSpec, shapes: list[Schema]) -> Schema:
    named = {name: {"value": value} for name, value in operation.examples.items()}
    json: Schema = {"schema": shapes[0] if len(shapes) == 1 else {"oneOf": shapes}}
    content: Schema = {"application/json": json | ({"examples": named} if named else {})}
    if operation.options:
        form = {"type": "object", "properties": {"file": _BINARY}, "required": ["file"]}
        content["multipart/form-data"] = {"schema": form}
        content["text/csv"] = {"schema": {"type": "string"}, "example": _EXAMPLE_FILE}
        binary = [kind for kind in FILE_TYPES if _TYPES_SHOWN.search(kind)]
        content |= {kind: {"schema": _BINARY} for kind in [*binary, NPZ_TYPE]}
    return {"required": True, "content": content}


def _branches(schema: Schema) -> list[Schema]:
    if "anyOf" not in schema:
        return [] if schema.get("type") == "null" else [schema]
    return [branch for part in schema["anyOf"] for branch in _branches(part)]


def _as_parameter(option: Schema) -> Schema:
    """Drop null from an option's schema, and make a union of words one list to choose from."""
    branches = _branches({k: v for k, v in option.items() if k not in (_DEFAULT, "description")})
    if len(branches) == 1:
        return branches[0]
    if all(b.get("type") == "string" and b.keys() & {"enum", "const"} for b in branches):
        words = [word for b in branches for word in b.get("enum") or [b["const"]]]
        return {"type": "string", "enum": words}
    return {"anyOf": branches}


def _query_parameters(operation: OperationSpec, variants: list[Schema]) -> list[Schema]:
    """List the options as parameters, without defaults, which an explorer would always send."""
    parameters: dict[str, Schema] = {}
    for properties in variants:
        for name, found in properties.items():
            if name in parameters or name in (*Inline.model_fields, "y"):
                continue
            shape = _as_parameter(found)
            if name == "method":
                shape = {"type": "string", "enum": list(operation.variants)}
            elif name in ("weights", "groups", "truth", "candidates"):
                shape = {"type": "string"}
            owners = [m for m, v in zip(operation.variants, variants, strict=True) if name in v]
            text = "How to fit." if name == "method" else found.get("description", "")
            text += f" For {', '.join(owners)}." if len(owners) < len(variants) else ""
            parameters[name] = {"name": name, "in": "query", "description": text, "schema": shape}
            group = group_of(name, is_of_some_methods=len(owners) < len(variants))
            parameters[name]["x-group"] = group
    return sorted(parameters.values(), key=lambda own: place_of(own["name"], own["x-group"]))
