"""Ops that look up embeddings, keys and text."""
