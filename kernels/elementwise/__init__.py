"""Elementwise kernels: loops that broadcast, and the formulas that they apply to vectors."""
