import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from leastwise import Regressor
from tests.driver import linear_data

X, Y = linear_data(120)


def raw_frame():
    city = np.resize(["Oslo", "Rome", "Lima"], len(Y))
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "city": city}, index=np.arange(len(Y))[::-1])
    frame.iloc[3, 0], frame.iloc[5, 2] = np.nan, None
    return frame, pd.Series(Y + 5 * (city == "Rome"), frame.index, name="price")


@pytest.mark.parametrize("method", ["auto", "ridge"])
def test_scikit_learns_own_checks(method):
    results = estimator_checks.check_estimator(Regressor(method), on_fail=None, on_skip=None)
    assert len(results) > 40
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pytest.mark.parametrize("method", ["auto", "ridge"])
@pytest.mark.parametrize("name", ["pandas_series", "not_an_array", "list", "shape"])
def test_scikit_learns_checks_of_weights(method, name):
    getattr(estimator_checks, f"check_sample_weights_{name}")("Regressor", Regressor(method))


def test_weights_count_as_copies_where_nothing_is_tuned():
    regressor = Regressor("ridge", lambda_=1.0)
    estimator_checks.check_sample_weight_equivalence_on_dense_data("Regressor", regressor)
    estimator_checks.check_sample_weights_not_overwritten("Regressor", regressor)
    estimator_checks.check_all_zero_sample_weights_error("Regressor", regressor)


def test_weights_arrive_by_metadata_routing():
    with config_context(enable_metadata_routing=True):
        asking = Regressor("ols").set_fit_request(sample_weight=True)
        ours = make_pipeline(asking).fit(X, Y, sample_weight=Y**2)
    assert_allclose(ours[-1].coef_, LinearRegression().fit(X, Y, Y**2).coef_)


def test_least_squares_agrees_with_scikit_learn_in_its_tools():
    ours, theirs = (
        make_pipeline(StandardScaler(), last) for last in (Regressor("ols"), LinearRegression())
    )
    assert_allclose(cross_val_score(ours, X, Y), cross_val_score(theirs, X, Y))
    ours.fit(X, Y, regressor__sample_weight=Y**2)
    theirs.fit(X, Y, linearregression__sample_weight=Y**2)
    assert_allclose(ours[-1].coef_, theirs[-1].coef_)
    assert ours[-1].intercept_ == pytest.approx(theirs[-1].intercept_)


def test_a_grid_search_over_any_option():
    grid = {"lambda_": np.array([1e6, 1e-2]), "degree": np.arange(1, 3), "transform": [None]}
    search = GridSearchCV(Regressor("ridge"), grid, error_score="raise").fit(X, Y)
    assert search.best_estimator_.report_.params["lambda"] == 1e-2
    with pytest.raises(ValueError, match="Did you mean `lambda`"):
        Regressor("ridge", lamda=1).fit(X, Y)


def test_options_are_attributes_but_never_make_it_a_transformer():
    regressor = Regressor("ridge", transform="log")
    regressor.lambda_ = 3
    assert (regressor.lambda_, hasattr(regressor, "transform")) == (3, False)
    params = regressor.fit(X, np.exp(Y / 9)).report_.params
    assert (params["lambda"], params["transform"]) == (3, "log")


@pytest.mark.parametrize("method", ["ols", "lwlr", "additive"])
def test_the_model_does_not_share_the_callers_arrays(method):
    x, y = X.copy(), Y.copy()
    fitted = Regressor(method).fit(x, y)
    before = fitted.export()
    x[:], y[:] = 0, 0
    assert fitted.export() == before


def test_times_in_a_frame_keep_their_zones_clock():
    times = pd.date_range("2024-03-01", periods=len(Y), freq="17h", tz="Europe/Oslo")
    frame = pd.DataFrame({"t": times, "y": 10.0 * (times.hour == 12)})
    assert Regressor("ols", formula="y ~ hour(t)").fit(frame).score(frame, frame.y) > 1 - 1e-9


def test_a_raw_frame_gives_the_services_model_and_survives_a_pickle(api):
    frame, price = raw_frame()
    served = api.fit(frame.assign(price=price).to_csv(index=False).encode(), method="ridge")
    fitted = pickle.loads(pickle.dumps(Regressor("ridge").fit(frame, price)))
    assert (fitted.report_.terms, fitted.report_.target) == (served["terms"], "price")
    for rows in (frame, frame.iloc[:, ::-1].assign(more=1), pl.from_pandas(frame)):
        assert_allclose(fitted.predict(rows), served["predictions"])
    with pytest.warns(UserWarning, match="feature names"):
        assert_allclose(fitted.predict(frame.to_numpy()), served["predictions"])
    whole = Regressor("ridge", target="price").fit(frame.assign(price=price))
    assert_array_equal(whole.predict(frame), fitted.predict(frame))
    assert api.post("/v1/models/import", content=fitted.export()).status_code == 201


def test_a_frame_of_predictions_has_the_rows_index_and_flags():
    frame, price = raw_frame()
    found = Regressor("ridge").fit(frame, price).predict_frame(frame, interval=0.9)
    assert found.index.equals(frame.index)
    assert (found.lower < found.prediction).all()
    assert list(np.flatnonzero(found["flags"] == "missing")) == [3, 5]


def test_rows_that_do_not_line_up_or_hold_the_target_are_refused():
    frame, price = raw_frame()
    with pytest.raises(ValueError, match="another index"):
        Regressor().fit(frame, price.sort_index())
    with pytest.raises(ValueError, match="holds the target"):
        Regressor().fit(frame.assign(price=price), price)
    with pytest.raises(ValueError, match="names another"):  # or y would become a feature
        Regressor(formula="price ~ .").fit(frame.assign(price=price), price.to_numpy())
