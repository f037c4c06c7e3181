"""Models to and from JSON. An import is input like any other, so its parts must fit together."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from pydantic import ValidationError

from leastwise.engine.data.dataset import check_magnitudes
from leastwise.engine.linear import LinearFits
from leastwise.engine.methods.ols import Ols
from leastwise.errors import InvalidData, LimitExceeded
from leastwise.models.model import Model, new_id
from leastwise.work import afford, limits, reserve


def dump(model: Model) -> bytes:
    return model.__pydantic_serializer__.to_json(model, by_alias=True)


def load(document: bytes) -> Model:
    return Model.model_validate_json(document, strict=True)


@np.errstate(all="ignore")
def imported(document: bytes) -> Model:
    """The model in an exported document, under a new id."""
    reserve(8 * len(document), "Reading the model")
    try:
        model = load(document)
    except ValidationError as error:
        found = error.errors(include_url=False, include_input=False)
        if any(item["loc"] == ("format",) and item["type"] == "literal_error" for item in found):
            raise InvalidData("This version reads format 1 only. Upgrade Leastwise.") from None
        errors = [
            ([str(part)[:60] for part in item["loc"]], item["msg"][:200]) for item in found[:5]
        ]
        where = ".".join(errors[0][0]) or "the document"
        raise InvalidData(
            f"This is not an exported model: {where}: {errors[0][1]}.", errors=errors
        ) from None
    if len(model.blueprint.terms) > limits().max_terms:
        raise LimitExceeded("The model has more terms than LEASTWISE_MAX_TERMS allows.")
    for part, sound in _checks(model):
        if not sound:
            raise InvalidData(
                f"The model is damaged: its {part} does not fit the rest. Export it again.",
                errors=[([part], "does not fit the rest of the model")],
            )
    check_magnitudes(model.summary, model.blueprint.terms)
    afford(model.summary.factor.size * len(model.summary.factor), "The model", "It is too large.")
    return model.model_copy(update={"report": model.report.model_copy(update={"id": new_id()})})


def _finite(array: Any, *shape: int) -> bool:
    return array is not None and array.shape == shape and bool(np.isfinite(array).all())


def _positive(weights: Any, count: int) -> bool:
    return weights is None or (_finite(weights, count) and bool((weights > 0).all()))


def _sound_lines(lines: LinearFits, models: int, terms: int) -> bool:
    used = len(lines.terms)
    return (
        bool((np.diff(lines.terms, prepend=-1, append=terms) > 0).all())
        and bool(((lines.terms >= 0) & (lines.terms < terms)).all())
        and _finite(lines.origin, used)
        and _positive(lines.scales, used)
        and lines.coefficients.shape == (models, used)
        and lines.levels.shape == lines.intercepts.shape == (models,)
    )


def _checks(model: Model) -> Iterator[tuple[str, bool]]:
    """In order: each check may rely on those before it."""
    report, method, blueprint, summary = model.report, model.method, model.blueprint, model.summary
    line, rows, path, sample, terms = (
        model.line,
        model.rows,
        model.path,
        model.sample,
        len(blueprint.terms),
    )
    yield "method", not isinstance(method.asked, list | str) and method.method == report.method
    yield "method", all(report.params.get(name) == value for name, value in method.params.items())
    yield "method", None not in (getattr(method, name) for name in method.settled_options)
    named = (report.target, report.features, report.terms)
    yield "encoding", terms > 0 and named == (blueprint.target, blueprint.features, blueprint.terms)

    factor = summary.factor
    yield "summary", _finite(summary.origin, terms + 1) and _finite(factor, len(factor), terms + 2)
    yield "summary", _finite(summary.bits, terms + 1)
    yield "summary", 0 < len(factor) <= summary.count == report.n_rows < 2**53
    yield "summary", summary.weight > 0 and bool(np.isclose(factor[0, 0] ** 2 / summary.weight, 1))

    if method.needs_rows:
        count = summary.count
        yield "rows", rows is not None and _finite(rows.x, count, terms) and _finite(rows.y, count)
        yield "rows", rows is not None and _positive(rows.weights, count) and line is None
        yield "rows", rows is not None and rows.groups is None and rows.truth is None
    else:
        yield "line", line is not None and rows is None and _sound_lines(line, 1, terms)
        assert line is not None
        yield "line", _finite(line.levels, 1) and report.intercept == line.intercepts[0]
        yield "line", report.coefficients == line.dense(terms)[0].tolist()
        yield "line", report.scaled_coefficients == line.dense(terms, scaled=True)[0].tolist()

    yield "path", (path is None) == (method.parameter is None)
    if path is not None:
        count = len(path.values)
        yield "path", 0 <= path.chosen < count and count * terms <= limits().max_path_cells
        yield "path", _finite(path.values, count) and bool((path.values >= 0).all())
        yield "path", not method.whole_numbers or path.values.max() < 2**53
        yield "path", path.rss.shape == path.cv_mse.shape == path.cv_se.shape == (count,)
        yield "path", (path.lines is None) == method.needs_rows
        yield "path", path.lines is None or _sound_lines(path.lines, count, terms)

    if (held_out := model.held_out) is not None:
        yield "held_out", _finite(held_out, len(held_out))
        yield "held_out", bool((np.diff(held_out, prepend=0) >= 0).all())
    inference = report.inference
    yield "report", (inference is not None) == isinstance(method, Ols)
    if inference is not None:
        lists = [value for _, value in inference if isinstance(value, list)]
        yield "report", {len(value) for value in lists} == {terms + method.intercept}
        yield "report", (report.metrics.rss or 0) >= 0

    count = len(sample.actual)
    yield "sample", count > 0 and _finite(sample.actual, count) and _finite(sample.fitted, count)
    yield "sample", _positive(sample.weights, count)
    if sample.term is not None:
        yield "sample", 0 <= sample.term < terms and _finite(sample.x, count)
        yield "sample", _finite(sample.row, terms)
