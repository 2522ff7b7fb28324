"""A .tflite interpreter with Numba kernels."""
