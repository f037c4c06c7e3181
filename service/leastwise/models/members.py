"""From a table to one model for each level of a column, and those members as users see them."""

from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field

from leastwise.core.errors import NotFound, quoted
from leastwise.core.work import checkpoint, reserve
from leastwise.engine.arrays import Floats, defined
from leastwise.engine.facets import Coefficients
from leastwise.engine.grouped.members.fit import BATCHED, POOLED, FittedMember, MembersFit
from leastwise.engine.grouped.members.fitting import fit_members
from leastwise.engine.method import Fit, Method, Tuned
from leastwise.engine.metrics import Metrics
from leastwise.engine.options import Options
from leastwise.engine.resampling.plan import FoldPlan
from leastwise.models.model import Model
from leastwise.models.training import Training
from leastwise.tables.cells.spelling import tidy

_USUAL_PAGE = 1_000
_BYTES_A_NUMBER = 64


def tune(training: Training, method: Method, plan: FoldPlan | None) -> tuple[Training, Tuned]:
    """Fit each member. The rows are returned too, as they are now in memory."""
    training = replace(training, data=training.data.in_memory())
    return training, fit_members(method, training.data, plan)


def with_members(model: Model) -> Model:
    """Add the count of members to the report, and tell the key which levels are pooled."""
    fit, view = _members_of(model), model.blueprint.view
    unfitted = tuple(np.flatnonzero(fit.routes[:-1] == POOLED).tolist())
    view = replace(view, keys=(replace(view.keys[0], unfitted=unfitted),))
    return replace(
        model,
        report=model.report.model_copy(update={"members": len(fit.counts)}),
        blueprint=replace(model.blueprint, view=view),
        path=None,
    )


class Paging(Options):
    """The options that pick one page of members."""

    limit: int | None = Field(
        None, ge=1, le=100_000, description="Members in a page: 1,000 in JSON, and all in CSV."
    )
    cursor: str | None = Field(None, pattern="^[0-9]{1,18}$", description="A page's `next`.")


def _members_of(model: Model) -> MembersFit:
    if (fit := model.fit.facet(MembersFit)) is None:
        raise NotFound("This model was fitted without `by`, so it has no members.")
    return fit


def member_code(model: Model, label: str) -> int:
    """Find the code of this value of the `by` column."""
    _members_of(model)
    key = model.blueprint.view.keys[0]
    level = key.missing_code if label == "" else key.code(tidy(label))
    if level is None:
        raise NotFound(f"No member has the key {quoted(label)}. `/members` lists them.")
    return level


def member_fit(model: Model, label: str) -> Fit:
    """Give the fit that predicts for this value of the `by` column."""
    fit = _members_of(model)
    route = int(fit.routes[member_code(model, label)])
    return fit.batched if route == BATCHED and fit.batched else fit.member(route).fit


def members_page(model: Model, paging: Paging, *, whole: bool = False) -> dict[str, Any]:
    """Make a page in the shape of `schemas.MemberPage`. With `whole`, it has no default limit."""
    fit = _members_of(model)
    keys, start = model.blueprint.view.keys[0].levels, int(paging.cursor or 0)
    stop = min(len(keys), start + (paging.limit or (len(keys) if whole else _USUAL_PAGE)))
    terms = len(model.report.terms)
    reserve(_BYTES_A_NUMBER * max(stop - start, 0) * (terms + 30), "The members")
    asked, pooled = model.report.params, _described(fit.pooled, model)
    members = []
    for level in range(start, stop):
        checkpoint()
        route, own = int(fit.routes[level]), pooled
        if route == BATCHED:
            own = _batched(fit, level, asked)
        elif route != POOLED:
            own = _described(fit.member(route), model)
        metrics = dict(zip(Metrics.model_fields, defined(fit.metrics[level]), strict=False))
        about = {"key": keys[level], "n_rows": int(fit.counts[level]), "pooled": route == POOLED}
        members.append(about | own | {"metrics": metrics})
    return {"members": members, "pooled": pooled, "next": str(stop) if stop < len(keys) else None}


def _line(intercept: Floats, coefficients: Floats) -> dict[str, Any]:
    return {"intercept": float(intercept[0]), "coefficients": coefficients[0].tolist()}


def _described(member: FittedMember, model: Model) -> dict[str, Any]:
    asked = model.report.params
    chosen = {name: own for name, own in member.method.params.items() if asked.get(name) != own}
    if asked.get("transform") == "auto":
        chosen["transform"] = member.fit.form.link.name
    if (found := member.fit.facet(Coefficients)) is None:
        return {"intercept": None, "coefficients": None, "params": chosen}
    # Users see the terms as every member gets them, with the pooled means in the gaps.
    own = found.line.dense(len(model.report.terms))
    coefficients = own.copy()
    for column, source, multiplier in member.refill.additions if member.refill else ():
        coefficients[0, source] += multiplier * own[0, column]
    return _line(found.line.intercepts, coefficients) | {"params": chosen}


def _batched(fit: MembersFit, level: int, asked: dict[str, Any]) -> dict[str, Any]:
    assert fit.batched is not None
    slot, method, chosen = int(fit.batched.slots[level]), fit.pooled.method, {}
    line, value = fit.batched.predictor.line(slot), float(fit.batched.lines.values[slot])
    if method.parameter and asked.get(method.parameter) != value:
        chosen = {method.parameter: int(value) if method.whole_numbers else value}
    return _line(line.intercepts, line.coefficients) | {"params": chosen}
