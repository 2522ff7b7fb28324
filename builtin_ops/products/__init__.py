"""Convolutions, dense layers and matrix products. Each op describes a `Layer`, and one planner binds them all."""
