"""Lowers products: their arithmetic, the form of their kernel, and the layout of their weights."""
