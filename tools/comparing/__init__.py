"""Compares a quantized model with its float original, layer by layer."""
