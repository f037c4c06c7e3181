"""Type II tests: each term as written, after all the terms that do not contain it.

A test is the difference of two Wald statistics, of the term with those that contain it and of
those alone (Fox and Weisberg 2019, section 5.3.4). Classically that compares two nested fits.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated

import numpy as np
import scipy
from pydantic import Field
from typing_extensions import TypedDict

from leastwise.engine.arrays import Floats, defined
from leastwise.engine.inference.covariance import Covariance
from leastwise.engine.inference.regression import Regression

# A column takes part in a dependency when it has more than this share of it.
_LEAST_SHARE = 1e-7


class TermTest(TypedDict):
    """An F test. It is null where the data or the covariance allow none."""

    term: str
    df: Annotated[int, Field(ge=0)]
    f: float | None
    p_value: float | None


def f_test(term: str, covariance: Covariance, wald: float, df: int) -> TermTest:
    f = float(np.maximum(wald, 0) / df) if df else np.nan
    return {"term": term, "df": df, "f": defined(f), "p_value": defined(covariance.p_of_f(f, df))}


def anova(
    regression: Regression,
    covariance: Covariance,
    f_values: Sequence[float | None],
    p_values: Sequence[float | None],
) -> list[TermTest]:
    """Test every term, given each column's own test, which serves a term that stands alone."""
    design, fit = regression.design, regression.whitening.fit
    alone: list[TermTest] = [
        {"term": name, "df": 1, "f": f, "p_value": p}
        for name, f, p in zip(design.names, f_values, p_values, strict=True)
    ]
    if not design.effects and len(fit.columns) == len(alone):
        return alone

    effects = design.effects or [(name,) for name in design.names]
    columns: dict[tuple[str, ...], set[int]] = defaultdict(set)
    with_factor: dict[str, set[int]] = defaultdict(set)
    for column, effect in enumerate(effects):
        columns[effect].add(column)
        for factor in effect:
            with_factor[factor].add(column)
    joint, tests = JointTests(regression, covariance), []
    for effect, own in columns.items():
        containing = set.intersection(*(with_factor[factor] for factor in effect))
        if len(containing) == 1 and containing <= joint.unaliased:
            tests.append(alone[min(own)])
            tests[-1]["term"] = ":".join(effect)
        else:
            (whole, df), (rest, rest_df) = joint.wald(containing), joint.wald(containing - own)
            tests.append(f_test(":".join(effect), covariance, whole - rest, df - rest_df))
    return tests


class JointTests:
    """Wald tests that the fit has no need of some columns."""

    def __init__(self, regression: Regression, covariance: Covariance) -> None:
        fit, problem = regression.whitening.fit, regression.whitening.fit.problem
        self._covariance, self._kept = covariance, problem.terms[fit.columns]
        self._estimates = regression.line.dense(problem.summary.n_terms)[0, self._kept]
        self._lengths = (problem.norms * problem.scales)[fit.columns]
        others, recipes = fit.columns[:0], np.zeros((len(fit.columns), 0))
        if len(fit.dependent):
            others, recipes = fit.dependencies()
        # Each dropped column as a sum of the kept ones, with all at unit length.
        self._dropped = problem.terms[others]
        self._recipes = recipes * problem.norms[fit.columns, None] / problem.norms[others]
        self._recipes[np.abs(self._recipes) < _LEAST_SHARE] = 0
        self.unaliased = set(self._kept[~self._recipes.any(axis=1)].tolist())

    def wald(self, columns: set[int]) -> tuple[float, int]:
        """Compute the statistic and its degrees of freedom.

        A dropped column that is not among `columns` would come back in their absence, so only the
        functions of their coefficients that it cannot stand in for are tested.
        """
        is_tested = np.zeros(len(self._covariance.origin), bool)
        is_tested[list(columns)] = True
        own = np.flatnonzero(is_tested[self._kept])
        directions, estimates = self._covariance.root[1 + self._kept[own]], self._estimates[own]
        if (recipes := self._recipes[own][:, ~is_tested[self._dropped]]).any():
            functions = _orthogonal_to(recipes) * self._lengths[own]
            directions, estimates = functions @ directions, functions @ estimates
        return self._covariance.wald(directions, estimates), len(estimates)


def _orthogonal_to(vectors: Floats) -> Floats:
    """Give, as rows, a basis of what is orthogonal to these columns."""
    basis: Floats = scipy.linalg.null_space(np.linalg.qr(vectors.T, mode="r"), _LEAST_SHARE)
    return basis.T
