"""Samplers: from a key and a counter to a filled array. Each generator has a file; the distributions sit above."""
