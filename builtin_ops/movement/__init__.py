"""Ops that move data or work on shapes. Each has a function with plain parameters, for other spellings to call."""
