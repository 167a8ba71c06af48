import gzip
import json

import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from demur_model.device_check import made_up_batches
from demur_model.runtime import Model
from tests.support.server import PATIENCE

INFER = "/v2/models/votes/infer"


@pytest.fixture
def client(pump_server):
    with triton.InferenceServerClient(f"127.0.0.1:{pump_server.port}", network_timeout=PATIENCE) as opened:
        yield opened


def triton_inputs(tensors, binary=True):
    return [
        triton.InferInput(name, list(tensor.shape), np_to_triton_dtype(tensor.dtype)).set_data_from_numpy(
            tensor, binary
        )
        for name, tensor in tensors.items()
    ]


def left(data=(3, 0, 0), **changes):
    return {"name": "left", "datatype": "FP32", "shape": [1, 3], "data": data, **changes}


def outputs_of(response):
    assert response.status_code == 200, response.text
    return {output["name"]: output["data"] for output in response.json()["outputs"]}


def test_tritonclient_reads_health_and_metadata(client, pump_model):
    model = Model.load(pump_model)
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("pump") and client.is_model_ready("pump", model.version)
    assert not client.is_model_ready("other") and not client.is_model_ready("pump", "1")
    assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    described = client.get_model_metadata("pump", model.version)
    inputs = next(made_up_batches(model))
    for listed, tensors in ((described["inputs"], inputs), (described["outputs"], model.run(inputs))):
        assert listed == [
            {"name": name, "datatype": np_to_triton_dtype(tensor.dtype), "shape": [-1, *tensor.shape[1:]]}
            for name, tensor in tensors.items()
        ]
    with pytest.raises(InferenceServerException, match="no model has this name"):
        client.get_model_metadata("other")


@pytest.mark.parametrize(
    ("binary", "compression"), [(True, None), (False, None), (True, "gzip"), (True, "deflate")]
)
def test_tritonclient_gets_the_outputs_of_the_model_file(client, pump_model, binary, compression):
    model = Model.load(pump_model)
    first, second = made_up_batches(model, 2)
    tensors = {name: np.concatenate([first[name], second[name][:50]]) for name in first}
    tensors["audio"][0, 1] = tensors["vibration"][1] = np.nan
    result = client.infer(
        "pump", triton_inputs(tensors, binary), request_id="7", request_compression_algorithm=compression
    )
    assert result.get_response()["id"] == "7"
    for name, expected in model.run(tensors).items():
        assert result.as_numpy(name).dtype == expected.dtype
        np.testing.assert_allclose(result.as_numpy(name), expected, atol=1e-5)


def test_tritonclient_chooses_outputs_and_may_leave_views_out(client, pump_server):
    wanted = [triton.InferRequestedOutput("vacuity", False), triton.InferRequestedOutput("belief")]
    result = client.infer("pump", triton_inputs({"audio": np.ones((1, 3), np.float32)}), outputs=wanted)
    [expected] = pump_server.predict({"audio": [1, 1, 1]}).json()["predictions"]
    assert [output["name"] for output in result.get_response()["outputs"]] == ["vacuity", "belief"]
    assert result.get_output("vacuity")["data"] == [expected["vacuity"]]
    assert result.as_numpy("belief").tolist() == [expected["belief"]]


@pytest.mark.parametrize(("column", "cell"), [(0, np.inf), (2, 3), (2, 0.5), (3, 2)])
def test_a_cell_that_no_instance_could_make_is_refused(client, column, cell):
    process = np.zeros((3, 4), np.float32)
    process[2, column] = cell
    with pytest.raises(InferenceServerException, match="instance 2, view 'process': column"):
        client.infer("pump", triton_inputs({"process": process}))


@pytest.mark.parametrize("data", [[3, 0, 0, None, None, None], [[3, 0, 0], [None] * 3]])
def test_json_data_is_flat_or_nested_and_null_is_missing(votes_server, data):
    outputs = outputs_of(votes_server.http.post(INFER, json={"inputs": [left(data, shape=[2, 3])]}))
    assert (outputs["vacuity"], outputs["label_index"]) == ([0.25, 1], [0, -1])


def test_a_long_json_tensor_keeps_its_order(votes_server):
    counts = np.arange(4000) + 0.123456789012345
    tensor = left(np.repeat(counts, 3).tolist(), shape=[4000, 3])
    outputs = outputs_of(votes_server.http.post(INFER, json={"inputs": [tensor]}))
    np.testing.assert_allclose(outputs["vacuity"], 1 / (1 + 3 * counts), rtol=1e-6)


def test_views_present_hides_whatever_fills_a_view_and_cannot_invent_one(votes_server):
    present = {"name": "views_present", "datatype": "BOOL", "shape": [1, 2], "data": [False, True]}
    outputs = outputs_of(votes_server.http.post(INFER, json={"inputs": [left([1e39, 0, 0]), present]}))
    assert (outputs["vacuity"], outputs["source_trust"]) == ([1], [0, 0])


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({}, "missing required field `inputs`"),
        ({"inputs": []}, "no inputs"),
        ({"inputs": [left(name="lefft")]}, "unknown input 'lefft'"),
        ({"inputs": [left(), left()]}, "given twice"),
        ({"inputs": [left(datatype="FP64")]}, "must be FP32"),
        *(({"inputs": [left(shape=shape)]}, "must be [N, 3]") for shape in ([3], [-1, 3], [1, 4], "1,3")),
        *(({"inputs": [left(data)]}, "must be 3 values") for data in ([1], [[1], [2], [3]], ["1", 2, 3], 1)),
        ({"inputs": [left([[1, 2], [3, 4], [5, 6]], shape=[2, 3])]}, "must be 6 values"),
        ({"inputs": [left([True, 0, 0])]}, "must be numbers"),
        ({"inputs": [left([1e39, 0, 0])]}, "instance 0, view 'left': column 'left_0'"),
        ({"inputs": [left(), left([0] * 6, name="right", shape=[2, 3])]}, "another number of rows"),
        ({"inputs": [left(parameters={"binary_data_size": 12})]}, "has 0 bytes"),
        ({"inputs": [left()], "outputs": [{"name": "score"}]}, "unknown output 'score'"),
    ],
)
def test_a_bad_request_is_a_400_with_an_error(votes_server, request_, cause):
    response = votes_server.http.post(INFER, json=request_)
    assert response.status_code == 400
    assert cause in response.json()["error"]


def test_bad_framing_is_refused(votes_server):
    text = json.dumps({"inputs": [left()]}).encode()
    for body, headers, status in [
        (text, {"Inference-Header-Content-Length": "9999"}, 400),
        (text, {"Inference-Header-Content-Length": "-1"}, 400),
        (text + b"1234", {"Inference-Header-Content-Length": str(len(text))}, 400),
        (text, {"Content-Encoding": "gzip"}, 400),
        (gzip.compress(text + b" " * 2**25, 1), {"Content-Encoding": "gzip"}, 413),
    ]:
        response = votes_server.http.post(INFER, content=body, headers=headers)
        assert (response.status_code, list(response.json())) == (status, ["error"])
    assert votes_server.http.post("/v2/models/other/infer", content=text).status_code == 404
    assert list(votes_server.http.get("/v2/nothing").json()) == ["error"]
