"""Build `.tflite` models in Python, without TensorFlow."""

from ._builder import ModelBuilder, one_op
from ._spec import Spec

__all__ = ["ModelBuilder", "Spec", "one_op"]
