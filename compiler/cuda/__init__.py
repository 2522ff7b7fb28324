"""`device="cuda"`: moves some of a plan's steps to the GPU."""
