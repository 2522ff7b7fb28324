"""TensorFlow's Save and Restore, and the checkpoint files that they write and read."""
