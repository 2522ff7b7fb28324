"""Private: from IR to a plan. Passes rewrite, lowering binds kernels, and the arena places memory."""
