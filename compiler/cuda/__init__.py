"""`device="cuda"`: the last rewrite of a plan, which moves some of its steps to the GPU."""
