"""An import is input like any other."""

import base64
import copy

import numpy as np
import pytest

from tests.driver import linear_data

X, Y = linear_data(30, 2)


def places(value, path=()):
    if path:
        yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(1, len(value))):
            yield from places(value[key], (*path, key))


def damaged(document, path, change):
    document = holder = copy.deepcopy(document)
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = change(holder[path[-1]])
    return document


def filled(number):
    def change(value):
        if not (isinstance(value, dict) and "shape" in value):
            return value
        return value | {"data": base64.b64encode(np.full(value["shape"], number)).decode()}

    return change


@pytest.mark.parametrize("method", ["ols", "ridge", "lwlr"])
def test_a_damaged_document_is_refused_or_still_works(api, method):
    exported, refused = api.read(api.fit(method=method, x=X, y=Y), "export"), 0
    changes = [lambda _: None, lambda _: -1, lambda _: [], filled(np.nan), filled(0.0), filled(9)]
    for path in places(exported):
        for change in changes:
            if (document := damaged(exported, path, change)) == exported:
                continue
            answer = api.post("/v1/models/import", json=document)
            refused += answer.status_code == 422
            if answer.status_code != 422:
                url = answer.headers["location"]
                assert api.send_rows(f"{url}/predict", x=X, interval=0.5).status_code in (200, 422)
                assert api.send_rows(f"{url}/update", x=X, y=Y).status_code in (201, 422)
                assert api.get(f"{url}/path").status_code in (200, 404)
    assert refused > 200


def test_a_later_format_says_to_upgrade(api):
    document = api.read(api.fit(x=X, y=Y), "export") | {"format": 4}
    assert "Upgrade" in api.post("/v1/models/import", json=document).json()["detail"]
