"""A fork waits for whoever holds this lock, so that the child inherits no compile or import that is half done."""

from _thread import RLock  # threading's own; a warm start needs no more of that module

from .system import at_fork

fork_lock = RLock()
at_fork(before=fork_lock.acquire, after_in_parent=fork_lock.release, after_in_child=fork_lock.release)
