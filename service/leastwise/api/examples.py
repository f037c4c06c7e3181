"""Requests that the API explorer offers. Any model fitted from one takes the rest."""

from pathlib import Path

import orjson

# Each fit points this alias at its model, and the routes that take an id offer it.
ALIAS = "example"
# Routes that need more than the first example's model.
NEED_MORE = ("/path", "/effects", "/members", "/back", "/jobs/{id}")

_AREAS = [50, 65, 80, 95, 120, 58, 72, 88, 104, 135, 46, 112]
_AGES = [30, 12, 25, 5, 18, 8, 40, 15, 33, 3, 21, 27]
_PRICES = [152, 221, 243, 318, 367, 204, 201, 283, 301, 436, 153, 334]

_TABLE = {"target": "price", "data": {"area": _AREAS, "age": _AGES, "price": _PRICES}}
_MATRIX = {
    "x": [list(row) for row in zip(_AREAS, _AGES, strict=True)],
    "y": _PRICES,
    "feature_names": ["area", "age"],
    "target": "price",
}

_NAMED = {"alias": ALIAS}
FITS = {
    "least squares on a table": {**_NAMED, **_TABLE},
    "ridge, tuned by cross-validation": {"method": "ridge", **_NAMED, **_TABLE},
    "least squares on a matrix": {**_NAMED, **_MATRIX},
    "local regression": {"method": "lwlr", "k": 30, **_NAMED, **_MATRIX},
    "the best method": {"method": "auto", **_NAMED, **_TABLE},
}
ALIAS_TARGETS = {"the example's model": {"id": ALIAS}}
EXPORTS = {"least squares": orjson.loads(Path(__file__).with_name("example.json").read_bytes())}
PREDICTIONS = {
    "records, with intervals": {"data": [{"area": 70, "age": 10}], "interval": 0.9},
    "a matrix": {"x": [[70, 10], [100, 20]]},
}
NEW_ROWS = {"a matrix": {"x": [[70, 10], [100, 20], [60, 35]], "y": [236, 311, 175]}}
HYPOTHESES = {"two at once": {"hypotheses": ["area = -2 * age", "(intercept) = 0"]}}
COMPARISONS = {
    "every method": _TABLE,
    "chosen candidates": {"candidates": ["ols", {"method": "ridge", "lambda": [0.1, 1]}], **_TABLE},
}
RESAMPLINGS = {
    "least squares": _TABLE,
    "ridge": {"method": "ridge", "lambda": [0.01, 1, 100], **_TABLE},
}
TENSORS = {
    "one row": {"inputs": [{"name": "x", "shape": [1, 2], "datatype": "FP64", "data": [70, 10]}]}
}
