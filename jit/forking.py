"""A fork waits for whoever holds this lock, so that the child inherits no compile or import that is half done."""

import os
from _thread import RLock  # threading's own; a warm start needs no more of that module

fork_lock = RLock()
os.register_at_fork(before=fork_lock.acquire, after_in_parent=fork_lock.release, after_in_child=fork_lock.release)
