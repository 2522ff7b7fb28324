"""The custom ops of language models: attention, key and value caches, and mixtures of experts."""
