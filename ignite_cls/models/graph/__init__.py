"""Networks that are held as data: a list of ONNX operators, run and trained by torch."""
