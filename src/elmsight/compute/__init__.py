"""Devices, compiled kernels and the thread pool."""
