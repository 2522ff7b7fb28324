"""Scaled dot-product attention, whose scores never leave the cache."""
