"""Reads the files that people give as inputs, and writes results. It knows nothing of models."""
