"""Compares litejit with LiteRT or tflite-runtime, and finds the node at fault."""
