"""Embeddings and hashes."""
