"""Export a policy as an ONNX file, which runs without JAX."""
