"""Serves a peer's interpreter over a socket, or on Windows a pipe.

It runs as a script in the peer's Python, which may be old and lack litejit, so it needs only NumPy.
"""

from __future__ import annotations

import functools
import importlib
import importlib.util
import pickle
import sys
import time
from typing import Any

import numpy as np

if sys.platform == "win32":
    from multiprocessing.connection import PipeConnection as Connection
else:
    from multiprocessing.connection import Connection

PACKAGES = {"ai-edge-litert": "ai_edge_litert", "tflite-runtime": "tflite_runtime", "tensorflow": "tensorflow"}


def feed(interpreter: Any, arrays: list[Any]) -> None:
    """Resize where needed, allocate, and set the inputs by position. It suits any runtime's interpreter."""
    details = interpreter.get_input_details()
    for detail, array in zip(details, arrays):
        if tuple(detail["shape"]) != array.shape:
            interpreter.resize_tensor_input(detail["index"], np.array(array.shape, np.int32))
    interpreter.allocate_tensors()
    for detail, array in zip(details, arrays):
        interpreter.set_tensor(detail["index"], array)


def invoke(interpreter: Any, arrays: list[Any]) -> list[Any]:
    feed(interpreter, arrays)
    interpreter.invoke()
    outputs = []
    for detail in interpreter.get_output_details():
        is_text = detail["dtype"] is np.bytes_
        if 0 in detail["shape"]:  # the peers cannot read an empty tensor
            outputs.append(np.zeros(detail["shape"], object if is_text else detail["dtype"]))
        else:
            outputs.append(np.asarray(interpreter.get_tensor(detail["index"]), object if is_text else None))
    return outputs


def time_invokes(interpreter: Any, seconds: float, most: int) -> list[int]:
    """The nanoseconds of each invoke, for at least one."""
    clock, call = time.perf_counter_ns, interpreter.invoke
    times: list[int] = []
    now = clock()
    end = now + seconds * 1e9
    while not times or (now < end and len(times) < most):
        start = clock()
        call()
        now = clock()
        times.append(now - start)
    return times


def pack(arrays: list[Any]) -> list[tuple[str, tuple[int, ...], Any]]:
    """Plain values, as NumPy 1 cannot read NumPy 2's pickles."""
    return [(a.dtype.name, a.shape, a.ravel().tolist() if a.dtype.hasobject else a.tobytes()) for a in arrays]


def unpack(packed: list[tuple[str, tuple[int, ...], Any]]) -> list[Any]:
    if any(not hasattr(np, name) for name, _, _ in packed if "float" in name):
        importlib.import_module("ml_dtypes")  # which teaches NumPy the name
    return [
        (np.array(data, object) if name == "object" else np.frombuffer(data, name)).reshape(shape)
        for name, shape, data in packed
    ]


class _Server:
    def start(self, names: list[str]) -> str | None:
        """The name and version of the first of these runtimes that is installed."""
        for name in names:
            if importlib.util.find_spec(PACKAGES[name]):
                home = "tensorflow.lite.python" if name == "tensorflow" else PACKAGES[name]  # of tf.lite.Interpreter
                self.runtime = importlib.import_module(f"{home}.interpreter")
                self.open = self.runtime.Interpreter
                if importlib.util.find_spec(genai := f"{PACKAGES[name]}.pywrap_genai_ops"):
                    registerers = [importlib.import_module(genai).GenAIOpsRegisterer]
                    self.open = functools.partial(self.runtime.InterpreterWithCustomOps, registerers)
                return f"{name} {getattr(sys.modules[PACKAGES[name]], '__version__', '')}".strip()
        return None

    def load(self, content: bytes, kernels: str, threads: int) -> None:
        self.interpreter = self.open(
            model_content=content,
            num_threads=threads,
            experimental_op_resolver_type=self.runtime.OpResolverType[kernels],
        )

    def allocate(self) -> None:
        self.interpreter.allocate_tensors()

    def invoke(self, packed: Any) -> Any:
        return pack(invoke(self.interpreter, unpack(packed)))

    def time(self, seconds: float, most: int) -> list[int]:
        return time_invokes(self.interpreter, seconds, most)


def _serve(connection: Connection) -> None:
    server = _Server()
    while True:
        try:
            method, arguments = pickle.loads(connection.recv_bytes())
        except EOFError:
            return
        answer: tuple[Any, str | None]
        try:
            answer = getattr(server, method)(*arguments), None
        except Exception as error:
            answer = None, " ".join(str(error).split()) or type(error).__name__
        connection.send_bytes(pickle.dumps(answer, 4))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
