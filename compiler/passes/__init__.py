"""Rewrites of the IR, a file each. They name no op and no kernel; `pipeline` lists them."""
