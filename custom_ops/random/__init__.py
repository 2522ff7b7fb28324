"""TensorFlow's random ops, as custom, Flex and legacy nodes."""
