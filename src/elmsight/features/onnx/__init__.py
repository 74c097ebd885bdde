"""Features from pretrained networks, computed with ONNX Runtime."""
