"""Write a model as ONNX: in float32, in int8, or for another program."""
