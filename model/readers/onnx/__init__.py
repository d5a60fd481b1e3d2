"""QONNX models, as Brevitas and QKeras export them."""
