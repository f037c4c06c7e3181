"""Running an exported ONNX graph on a frame, as docs/exports.md says to."""

import onnx
import onnxruntime
import pandas as pd


def exported(api, model):
    answer = api.get(f"/v1/models/{model['id']}/export?format=onnx")
    assert answer.status_code == 200, answer.text
    onnx.checker.check_model(answer.content, full_check=True)
    return answer.content


def inputs(graph, frame):
    columns = {}
    for given in onnx.load_from_string(graph).graph.input:
        cells = frame[given.name]
        if given.type.tensor_type.elem_type == onnx.TensorProto.STRING:
            column = cells.astype("str").fillna("").to_numpy(object)
        elif given.doc_string.startswith("Days") and cells.dtype.kind != "f":
            since = pd.to_datetime(cells, utc=True) - pd.Timestamp(0, tz="UTC")
            column = (since / pd.Timedelta(days=1)).to_numpy(float)
        else:
            column = cells.to_numpy(float)
        columns[given.name] = column[:, None]
    return columns


def predict(graph, frame):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    (found,) = onnxruntime.InferenceSession(graph, options).run(None, inputs(graph, frame))
    assert found.shape == (len(frame), 1)
    return found[:, 0]
