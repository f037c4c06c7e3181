"""Local regression by its definition, in as many digits as the weights need."""

import numpy as np
from mpmath import mp, mpf

from leastwise.engine.local.regression import LocalRegression


def exact_fit(x, y, weights, query, k, *, metric, terms, intercept):
    """The value, then the intercept and a coefficient for each column; NaN if not determined."""
    with mp.workdps(1600):
        x = [[mpf(v) for v in row] for row in x.tolist()]
        query = [mpf(v) for v in query.tolist()]
        logs = [
            -sum((m * (a - b)) ** 2 for m, a, b in zip(metric.tolist(), row, query, strict=True))
            / (2 * mpf(k) ** 2)
            for row in x
        ]
        with mp.workdps(40):
            if weights is not None:
                top = max(logs)
                logs = [v - top + mp.log(w) for v, w in zip(logs, weights.tolist(), strict=True)]
            top = max(logs)
            kernel = [mp.exp(v - top) if v - top >= 2 * mp.log(5e-324) else 0 for v in logs]
        places = [0] * intercept + [1 + j for j in terms]
        live = [i for i, w in enumerate(kernel) if w]
        design = [[[mpf(1), *x[i]][j] for i in live] for j in places] + [[mpf(y[i]) for i in live]]
        weighted = [[kernel[i] * v for i, v in zip(live, line, strict=True)] for line in design]
        system = [[mp.fdot(a, b) for b in design] for a in weighted[:-1]]
        targets = [[[1, *query][j] for j in places], *np.eye(len(places)).tolist()]
        found = _estimates(system, [[mpf(v) for v in (*target, 0)] for target in targets])
    answer = np.zeros(2 + len(query))
    answer[[0, *(1 + j for j in places)]] = found
    return answer


def _estimates(system, targets):
    """Eliminate the normal equations from each target: what is left is minus its estimate."""
    diagonal = [row[j] for j, row in enumerate(system)]
    determined = [True] * len(targets)
    for j, pivot in enumerate(system):
        if pivot[j] <= diagonal[j] * mpf(10) ** -800:
            determined = [
                d and abs(t[j]) < mpf(10) ** -120 for d, t in zip(determined, targets, strict=True)
            ]
            continue
        for row in system[j + 1 :] + targets:
            factor = row[j] / pivot[j]
            row[:] = [a - factor * b for a, b in zip(row, pivot, strict=True)]
    return [float(-t[-1]) if d else np.nan for d, t in zip(determined, targets, strict=True)]


def assert_exact(x, y, queries, k, weights=None, *, tolerance=1e-9, **options):
    """Every route agrees with the definition, also on what is determined. Returns the values."""
    x, queries = (np.asarray(a, float).reshape(len(a), -1) for a in (x, queries))
    y = np.asarray(y, float)
    width = x.shape[1]
    options = {"metric": np.ones(width), "terms": np.arange(width), "intercept": True} | options
    want = np.array([exact_fit(x, y, weights, query, k, **options) for query in queries])
    model = LocalRegression(x, y, weights, **options)
    size = np.median(np.abs(y)) or 1

    def check(got, want, tolerance):
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance * size)

    check(model.values(queries, k), want[:, 0], tolerance)
    check(model.rough_values(queries, np.array([k, 3 * k]))[:, 0], want[:, 0], 1e-5)
    fits = model.lines(queries, k)
    spans = np.append(1, np.ptp(x, axis=0).clip(min=1e-300))
    check(fits[:, 0], want[:, 0], tolerance)
    check(fits[:, 1:] * spans, want[:, 1:] * spans, 10 * tolerance)
    return want[:, 0]


def plain_model(x, y, weights=None, *, intercept=True):
    """Every column is a term, and counts in the distance as it is."""
    every = np.arange(x.shape[1])
    return LocalRegression(
        x, y, weights, metric=np.ones(len(every)), terms=every, intercept=intercept
    )
