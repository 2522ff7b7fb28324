"""Errors that name the node at fault."""


class OpError(RuntimeError):
    """A node failed. The op's own exception, with its traceback, is the `__cause__`."""

    __module__ = "litejit"


class OpTimeoutError(OpError, TimeoutError):
    """An invoke ran past its time limit."""


class ValueNeeded(BaseException):
    """Prepare asked for data that exists only during an invoke, so the node is prepared again there.

    It is no `Exception`, so that an op's own `except Exception` does not swallow it.
    """


def printable(text: str) -> str:
    """Text from a model, with no line breaks or terminal codes."""
    return text if text.isprintable() else ascii(text)


def add_note(error: BaseException, note: str) -> None:
    """Python 3.10 lacks the method, and leaves notes out of tracebacks. The command line prints them all the same."""
    vars(error).setdefault("__notes__", []).append(note)


def node_error(place: str, phase: str, cause: BaseException) -> BaseException:
    if isinstance(cause, OpError | MemoryError):
        return cause
    kind = "" if type(cause) is ValueError else f"{type(cause).__name__}: "
    message = f"{place}, {phase}: {kind}{cause}"
    if isinstance(cause, ValueError) and message.endswith("read-only"):
        message += ". An op must not write to its inputs, which other nodes may still need; work on a copy"
    error = (OpTimeoutError if isinstance(cause, TimeoutError) else OpError)(message)
    error.__cause__ = cause
    return error
