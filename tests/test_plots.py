from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import numpy as np
import pytest

from leastwise.engine.methods import METHODS
from leastwise.plots import KINDS, canvas
from tests.driver import linear_data

X, Y = linear_data()
LACKS = {
    "ols": {"path", "cv"},
    "lwlr": {"path", "coefficients", "effects"},
    **{method: {"path", "cv", "coefficients"} for method in ("additive", "kernel", "blend")},
}


def plot(api, model, name):
    return api.get(f"/v1/models/{model['id']}/plots/{name}")


def texts(api, model, kind):
    root = ElementTree.fromstring(plot(api, model, f"{kind}.svg").content)
    assert not root.findall(".//{*}script")
    return [element.text for element in root.findall(".//{*}text")]


@pytest.mark.parametrize("method", METHODS)
def test_a_model_has_its_plots_and_lists_them(api, method):
    model = api.fit(method=method, x=X, y=Y)
    lacking = {*LACKS.get(method, ()), "forecast"}  # which needs dates
    own = [kind for kind in KINDS if kind not in lacking]
    for kind in [*KINDS, "pie"]:
        answer = plot(api, model, f"{kind}.png")
        if kind in own:
            assert (answer.headers["content-type"], answer.content[:4]) == ("image/png", b"\x89PNG")
        else:
            assert answer.status_code == 404
            assert ", ".join(own) in answer.json()["detail"]


def test_names_stay_text(api):
    names = ["$a$ and $\\b", "<script>x</script>", "面积", "_under\x01"]
    model = api.fit(method="ridge", x=X, y=Y, feature_names=names, target="$ & 价格 $")
    for kind in ("path", "coefficients"):
        assert set(names[:3]) <= set(texts(api, model, kind))
    assert "Actual $ & 价格 $" in texts(api, model, "fit")


def test_one_varying_feature_is_drawn_with_its_interval(api):
    model = api.fit(x=np.column_stack([np.ones(60), X[:, 0]]), y=Y, degree=2)
    assert {"x1", "95% interval"} <= set(texts(api, model, "fit"))


def test_many_terms_are_cut_to_the_largest(api):
    x, y = linear_data(300, 200)
    model = api.fit(method="ridge", x=x, y=y)
    assert "The 30 largest of 200 coefficients" in texts(api, model, "coefficients")
    assert sum(text in model["terms"] for text in texts(api, model, "path")) == 12


@pytest.mark.parametrize(
    "options",
    [
        {"x": [1, 2], "y": [1, 3]},
        {"x": X, "y": 0 * Y, "method": "lar"},
        {"x": X, "y": 0 * Y, "method": "ridge", "lambda": [0, 1, 1]},
        {"x": X, "y": Y, "method": "lasso", "lambda": [1e3, 1e300]},
        {"x": X * 1e-100, "y": Y * 1e100, "method": "pcr", "weights": Y**2},
        {
            "data": {"day": [f"2024-01-{d:02}" for d in range(1, 21)], "y": Y[:20]},
            "features": ["day"],
        },
    ],
)
def test_odd_models_are_drawn(api, options):
    model = api.fit(target="y", **options)
    statuses = [plot(api, model, f"{kind}.svg").status_code for kind in KINDS]
    assert statuses[:2] == [200, 200]
    assert set(statuses) <= {200, 404}


def test_threads_draw_the_same_bytes(api):
    model = api.fit(method="lasso", x=X, y=Y)
    with ThreadPoolExecutor(4) as threads:
        images = threads.map(lambda kind: plot(api, model, f"{kind}.svg").content, KINDS * 2)
    assert len(set(images)) == len(KINDS)


def test_chinese_japanese_and_korean_are_drawn_in_any_font_that_has_them(api):
    if not canvas._cjk_fonts():
        pytest.skip("needs a font such as Debian's fonts-wqy-microhei")
    # A character that no font has is drawn as a box, which is the same for its whole script.
    for names in (["价格", "面积"], ["ひろさ", "たかさ"], ["가격", "면적"]):
        models = [api.fit(x=X, y=Y, target=name) for name in names]
        assert len({plot(api, model, "fit.png").content for model in models}) == 2
