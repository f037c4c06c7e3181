"""A frame that is cut into pieces gives the same terms, flags and account as the whole."""

from functools import reduce

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from leastwise.features.frame.account import Account
from leastwise.features.frame.spread import spreads
from leastwise.features.options import Purpose, Roles, RowOptions
from leastwise.features.replay import match
from tests.tables.helpers import fit, table_of

ROLES = Roles(weights="w")


def rows(seed, count, cities):
    rng = np.random.default_rng(seed)

    def gapped(cells):
        return [None if rng.random() < 0.15 else cell for cell in cells]

    hours = rng.integers(0, 24, count)
    return {
        "a": gapped(rng.normal(size=count).tolist()),
        "city": gapped(rng.choice(cities, count).tolist()),
        "at": gapped(f"2024-03-{1 + h:02}T{h:02}:00:00+0{h % 2}:00" for h in hours),
        "w": rng.integers(0, 3, count).tolist(),
        "y": gapped(rng.normal(size=count).tolist()),
    }


@pytest.mark.parametrize("impute", [False, True])
@pytest.mark.parametrize("step", [1, 7])
def test_the_pieces_of_a_frame_add_up_to_it(impute, step):
    options = {"target": "y", "date_parts": True, "interactions": True}
    trained = fit(rows(0, 200, ["Oslo", "Rome"]), ROLES, Purpose(impute=impute), **options)
    view, table = trained.blueprint.view, table_of(rows(1, 42, ["Oslo", "Nice"]), RowOptions())
    _, _, (whole,), _ = match(trained.blueprint, table, RowOptions(), ROLES, target=True)
    pieces = [whole.cut(slice(start, start + step)) for start in range(0, 42, step)]

    def terms(frame):
        return view.matrix(frame, view.codes(frame))

    def account(frame):
        return Account.of(frame, unseen=view.unseen(frame, view.codes(frame)))

    assert_array_equal(np.concatenate([terms(piece) for piece in pieces]), terms(whole))
    merged, wanted = reduce(Account.merge, map(account, pieces)), account(whole)
    assert (merged.affected, merged.weight) == (wanted.affected, wanted.weight)
    assert [sum(merged.counts)] == wanted.counts
    assert wanted.affected.keys() >= {"dropped", "unseen"}


@pytest.mark.parametrize("shape", [(5, 3), (3_000, 8), (40_001, 7), (70, 5_000)])
@pytest.mark.parametrize("order", "CF")
def test_spreads_agree_with_masked_arrays(shape, order):
    rng = np.random.default_rng(0)
    x = np.array(np.where(rng.random(shape) < 0.1, np.nan, rng.normal(size=shape)), order=order)
    weights, skipped = rng.uniform(1, 2, len(x)), np.arange(len(x)) % 5 == 1
    kept = np.ma.masked_invalid(x[~skipped])
    mean, weight = np.ma.average(kept, 0, weights[~skipped], returned=True)
    wanted = np.ma.column_stack([weight, mean, kept.min(axis=0), kept.max(axis=0)])
    assert np.array(spreads(x, weights, skipped)) == pytest.approx(wanted.filled(0))
