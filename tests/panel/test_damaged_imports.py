"""A damaged export of a model with keys is refused, or still answers."""

import numpy as np
import pytest

from tests.models.test_import import damaged, filled, places
from tests.panel.data import csv
from tests.panel.shops import shops

KINDS = ["linear", "absorbed", "members", "transformed"]


@pytest.mark.parametrize(
    "options",
    [{"absorb": ["shop", "till"]}, {"by": "shop", "missing": "impute", "transform": "log"}],
    ids=["absorb", "by"],
)
def test_a_damaged_document_is_refused_or_still_works(api, options):
    model = api.fit(csv(shops(0, (20, 260, 2), gaps=True)), formula="y ~ a", **options)
    exported, new, refused = api.read(model, "export"), csv(shops(1, (2,) * 4)), 0
    changes = [lambda _: None, lambda _: -1, lambda _: [], filled(np.nan), filled(0.0), filled(9)]
    for path in places(exported):
        if path[0] != "fit" and not {"keys", "members"} & {*path}:
            continue
        kinds = [lambda _, kind=kind: kind for kind in KINDS] if path[-1] == "kind" else []
        for change in changes + kinds:
            if (document := damaged(exported, path, change)) == exported:
                continue
            answer = api.post("/v1/models/import", json=document)
            refused += answer.status_code == 422
            if answer.status_code != 422:
                url = answer.headers["location"]
                scored = api.send_rows(f"{url}/predict", new, interval=0.5, explain=True)
                assert scored.status_code in (200, 422)
                listed = api.get(f"{url}/members", headers={"Accept": "text/csv"})
                assert listed.status_code in (200, 404)
                assert api.get(f"{url}/export?format=sql").status_code in (200, 422)
    assert refused > 100
