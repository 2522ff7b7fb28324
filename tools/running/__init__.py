"""Runs a model once, and sums up or saves what comes out."""
