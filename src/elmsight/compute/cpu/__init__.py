"""The NumPy device, with its compiled kernels and BLAS calls."""
