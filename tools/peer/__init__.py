"""Runs LiteRT or tflite-runtime in a process of its own, where a crash is an answer like any other."""
