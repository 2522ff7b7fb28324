"""TensorFlow's lists of tensors, which RNNs, `map_fn`, `scan` and `TensorArray` convert to."""
