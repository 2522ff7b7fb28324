"""A model's inputs: from files, arrays or random numbers."""
