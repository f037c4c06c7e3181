"""An export of a model with absorbed effects gives the service's predictions."""

from tests.panel.data import csv, panel


def test_rows_that_mix_unlinked_sets(api, runtime):
    mixed = panel(1, 12, 6)
    apart = mixed["industry"] == "i0"
    frame = mixed.assign(year=mixed["year"] + 50 * apart, y=mixed["y"] + 100 * apart)
    model = api.fit(csv(frame), formula="y ~ a + b", absorb=["firm", "year"])
    assert api.use("predict", model, csv(mixed))["flags"]["unlinked"]
    runtime.assert_agrees(model, mixed)
