"""A fit's options are one value, which survives being sent again."""

import orjson
import pytest

from leastwise.core.work import Budget, Limits, Work
from leastwise.models.fit import fit
from leastwise.models.options.sent import SentOptions
from leastwise.models.spec import FitSpec
from leastwise.tables.detect import read_file
from tests.driver import FIXED
from tests.test_advice import DAYS, X, Y, table

FILE = table(b=X[:, 1].round(3), city=["Oslo", "Rome"], t=DAYS, w=[1, 2, 3], y=Y + 50)
OPTIONS = [
    *({"method": method} | options for method, options in FIXED.items()),
    {"method": "ridge", "folds": 4, "seed": 3, "rule": "1se", "weights": "w"},
    {"method": "ridge", "time": "t"},
    {"method": "lasso", "groups": "w", "degree": 2, "transform": "auto"},
    {"method": "additive", "time": "t", "smoothing": 2},
    {"method": "auto"},
    {"method": "auto", "candidates": ["ols", {"method": "ridge", "scale": "none"}], "by": "city"},
    {"formula": "log(y) ~ a + city - 1", "diagnostics": True},
    {"absorb": "city", "cluster": "w", "folds": 3},
]


def spec_of(options):
    return FitSpec.of(SentOptions(orjson.loads(orjson.dumps(options))))


def report_of(spec):
    with Work(Budget(Limits())):
        return fit(read_file(FILE, spec.table), spec)[0].report


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_a_spec_and_a_models_params_can_be_sent_back(options):
    spec = spec_of(options)
    assert spec_of(spec.as_json()) == spec

    first = report_of(spec)
    settled = spec_of({"method": first.method} | first.params)
    second = report_of(settled)
    assert spec_of({"method": second.method} | second.params) == settled
    assert second.metrics.rss == pytest.approx(first.metrics.rss, rel=1e-9)


def test_text_and_json_give_one_spec():
    texts = [("method", "ridge"), ("lambda", "1"), ("lambda", "2.5"), ("exclude", "a")]
    values = {"method": "ridge", "lambda": [1, 2.5], "exclude": "a"}
    assert FitSpec.of(SentOptions({}, texts)) == spec_of(values)
