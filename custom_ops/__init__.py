"""Private: the custom and Flex ops that litejit ships, by family. Each module lists its ops in `OPS`."""
