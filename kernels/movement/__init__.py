"""Copies, gathers and scatters."""
