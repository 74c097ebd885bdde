"""The PyTorch device and its Triton kernel."""
