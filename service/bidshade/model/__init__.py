"""Public names for those who train an ONNX model of their own; see docs/model-contract.md."""
