"""Build `.tflite` models in Python, without TensorFlow."""

from litejit.models._builder import ModelBuilder, one_op
from litejit.models._spec import Spec

__all__ = ["ModelBuilder", "Spec", "one_op"]
