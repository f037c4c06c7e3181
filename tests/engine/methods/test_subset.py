from itertools import combinations, pairwise

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.driver import linear_data


def rss(x, y, columns):
    design = np.column_stack([np.ones(len(y)), x[:, list(columns)]])
    return ((y - design @ np.linalg.lstsq(design, y)[0]) ** 2).sum()


def path_of(api, x, y, search):
    return api.read(api.fit(method="subset", search=search, criterion="aic", x=x, y=y), "path")


@settings(max_examples=40)
@given(st.integers(0, 2**32), st.integers(6, 30), st.integers(1, 9), st.booleans())
def test_best_equals_brute_force(api, seed, rows, width, copied):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, width)) @ rng.normal(size=(width, width))
    x[:, -1] = x[:, 0] if copied else x[:, -1]
    y = rng.normal(size=rows) + x[:, 0] - x[:, width // 2]
    path = path_of(api, x, y, "best")
    wanted = [min(rss(x, y, c) for c in combinations(range(width), k)) for k in path["values"]]
    assert path["rss"] == pytest.approx(wanted, rel=1e-9)


@pytest.mark.parametrize("search", ["forward", "backward"])
def test_each_greedy_step_is_the_best_one(api, search):
    x, y = linear_data(40, 8, noise=3)
    sets = [set(np.flatnonzero(row)) for row in path_of(api, x, y, search)["coefficients"]]
    sets = sets if search == "forward" else sets[::-1]
    for before, after in pairwise(sets):
        options = [before ^ {j} for j in range(8) if len(before ^ {j}) == len(after)]
        assert after == min(options, key=lambda columns: rss(x, y, columns))


@pytest.mark.parametrize("criterion", ["aic", "bic"])
def test_a_criterion_chooses_as_statsmodels_would(api, criterion):
    x, y = linear_data(50, 7, noise=1)
    subsets = [c for size in range(1, 8) for c in combinations(range(7), size)]
    wanted = min(
        subsets, key=lambda c: getattr(sm.OLS(y, sm.add_constant(x[:, c])).fit(), criterion)
    )
    model = api.fit(method="subset", criterion=criterion, x=x, y=y)
    assert tuple(np.flatnonzero(model["coefficients"])) == wanted


def test_best_takes_30_terms_and_refuses_many_more(api):
    x, y = linear_data(200, 50, noise=3)
    best, forward = (path_of(api, x[:, :30], y, search)["rss"] for search in ("best", "forward"))
    assert (np.array(best) <= np.array(forward) * (1 + 1e-12)).all()
    assert "search=forward" in api.refusal(method="subset", search="best", x=x, y=y)["detail"]
    assert api.fit(method="subset", x=x, y=y)["params"]["search"] == "forward"


def test_the_exact_search_keeps_to_a_small_memory_budget(api, serve):
    rng = np.random.default_rng(0)
    options = {"method": "subset", "search": "best", "criterion": "bic", "folds": 2}
    options |= {"x": rng.normal(size=(200, 40)), "y": rng.normal(size=200)}
    server = serve(work_memory_bytes="256MiB")
    small = server.api.fit(**options)
    assert server.peak_bytes() < 300e6
    assert server.api.read(small, "path")["rss"] == api.read(api.fit(**options), "path")["rss"]
