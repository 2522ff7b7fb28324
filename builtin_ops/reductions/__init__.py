"""Ops that combine many values into one: along axes, windows, segments or rows."""
