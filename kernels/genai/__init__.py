"""Kernels for key and value caches, and for mixtures of experts."""
