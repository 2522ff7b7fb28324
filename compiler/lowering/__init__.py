"""From instructions to steps: each picks its kernels, tiles and scratch for this CPU."""
