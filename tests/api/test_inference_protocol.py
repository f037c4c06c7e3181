"""The Open Inference Protocol, through NVIDIA's own client."""

import numpy as np
import pytest
import tritonclient.http as triton
from numpy.testing import assert_allclose
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests.driver import linear_data
from tests.servers import Server

X, Y = linear_data()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("triton"), store="memory") as running:
        yield running


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as connected:
        yield connected


def tensor(name, values, binary=True):
    made = triton.InferInput(name, list(values.shape), np_to_triton_dtype(values.dtype))
    return made.set_data_from_numpy(values, binary_data=binary)


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_infer(server, client, binary, dtype):
    model, x = server.api.fit(x=X, y=Y), X.astype(dtype)
    outputs = None if binary else [triton.InferRequestedOutput("predictions", binary_data=False)]
    answer = client.infer(model["id"], [tensor("x", x, binary)], outputs=outputs, request_id="7")
    assert answer.as_numpy("predictions").tolist() == server.api.predict(model, x=x)
    assert answer.get_response()["id"] == "7"


def test_health_and_metadata(server, client):
    name = server.api.fit(x=X, y=Y)["id"]
    assert client.is_server_live()
    assert client.is_server_ready()
    assert server.api.get("/v2/health/ready").json() == {"ready": True}
    assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
    assert client.is_model_ready(name, "1")
    assert not client.is_model_ready("nothing")
    assert client.get_model_metadata(name)["inputs"][0]["shape"] == [-1, 4]


@pytest.mark.parametrize("binary", [True, False])
def test_categories_come_as_one_tensor_for_each_feature(server, client, binary):
    cities = np.array(["Oslo", "Tromsø"] * 30, object)
    model = server.api.fit(data={"a": X[:, 0], "city": cities, "y": Y}, target="y")
    inputs = [tensor("city", cities, binary), tensor("a", X[:, 0].copy(), binary)]
    answer = client.infer(model["id"], inputs, parameters={"interval": 0.9})
    assert_allclose(answer.as_numpy("predictions"), model["predictions"])
    assert (answer.as_numpy("lower") < answer.as_numpy("upper")).all()


def test_errors_reach_the_client_in_words(server, client):
    name = server.api.fit(x=X, y=Y)["id"]
    for model, x, cause in [
        (name, X[:, :3], "4"),
        (name, X * np.inf, "NaN"),
        ("no", X, "No model"),
    ]:
        with pytest.raises(InferenceServerException, match=cause):
            client.infer(model, [tensor("x", x)])


@pytest.mark.parametrize(("size", "sent"), [(32, 24), (24, 24), (30, 30), (32, 40)])
def test_binary_data_must_match_its_shape(api, size, sent):
    head = '{"inputs": [{"name": "x", "shape": [1, 4], "datatype": "FP64", "parameters": '
    head += f'{{"binary_data_size": {size}}}}}]}}'
    answer = api.post(
        f"/v2/models/{api.fit(x=X, y=Y)['id']}/infer",
        content=head.encode() + bytes(sent),
        headers={"Inference-Header-Content-Length": str(len(head))},
    )
    assert (answer.status_code, list(answer.json())) == (400, ["error"])


def test_one_features_tensor_is_not_taken_for_a_row(server, client):
    name = server.api.fit(x=X[:, :2], y=Y, feature_names=["a", "b"])["id"]
    with pytest.raises(InferenceServerException, match="'b'"):
        client.infer(name, [tensor("a", np.array([1.0, 2.0]))])
