"""Private: the Prepare logic of the builtin ops, by family. Each module lists its ops in `OPS`."""
