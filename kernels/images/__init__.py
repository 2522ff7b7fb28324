"""Resizing, unpooling and plane transforms."""
