"""The largest values, and the best boxes."""
