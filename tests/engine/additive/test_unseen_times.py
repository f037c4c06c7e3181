"""An hour, a weekday or a month that the fit never saw is flagged, as a new level is."""

import numpy as np
import pandas as pd
import pytest


def fitted(api, times):
    y = np.random.default_rng(0).normal(size=len(times))
    data = {"when": times.strftime("%FT%R").tolist(), "y": y}
    return api.fit(method="additive", data=data, target="y", folds=2)


def unseen(api, model, *times):
    answer = api.use("predict", model, data=[{"when": time} for time in times])
    return answer.get("flags", {}).get("unseen", [])


DAYS, HOURS = (
    pd.date_range("2022-01-01", periods=600),
    pd.date_range("2022-01-03", periods=240, freq="h"),
)


@pytest.mark.parametrize(
    ("times", "known", "new"),
    [
        (DAYS[DAYS.day_of_week < 5][:90], "2022-02-04T00:00", "2022-02-05T00:00"),
        (HOURS[HOURS.hour.isin([9, 10, 11, 15, 16])], "2022-01-05T16:59", "2022-01-05T13:00"),
        (DAYS[DAYS.month.isin([5, 6, 7])], "2022-07-31T00:00", "2022-12-25T00:00"),
    ],
)
def test_it_is_flagged_until_an_update_brings_it(api, times, known, new):
    model = api.post("/v1/models/import", json=api.read(fitted(api, times), "export")).json()
    assert unseen(api, model, known, new) == [1]
    assert (unseen(api, model, known), unseen(api, model, new)) == ([], [0])
    refusal = api.refusal(f"/v1/models/{model['id']}/predict", data={"when": [new]}, strict=True)
    assert refusal["columns"] == ["when"]
    assert unseen(api, api.use("update", model, data={"when": [new], "y": [0]}), known, new) == []


def test_a_part_that_has_no_cycle_or_is_absent_by_chance_is_not_flagged(api):
    assert unseen(api, fitted(api, DAYS[:89]), "2022-04-02T14:00") == []
    assert unseen(api, fitted(api, DAYS[DAYS.day == 1][:5]), "2022-06-01T00:00") == []
