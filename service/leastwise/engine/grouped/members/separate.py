"""Fitting one member alone, by its method's own code."""

from dataclasses import replace

import numpy as np

from leastwise.core.errors import InvalidData, InvalidRequest, SingularMatrix
from leastwise.core.work import passing_memory
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.imputation import refilled_fold
from leastwise.engine.grouped.members.fit import FittedMember
from leastwise.engine.grouped.members.task import HELD_OUT_ROWS, MemberErrors, MemberTask
from leastwise.engine.linalg.lines import LinearFits
from leastwise.engine.linalg.rank import least_squares
from leastwise.engine.linear.fit import LinearFit
from leastwise.engine.linear.ols import Ols
from leastwise.engine.method import Fit, Tuned, held_out_variance
from leastwise.engine.offset import without_offset
from leastwise.engine.results import HeldOut
from leastwise.engine.tuning.transformed import TransformedFit


def fit_alone(task: MemberTask, level: int) -> tuple[FittedMember, MemberErrors | None] | None:
    """Fit the level's member and measure its errors. None if its rows determine no model."""
    with passing_memory():
        method, own = task.method, task.rows.member(level)
        try:
            data, refill = refilled_fold(own)
            if isinstance(method, Ols):
                if _is_singular(task, method, data):
                    return None
                method = method.with_options(singular="drop")
            tuned = method.fit(data, task.plan)
            fit = tuned.fit if data.is_fold else tuned.fit.finish(data)
            errors = _member_errors(task, level, tuned, fit, data) if task.holds_out else None
        # The pooled fit has shown that the options are sound, so the fault is in these rows.
        except (SingularMatrix, InvalidData, InvalidRequest):
            return None
    if errors and not errors.df[0] and method.is_local:
        return None
    settled = task.method if isinstance(method, Ols) else tuned.method
    return FittedMember(settled, _with_pooled_levels(task, fit), refill), errors


def _is_singular(task: MemberTask, method: Ols, data: Dataset) -> bool:
    found = least_squares(method.problem(without_offset(data).whole))
    is_needed = ~task.dispensable[: found.problem.summary.n_terms] & (method.singular == "error")
    is_needed[found.problem.terms[found.columns]] = False
    return bool(is_needed.any()) or data.count <= len(found.columns) + method.intercept


def _with_pooled_levels(task: MemberTask, fit: Fit) -> Fit:
    """Give a line the pooled model's effects of the levels that its own rows lack."""
    if not len(task.level_terms) or fit.form.link not in (task.pooled.form.link, task.link):
        return fit
    if isinstance(fit, TransformedFit):
        return replace(fit, inner=_with_pooled_levels(task, fit.inner))
    if not isinstance(fit, LinearFit):
        return fit
    summary, intercept = fit.summary, fit.method.intercept
    factor = summary.centred if intercept else summary.about(0.0)[:, 1:]
    old = fit.line.dense(summary.n_terms)
    new = task.with_pooled_levels(old, (factor.T @ factor)[None], np.array([summary.weight]))
    if np.array_equal(new, old):
        return fit
    terms, origin = np.arange(summary.n_terms), summary.mean[:-1] * intercept
    at_origin = fit.line.predict(origin[None])[0]
    line = LinearFits(terms, np.ones(len(terms)), origin, new, at_origin, at_origin - new @ origin)
    return replace(fit, coefficients=line)


def _member_errors(
    task: MemberTask, level: int, tuned: Tuned, fit: Fit, data: Dataset
) -> MemberErrors:
    held_out, positions = held_out_rows(tuned, fit, data), task.rows.positions(level)
    squares = held_out.errors(task.link) ** 2
    known = np.flatnonzero(np.isfinite(squares))
    # Its share of the sample is as many rows as were drawn from it.
    share = int(task.rows.is_sampled[positions].sum())
    sample = held_out.take(np.random.default_rng(level).permutation(known)[:share])
    rows = sample.rows
    if rows.time is None and (times := task.rows.keyed.time) is not None:  # it has only one
        rows = replace(rows, time=np.full(len(rows), times[positions[0]]))
        sample = replace(sample, ahead=np.zeros(len(rows)))
    x = np.column_stack([rows.x, np.full(len(rows), level)])
    return MemberErrors(
        np.array([level]),
        np.array([squares[known].sum()]),
        np.array([len(known)], float),
        np.array([tuned.error[0]], float),
        replace(sample, rows=replace(rows, x=x)),
    )


def held_out_rows(tuned: Tuned, fit: Fit, data: Dataset) -> HeldOut:
    """Give the held-out rows of a tuned method's finished `fit`, with their variances."""
    held_out = tuned.held_out or fit.hold_out(data.sample(HELD_OUT_ROWS))
    return replace(held_out, variance=held_out_variance(fit, held_out))
