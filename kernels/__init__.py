"""Private: Numba numerics over arrays and numbers. Nothing here knows of models."""
