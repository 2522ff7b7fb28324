"""Folds along axes, windows, segments and rows."""
