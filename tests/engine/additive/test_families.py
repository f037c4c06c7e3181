"""The additive model under each family, against the functions that made the rows."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special, stats

from tests.driver import Api, codes
from tests.test_paths_agree import csv, from_sql


def sample(family, rows, seed):
    """Make rows, and their true mean or quantile."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.random((rows, 2)), columns=["a", "b"])
    table["shop"], table["years"] = rng.choice(["p", "q"], rows), rng.uniform(1, 4, rows)
    sums = np.sin(5 * table["a"]) + table["b"] - 0.5 * (table["shop"] == "p")
    mean, noise = np.exp(sums) * table["years"], rng.normal(0, 0.4, rows)
    table["y"], truth = {
        "poisson": (rng.poisson(mean), mean),
        "gamma": (rng.gamma(3, mean / 3), mean),
        "tweedie": (rng.gamma(rng.poisson(2 * mean**0.5), mean**0.5 / 2), mean),
        "binomial": (1 * (rng.random(rows) < special.expit(2 * sums)), special.expit(2 * sums)),
        "huber": (sums + noise + 1e4 * (rng.random(rows) < 0.02), sums),
        "quantile": (sums + noise * (0.5 + table["b"]), sums + 0.4 * (0.5 + table["b"])),
    }[family]
    return table, truth.to_numpy()


def options(family):
    chosen = {"target": "y", "method": "additive", "family": family}
    if family in ("poisson", "gamma", "tweedie"):
        return chosen | {"exposure": "years"}
    return chosen | ({"quantile": stats.norm.cdf(1)} if family == "quantile" else {})


def distance(found, wanted):
    return np.sqrt(np.mean(np.subtract(found, wanted) ** 2)) / np.std(wanted)


FAMILIES = ["poisson", "gamma", "tweedie", "binomial", "huber", "quantile"]


@pytest.mark.parametrize("family", FAMILIES)
def test_it_finds_the_function_and_every_path_agrees(api, family):
    file, (rows, truth) = csv(sample(family, 1_500, 0)[0]), sample(family, 400, 1)
    model = api.fit(file, **options(family))
    answer = api.use("predict", model, csv(rows), explain=True, interval=0.9)
    predictions = answer["predictions"]
    assert distance(predictions, truth) < 0.17
    assert np.mean((answer["lower"] <= rows["y"]) & (rows["y"] <= answer["upper"])) > 0.84
    explained = answer["baseline"] + np.sum(list(answer["contributions"].values()), axis=0)
    assert explained == pytest.approx(predictions, abs=1e-6)
    assert from_sql(api, model, rows) == pytest.approx(predictions)
    imported = api.post("/v1/models/import", json=api.read(model, "export")).json()
    assert api.use("predict", imported, csv(rows), interval=0.9)["upper"] == answer["upper"]
    assert api.get(f"/v1/models/{model['id']}/plots/effects.svg").is_success


@pytest.mark.parametrize("family", FAMILIES)
def test_an_update_is_close_to_a_refit(api, family):
    table, rows = sample(family, 2_000, 0)[0], csv(sample(family, 200, 1)[0])
    updated = api.use("update", api.fit(csv(table[:1_000]), **options(family)), csv(table[1_000:]))
    refitted = api.fit(csv(table), **options(family))
    assert distance(api.predict(updated, rows), api.predict(refitted, rows)) < 0.08


def test_an_update_that_cannot_match_a_refit_is_refused(api):
    table = sample("poisson", 400, 0)[0]
    model, later = api.fit(csv(table), **options("poisson")), table.assign(y=8 * table["y"])
    detail = api.refusal(f"/v1/models/{model['id']}/update", csv(later))["detail"]
    assert "too far for an update to match a refit" in detail


def test_lines_in_a_formula_approach_the_weighted_glm(api):
    table = sample("poisson", 3_000, 0)[0].assign(w=np.tile([1.0, 3.0], 1_500))
    asked = options("poisson") | {"formula": "y ~ a + b", "weights": "w", "smoothing": 1e-6}
    x, family = sm.add_constant(table[["a", "b"]]), sm.families.Poisson()
    glm = sm.GLM(table["y"], x, family, exposure=table["years"], var_weights=table["w"]).fit()
    assert api.fit(csv(table), **asked)["predictions"] == pytest.approx(glm.mu, rel=2e-3)


def test_smoothing_is_tuned_by_the_deviance(api):
    table = sample("poisson", 600, 0)[0]
    model = api.fit(csv(table), **options("poisson"), smoothing=[1e6, 1])
    assert model["params"]["smoothing"] == 1
    assert model["cv_mse"] == pytest.approx(1.1, abs=0.15)


@pytest.mark.parametrize("family", ["poisson", "huber"])
def test_members_take_the_family(api, family):
    model = api.fit(csv(sample(family, 1_200, 0)[0]), **options(family), by="shop")
    rows, truth = sample(family, 200, 1)
    assert distance(api.predict(model, csv(rows)), truth) < 0.2


@pytest.mark.parametrize("family", ["gamma", "huber"])
def test_a_streamed_file_gives_the_fit_in_memory(api, family):
    file, (rows, truth) = csv(sample(family, 40_000, 0)[0]), sample(family, 200, 1)
    whole = api.predict(api.fit(file, **options(family), predictions=False), csv(rows))
    with Api.embedded(store="memory", stream_above_bytes=200_000) as other:
        streamed = other.predict(other.fit(file, **options(family), predictions=False), csv(rows))
    assert distance(whole, truth) < 0.05
    assert streamed == pytest.approx(whole, abs=1e-3)


def test_outcomes_that_a_feature_separates_get_finite_odds(api):
    x = np.linspace(-1, 1, 200)[:, None]
    model = api.fit(x=x, y=1.0 * (x[:, 0] > 0), method="additive", family="binomial")
    low, high = api.predict(model, x=[[-0.5], [0.5]])
    assert 0 <= low < 0.02 < 0.98 < high <= 1
    assert "limited" not in codes(model)


def test_a_fit_that_does_not_converge_is_refused(api):
    """Each step lowers a gamma fit by at most a factor of e, and these targets span e^200."""
    x = np.linspace(0, 1, 60)
    refusal = api.refusal(x=x, y=np.exp(200 * x), method="additive", family="gamma")
    assert "family=gamma did not converge" in refusal["detail"]
