"""Errors that name the node at fault."""


class OpError(RuntimeError):
    """A node failed. The op's own exception, with its traceback, is the `__cause__`."""

    __module__ = "litejit"


class ValueNeeded(BaseException):
    """Prepare asked for data that exists only during an invoke, so the node is prepared again there.

    It is no `Exception`, so that an op's own `except Exception` does not swallow it.
    """


def node_error(place: str, phase: str, cause: BaseException) -> BaseException:
    if isinstance(cause, OpError | MemoryError):
        return cause
    kind = "" if type(cause) is ValueError else f"{type(cause).__name__}: "
    error = OpError(f"{place}, {phase}: {kind}{cause}")
    error.__cause__ = cause
    return error
