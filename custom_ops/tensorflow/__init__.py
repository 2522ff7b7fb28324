"""Ordinary TensorFlow ops, in Flex or custom form. Types come from the tensors, never from the options."""
