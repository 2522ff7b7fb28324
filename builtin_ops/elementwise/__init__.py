"""Ops whose every output element depends on one element of each input."""
