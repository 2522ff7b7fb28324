"""Functions on vectors that several families share."""
