"""Rewrites of the IR, a file each. They name no op and touch no kernel; `pipeline` lists them."""
