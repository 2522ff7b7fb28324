"""The peer's process, from our side."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
from multiprocessing.connection import Pipe
from typing import TYPE_CHECKING, Any

from ...jit import Array, system
from ..files.writing import PathLike
from . import worker

if TYPE_CHECKING:
    from typing_extensions import Self

_SECONDS_TO_START = 120
_LONGEST_MESSAGE = 300  # a peer may repeat its complaint for every tensor


class PeerMissing(RuntimeError):
    """No peer is installed."""


class PeerFailure(RuntimeError):
    """The peer refused, crashed or gave no answer."""


def _shortened(message: str) -> str:
    """Its end stays, as that names the node and the stage."""
    half = _LONGEST_MESSAGE // 2
    return message if len(message) <= _LONGEST_MESSAGE else f"{message[:half]} [...] {message[-half:]}"


class Peer:
    """Holds one model at a time. After a crash, the next `load` starts a new process."""

    def __init__(self, name: str | None = None, python: PathLike | None = None, timeout: float = 600) -> None:
        if name is not None and name not in worker.PACKAGES:
            raise ValueError(f"the peer must be one of {', '.join(map(repr, worker.PACKAGES))}, not {name!r}")
        self._wanted = [name] if name else list(worker.PACKAGES)
        self._python, self._timeout = os.fspath(python or sys.executable), timeout
        if os.path.isdir(self._python):  # the environment itself
            self._python = os.path.join(self._python, system.PYTHON_IN_ENVIRONMENT)
        self._process: subprocess.Popen[bytes] | None = None
        self._start()

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def load(self, content: bytes, kernels: str, threads: int = 1) -> None:
        """`kernels` names an OpResolverType."""
        if self._process is None:
            self._start()
        self._ask("load", content, kernels, threads)

    def allocate(self) -> None:
        self._ask("allocate")

    def invoke(self, arrays: list[Array]) -> list[Array]:
        return worker.unpack(self._ask("invoke", worker.pack(arrays)))

    def time(self, seconds: float, most: int) -> list[int]:
        times: list[int] = self._ask("time", seconds, most, timeout=self._timeout + seconds)
        return times

    def _start(self) -> None:
        self._connection, far_end = Pipe()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the process)
        try:
            with far_end:
                self._process = subprocess.Popen(
                    [self._python, worker.__file__, str(far_end.fileno())],
                    stdin=subprocess.DEVNULL,
                    stdout=self._log,
                    stderr=self._log,
                    **system.handing_down(far_end.fileno()),
                )
            self.name: str = self._ask("start", self._wanted, timeout=_SECONDS_TO_START)
            if not self.name:
                raise PeerMissing(
                    f"{', '.join(self._wanted)} {'are' if self._wanted[1:] else 'is'} not installed for "
                    f"{self._python}; run `pip install {self._wanted[0]}`, or name another Python with --peer-python"
                )
        except BaseException as error:
            self._stop()
            if isinstance(error, PeerFailure):
                raise PeerFailure(f"the peer does not start in {self._python}: {error}") from None
            raise

    def _ask(self, method: str, *arguments: Any, timeout: float = 0) -> Any:
        try:
            self._connection.send_bytes(pickle.dumps((method, arguments), 4))
            if not self._connection.poll(timeout or self._timeout):
                self._stop()
                raise PeerFailure(f"it gave no answer in {timeout or self._timeout:g} s")
            result, refusal = pickle.loads(self._connection.recv_bytes())
        except (EOFError, ConnectionError):
            raise PeerFailure(self._last_words()) from None
        if refusal:
            raise PeerFailure(_shortened(refusal))
        return result

    def _last_words(self) -> str:
        assert self._process
        code = self._process.wait()
        self._log.seek(0)
        said = [line for line in self._log.read().decode(errors="replace").splitlines() if not line.startswith("INFO")]
        self._stop()
        how = f"crashed ({signal.strsignal(-code)})" if code < 0 else f"exited with code {code}"
        return f"it {how}" + "".join(f", after saying: {line[:_LONGEST_MESSAGE]}" for line in said[-1:])

    def _stop(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
        self._process = None
        self._connection.close()
        self._log.close()
