import numpy as np
import pytest

from leastwise.engine.response.links import LINKS, possible_links
from leastwise.engine.response.response import Response
from tests.driver import FIXED


def test_only_transforms_that_the_target_allows_are_possible():
    assert [link.name for link in possible_links(np.array([-1e-9, 5]))] == ["none"]
    assert [link.name for link in possible_links(np.array([0, 5]))] == ["none", "sqrt"]
    assert [link.name for link in possible_links(np.array([1e-9, 5]))] == ["none", "sqrt", "log"]


@pytest.mark.parametrize("transform", ["none", "sqrt", "log"])
def test_the_inverse_undoes_the_transform(transform):
    y = np.geomspace(1e-9, 1e9, 50)
    np.testing.assert_allclose(LINKS[transform].inverse(LINKS[transform].forward(y)), y, rtol=1e-13)


@pytest.mark.parametrize("growth", [0.0, 0.15])
def test_means_match_the_lognormal_mean_also_where_the_spread_varies(growth):
    random = np.random.default_rng(0)
    z, asked = random.uniform(0, 4, 200_000), np.array([0.5, 2, 3.5])
    y = np.exp(z + (0.3 + growth * z) * random.normal(size=len(z)))
    back = Response.learn(LINKS["log"], z, y, np.ones(len(z)))
    truth = np.exp(asked + (0.3 + growth * asked) ** 2 / 2)
    np.testing.assert_allclose(back.mean(asked), truth, rtol=0.02)


def test_the_mean_of_a_square_gains_the_variance():
    random = np.random.default_rng(0)
    z = random.uniform(5, 9, 50_000)
    back = Response.learn(LINKS["sqrt"], z, (z + random.normal(size=len(z))) ** 2, np.ones(len(z)))
    np.testing.assert_allclose(back.mean(np.array([5.0, 8.0])), [26, 65], atol=0.03)


@pytest.mark.parametrize("transform", ["sqrt", "log"])
@pytest.mark.parametrize("method", ["ols", "ridge"])
@pytest.mark.parametrize(("old", "new", "shift"), [(150, 250, 0), (3_000, 1_000, 0), (900, 900, 1)])
def test_an_update_follows_a_refit(api, transform, method, old, new, shift):
    """The line is a poor model, the noise grows, and the new rows may lie elsewhere."""
    random = np.random.default_rng(1)
    x = random.uniform(0, 2, (old + new, 2))
    x[old:, 0] += shift
    noise = (0.2 + 0.2 * x[:, 0]) * random.normal(size=len(x))
    y = np.exp(0.3 * x[:, 0] ** 2 + 0.3 * x[:, 1] + noise)
    options = {"method": method, "transform": transform} | FIXED[method]
    updated = api.use("update", api.fit(x=x[:old], y=y[:old], **options), x=x[old:], y=y[old:])
    gaps = np.divide(api.predict(updated, x=x), api.fit(x=x, y=y, **options)["predictions"]) - 1
    assert np.abs(gaps).mean() < (0.015 if shift else 0.005)


def test_a_line_that_is_held_within_limits_keeps_its_family(api):
    random = np.random.default_rng(0)
    x = random.normal(size=(200, 1))
    counts = random.poisson(np.exp(1 + x[:, 0]))
    free, held = (api.fit(x=x, y=counts, family="poisson", limits=k) for k in ("none", "natural"))
    assert held["metrics"] == pytest.approx(free["metrics"])
    assert api.use("predict", held, x=x, interval=0.9)["upper"] == pytest.approx(
        api.use("predict", free, x=x, interval=0.9)["upper"]
    )
