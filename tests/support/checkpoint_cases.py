"""Tensors of every type. Run this file with TensorFlow installed to save them with its own ops."""

from pathlib import Path

import numpy as np

RECORDED = Path(__file__).parents[1] / "data" / "tensorflow" / "every_type.ckpt"
BUNDLE = RECORDED.with_suffix("")  # the prefix of two files
_NUMBERS = np.array([[0, 1, -1], [-128, 127, 77]])
_TYPES = "?", "i1", "i2", "i4", "i8", "u1", "u2", "f2", "f4", "f8"
TENSORS = {
    **{f"layer/{np.dtype(each)}".encode(): _NUMBERS.astype(each) for each in _TYPES},
    **{f"layer/{np.dtype(each)}".encode(): (_NUMBERS + 0.5j).astype(each) for each in ("c8", "c16")},
    b"words": np.array([b"", b"a\0b"], object),
    b"step": np.array(2**40),
    b"none": np.zeros((2, 0), "f4"),
    b"odd\0\xff": np.float32([np.inf]),
    b"odd": np.float32([np.nan]),
}

if __name__ == "__main__":
    import tensorflow as tf

    tf.raw_ops.Save(filename=str(RECORDED), tensor_names=list(TENSORS), data=list(TENSORS.values()))
    whole = [""] * len(TENSORS)
    tf.raw_ops.SaveV2(
        prefix=str(BUNDLE), tensor_names=list(TENSORS), shape_and_slices=whole, tensors=list(TENSORS.values())
    )
