"""Models to and from JSON. An import is input like any other, so its parts must fit together."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from leastwise.core.errors import InvalidData, LimitExceeded
from leastwise.core.work import limits, reserve
from leastwise.engine.facets import Coefficients, Keyed
from leastwise.engine.inference.table import BY_TERM
from leastwise.engine.intervals.calibration import Calibration
from leastwise.engine.method import Method, record_fit, restore_fit
from leastwise.engine.methods import METHODS
from leastwise.engine.record import DamagedRecord, RecordReader
from leastwise.engine.results import Path
from leastwise.models.drift import Distribution
from leastwise.models.model import Model, new_id
from leastwise.models.sample import Sample
from leastwise.models.stored.blueprint import blueprint_record
from leastwise.models.stored.records import FORMAT, StoredModel, Tree, to_json, unpacked
from leastwise.models.stored.upgrade import StoredModelV1

_ANY_FORMAT = TypeAdapter[StoredModel | StoredModelV1](
    Annotated[StoredModel | StoredModelV1, Field(discriminator="format")],
    config=ConfigDict(defer_build=True),
)


def dump(model: Model) -> bytes:
    """Write what `StoredModel` reads."""
    stored = {
        "format": FORMAT,
        "report": model.report,
        "method": model.method.model_dump(),
        "blueprint": blueprint_record(model.blueprint),
        "weighted": model.weighted,
        "fit": record_fit(model.fit),
        "path": model.path.record() if model.path else None,
        "calibration": model.calibration.record() if model.calibration else None,
        "sample": model.sample.record(),
        "distribution": model.distribution.record() if model.distribution else None,
    }
    return to_json(stored)


@np.errstate(all="ignore")
def load(document: bytes) -> Model:
    """Read a model. Raises ValueError for a document that is damaged, or of a later format."""
    found = _ANY_FORMAT.validate_json(document, strict=True)
    stored = found.upgraded() if found.format == 1 else found
    blueprint, method = stored.blueprint.blueprint, _method(stored)
    design, terms = blueprint.design, len(blueprint.design.names)
    fit = restore_fit(_reader(stored.fit, "fit"), method, design)
    calibration, distribution = None, None
    if stored.distribution is not None:
        distribution = Distribution.restore(_reader(stored.distribution, "distribution"), terms)
    if stored.calibration is not None:
        record = _reader(stored.calibration, "calibration")
        calibration = Calibration.restore(record, terms, fit.form.family)
    model = Model(
        report=stored.report,
        method=method,
        blueprint=blueprint,
        fit=fit,
        weighted=stored.weighted,
        path=None if stored.path is None else Path.restore(_reader(stored.path, "path"), terms),
        calibration=calibration,
        sample=Sample.restore(_reader(stored.sample, "sample"), terms),
        distribution=distribution,
    )
    for place, sound in _agreements(model):
        if not sound:
            raise DamagedRecord(place)
    return model


def imported(document: bytes) -> Model:
    """Read the model in an exported document, under a new id."""
    reserve(8 * len(document), "Reading the model")
    try:
        model = load(document)
    except ValidationError as error:
        raise _not_a_model(error) from None
    except DamagedRecord as error:
        raise InvalidData(
            f"The model is damaged: its {error.place} does not fit the rest. Export it again.",
            errors=[(error.place.split("."), "does not fit the rest of the model")],
        ) from None
    terms = len(model.blueprint.terms)
    if terms > limits().max_terms:
        raise LimitExceeded("The model has more terms than LEASTWISE_MAX_TERMS allows.")
    if model.path and len(model.path.values) * terms > limits().max_path_cells:
        raise LimitExceeded("The model's path is longer than LEASTWISE_MAX_PATH_CELLS allows.")
    return replace(model, report=model.report.model_copy(update={"id": new_id()}))


def _not_a_model(error: ValidationError) -> InvalidData:
    found = error.errors(include_url=False, include_input=False)
    if found[0]["type"] == "union_tag_invalid" and not found[0]["loc"]:
        return InvalidData(f"This version reads formats up to {FORMAT}. Upgrade Leastwise.")
    # A location starts with the number of the format.
    errors = [([str(p)[:60] for p in item["loc"][1:]], item["msg"][:200]) for item in found[:5]]
    where = ".".join(errors[0][0]) or "the document"
    return InvalidData(f"This is not an exported model: {where}: {errors[0][1]}.", errors=errors)


def _reader(tree: Tree, place: str) -> RecordReader:
    try:
        record = unpacked(tree)
    except (ValueError, OverflowError):
        raise DamagedRecord(place) from None
    if not isinstance(record, dict):
        raise DamagedRecord(place)
    return RecordReader(record, place)


def _method(stored: StoredModel) -> Method:
    """Restore the method. Options added since the model was stored take their defaults."""
    try:
        method = METHODS[stored.report.method].model_validate(stored.method, strict=True)
    except (KeyError, ValidationError):
        raise DamagedRecord("method") from None
    reported = stored.report.params
    shared = [name for name in method.params if name in stored.method]
    contradicted = any(reported.get(name) != method.params[name] for name in shared)
    # With members, the report has the options that were asked for, and this is the pooled model's.
    if not method.is_settled or (contradicted and not stored.report.members):
        raise DamagedRecord("method")
    return method


def _agreements(model: Model) -> Iterator[tuple[str, bool]]:
    """Yield what the parts must agree on, by place. Each has already checked itself."""
    report, method, blueprint, path = model.report, model.method, model.blueprint, model.path
    linear, terms = model.fit.facet(Coefficients), len(blueprint.terms)
    named = (report.target, report.features, report.terms)
    yield "blueprint", named == (blueprint.target, blueprint.reported_features, blueprint.terms)
    if linear is not None:
        line = linear.line
        yield "fit", report.intercept == line.intercepts[0]
        yield "fit", report.coefficients == line.dense(terms)[0].tolist()
        yield "fit", report.scaled_coefficients == line.dense(terms, scaled=True)[0].tolist()
    yield "path", (path is None) == (method.parameter is None or bool(report.members))
    keyed = model.fit.facet(Keyed)
    keys, role = blueprint.view.keys, keyed.key_role if keyed else None
    yield "blueprint", all(key.role == role for key in keys)
    yield "report", report.members == (len(keys[0].levels) if role == "by" else None)
    yield "path", path is None or not method.whole_numbers or path.values.max() < 2**53
    if (inference := report.inference) is not None:
        lists = [getattr(inference, name) for name in BY_TERM]
        yield "report", len({len(value) for value in lists}) == 1 and len(lists[0]) >= terms
