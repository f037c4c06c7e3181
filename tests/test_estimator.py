import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    cross_val_score,
    permutation_test_score,
)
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


def test_rows_that_do_not_line_up_get_a_warning_and_those_that_hold_the_target_are_refused():
    frame, price = raw_frame()
    with pytest.warns(UserWarning, match="another order"):
        Regressor("ols").fit(frame, price.sort_index())
    with pytest.raises(ValueError, match="holds the target"):
        Regressor().fit(frame.assign(price=price), price)
    with pytest.raises(ValueError, match="names another"):  # or y would become a feature
        Regressor(formula="price ~ .").fit(frame.assign(price=price), price.to_numpy())


def mixed_frame(rows=300):
    """Only `slope`, `city` and `bend` matter."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"id": np.arange(1, rows + 1), "same": 1.0})
    frame["colour"], frame["city"] = (rng.choice(list(v), rows) for v in ("rgb", "wxyz"))
    frame[["noise", " slope  a:b", "bend"]] = rng.normal(size=(rows, 3))
    y = -3 * frame[" slope  a:b"] + 5 * (frame.city == "y") + 0.1 * rng.normal(size=rows)
    return frame, y


def test_coefficients_line_up_with_the_columns():
    frame, y = mixed_frame()
    frame.loc[7, "noise"] = np.nan
    fitted = Regressor("ols", missing="impute").fit(frame, y)
    dummies = pd.get_dummies(frame.city).to_numpy(float)
    city_effect = (dummies @ [0, 0, 5, 0]).std()
    assert_allclose(fitted.coef_, [0, 0, 0, city_effect, 0, -3, 0], atol=0.03)
    assert_array_equal(fitted.coef_[:2], 0)
    assert_array_equal(pickle.loads(pickle.dumps(fitted)).coef_, fitted.coef_)
    reordered = Regressor("ols", features=["bend", "slope a:b"]).fit(frame, y)
    theirs = LinearRegression().fit(frame.iloc[:, -2:], y)
    assert_allclose(reordered.coef_, [0, 0, 0, 0, 0, *theirs.coef_])


@pytest.mark.parametrize(
    "options",
    [{"method": "ols", "degree": 2}, {"method": "ridge", "degree": 2, "interactions": True}, {}],
    ids=str,
)
def test_selectors_pick_the_columns_that_matter(options):
    frame, y = mixed_frame()
    y += 2 * frame.bend**2
    chosen = SelectFromModel(Regressor(**options), threshold=-np.inf, max_features=3).fit(frame, y)
    assert list(chosen.get_feature_names_out()) == ["city", " slope  a:b", "bend"]
    numbers = frame[["noise", "bend", " slope  a:b"]]
    assert list(RFE(Regressor(**options), n_features_to_select=2).fit(numbers, y).ranking_) == [
        2,
        1,
        1,
    ]


def test_a_straight_effect_keeps_its_slope_among_powers():
    y = X @ [2, -0.5, 0, 0.1]
    assert_allclose(Regressor("ols", degree=3).fit(X, y).coef_, [2, -0.5, 0, 0.1], atol=1e-8)
    importances = Regressor("ols").fit(X, y).feature_importances_
    assert_allclose(importances, X.std(axis=0) * [2, 0.5, 0, 0.1], atol=1e-8)


@pytest.mark.parametrize("labels", [[0, 1, 2, 3], [2023, 5, 1, 0], ["a", 1, "c", 0]], ids=str)
def test_columns_are_matched_by_their_labels_of_any_type(labels):
    frame = pd.DataFrame(X, columns=labels)
    fitted, wanted = Regressor("ols").fit(frame, Y), LinearRegression().fit(X, Y).predict(X)
    for rows in (frame, frame.iloc[:, ::-1], frame.assign(more=1), X):
        assert_allclose(fitted.predict(rows), wanted)
    with pytest.raises(ValueError, match="'1'"):
        fitted.predict(frame.rename(columns={1: 9}))


@pytest.mark.filterwarnings("ignore:y has the index")
@pytest.mark.parametrize("grouped", [False, True])
def test_a_permutation_test_on_pandas(grouped):
    folds = {"cv": GroupKFold(2), "groups": np.arange(len(Y)) % 4} if grouped else {"cv": 2}
    ours, theirs = (
        permutation_test_score(one, pd.DataFrame(X), pd.Series(Y), n_permutations=3, **folds)[1]
        for one in (Regressor("ols"), LinearRegression())
    )
    assert_allclose(ours, theirs)


def test_routed_groups_go_to_the_splitter_and_on_request_to_the_fit():
    routed = {"cv": GroupKFold(3), "params": {"groups": np.arange(len(Y)) % 6}}
    with config_context(enable_metadata_routing=True):
        ours, theirs = (
            cross_val_score(one, X, Y, **routed) for one in (Regressor("ols"), LinearRegression())
        )
        asking = make_pipeline(Regressor("ridge").set_fit_request(groups=True))
        assert asking.fit(X, Y, **routed["params"])[-1].report_.params["folds"] == 6
    assert_allclose(ours, theirs)


DAYS = pd.date_range("2024-01-01", periods=len(Y))


@pytest.mark.parametrize(
    "index",
    [
        DAYS,
        DAYS.to_period().rename("day"),
        DAYS.tz_localize("Asia/Tokyo"),
        pd.Index(DAYS.date),
        pd.MultiIndex.from_arrays([np.arange(len(Y)) % 2, DAYS], names=["shop", "day"]),
    ],
    ids=lambda index: type(index).__name__,
)
def test_a_date_index_is_a_column(index):
    frame, y = pd.DataFrame({"a": X[:, 0]}, index), X[:, 0] + np.arange(len(Y))
    fitted = Regressor("ols", date_parts=True, singular="drop").fit(frame, y)
    assert (len(fitted.report_.features), fitted.n_features_in_, len(fitted.coef_)) == (2, 1, 1)
    assert_allclose(fitted.predict(frame[::-1]), y[::-1], atol=1e-6)
    with pytest.raises(ValueError, match=fitted.report_.features[1]):
        fitted.predict(frame.reset_index(drop=True))
    plain = Regressor("ols").fit(frame, y)
    assert len(plain.report_.features) == 2 or "left out" in plain.notes_[0].message


def test_an_option_may_name_a_level_of_the_index():
    shop = pd.Index(np.resize(["p", "q"], len(Y)), name="shop")
    frame, y = pd.DataFrame({"a": X[:, 0]}, shop), X[:, 0] + 5 * (shop == "q")
    for options in ({"absorb": "shop"}, {"formula": "y ~ a + shop"}):
        assert_allclose(Regressor("ols", **options).fit(frame, y).predict(frame), y)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_an_ordered_category_keeps_its_order(library):
    order = ["small", "unused", "medium", "large"]
    sizes = np.resize(["large", "small", "medium"], len(Y))
    frame = pd.DataFrame({"size": pd.Categorical(sizes, order, ordered=True)})
    if library == "polars":
        frame = pl.DataFrame({"size": pl.Series(sizes, dtype=pl.Enum(order))})
    assert Regressor("ols").fit(frame, Y).report_.terms == ["size=medium", "size=large"]


def test_sizes_that_the_model_does_not_know_are_not_given_as_zero():
    frame, price = raw_frame()
    assert Regressor("ols", absorb="city").fit(frame, price).coef_[:2].all()
    curved = Regressor("ols", absorb="city", degree=2).fit(frame, price)
    assert not hasattr(curved, "coef_") or curved.coef_[:2].all()
    assert not hasattr(Regressor("lwlr", k=2).fit(X, Y), "feature_importances_")


@pytest.mark.parametrize("options", [{}, {"features": ["c", "a"]}, {"na": "-999"}], ids=str)
def test_a_frame_of_plain_numbers_is_predicted_as_any_other_frame(options):
    frame = pd.DataFrame({"a": X[:, 0], "b": np.arange(len(Y)) % 7, "c": X[:, 2]})
    fitted = Regressor("ridge", **options).fit(frame, Y)
    for odd in (0.5, -999, np.nan, 1e6):
        rows = frame[fitted.report_.features].assign(a=[odd, *frame.a[1:]])
        quick, full = (fitted.predict_frame(own) for own in (rows, rows.assign(more="x")))
        pd.testing.assert_frame_equal(quick, full)
        assert_allclose(fitted.predict(rows), full.prediction)


def test_the_report_is_shown_as_the_clients_is():
    report = Regressor("ridge").fit(X, Y).report_
    assert (len(repr(report)) < 300, len(report.to_frame())) == (True, 5)


@pytest.mark.parametrize("chosen", [{"exclude": "x0"}, {"features": ["x3", "x2", "x1", "x0"]}])
def test_the_slopes_of_curves_are_found_whichever_columns_of_an_array_are_features(chosen):
    fitted = Regressor("ols", degree=2, **chosen).fit(X, X @ [0, 2, -3, 0.5])
    assert_allclose(fitted.coef_, [0, 2, -3, 0.5], atol=1e-8)
