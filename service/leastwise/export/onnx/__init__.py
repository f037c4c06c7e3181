"""A model as an ONNX graph of standard operators, so that it can run without Python."""
