"""A program for LiteRT's `CompiledModel` that prints what each call gives, or its kind of error."""

import dataclasses
import inspect
import sys
from pathlib import Path

import numpy as np
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.cpu_kernel_mode import CpuKernelMode
from ai_edge_litert.environment import Environment, EnvironmentOptions
from ai_edge_litert.hardware_accelerator import HardwareAccelerator
from ai_edge_litert.options import CpuOptions, GpuOptions, Options
from ai_edge_litert.tensor_buffer import TensorBuffer

from litejit.models import ModelBuilder, Spec, one_op

host = TensorBuffer.create_from_host_memory


def show(call, *arguments, **keywords):
    try:
        result = call(*arguments, **keywords)
    except (RuntimeError, ValueError, TypeError) as error:
        result = next(kind for kind in (RuntimeError, ValueError, TypeError) if isinstance(error, kind))
    if isinstance(result, TensorBuffer):
        result = result.get_tensor_details()
    is_opaque = isinstance(result, CompiledModel | Environment)
    print(f"line {inspect.stack()[1].lineno}:", type(result).__name__ if is_opaque else repr(result))


def rows(name):
    return Spec([1, 4], name=name, signature=[-1, 4])


def sum_and_difference(has_signatures):
    builder = ModelBuilder()
    x, y = builder.input(rows("x")), builder.input(rows("y"))
    difference, total = builder.op("SUB", [x, y], rows("difference")), builder.op("ADD", [x, y], rows("sum"))
    builder.output(total, difference)
    if has_signatures:
        builder.signature("both", {"m": y, "z": x}, {"a": difference, "b": total})
        other = builder.subgraph()
        state, step = other.input(rows("state")), other.input(rows("step"))
        other.output(advanced := other.op("ADD", [state, step], rows("advanced")))
        other.signature("advance", {"state": state, "step": step}, {"state": advanced})
    return builder.build()


def floats(*values):
    return np.array(values, np.float32)


def aligned(count):
    raw = np.zeros(count + 16, np.float32)
    return raw[-raw.ctypes.data % 64 // 4 :][:count]


def read(buffers, count=4):
    return [buffer.read(count, np.float32).tolist() for buffer in buffers]


def describe_and_run(model):
    show(model.get_signature_list)
    show(model.is_fully_accelerated)
    for index in range(model.get_num_signatures()):
        key = model.get_signature_by_index(index)["key"]
        show(model.get_signature_by_index, index)
        show(model.get_signature_index, key)
        show(model.get_input_tensor_details, key)
        show(model.get_output_tensor_details, key)
        show(model.get_input_buffer_requirements, 1, index)
        show(model.get_output_buffer_requirements, 0, index)
        inputs, outputs = model.create_input_buffers(index), model.create_output_buffers(index)
        inputs[0].write(floats(1, 2, 3, 4))
        inputs[1].write(floats(10, 20, 30, 40).reshape(2, 2).T)
        model.run_by_index(index, inputs, outputs)
        show(read, outputs)
    for key in ("", "none"):
        show(model.get_signature_index, key)
        show(model.get_input_tensor_details, key)


def run_by_name(model):
    state, step, other = (model.create_input_buffer_by_name("advance", "state") for _ in range(3))
    state.write(floats(0, 0, 0, 0))
    step.write(floats(1, 2, 3, 4))
    for source, target in ((state, state), (state, state), (state, other), (other, state)):
        model.run_by_name("advance", {"state": source, "step": step, "extra": step}, {"state": target})
        show(read, [target])
    show(model.run_by_name, "advance", {"state": state}, {"state": other})
    show(read, [other])
    show(model.run_by_name, "advance", {"state": state, "step": step}, {})
    show(model.run_by_name, "none", {}, {})
    show(model.run_by_index, 1, [state], [other])
    show(model.run_by_index, 1, [state, step], [other, other])
    show(model.run_by_index, 9, [], [])
    show(model.run_by_index, 1, [state, host(floats(1, 2, 3, 4))], [other])
    show(model.run_by_index, 1, [state, step], [host(floats(1, 2))])
    show(model.run_by_index, 1, [state, step], [host(memory := aligned(6))])
    show(memory.tolist)
    show(model.create_output_buffer_by_name, "advance", "step")
    show(model.get_input_buffer_requirements, 2)
    other.destroy()
    show(other.destroy)
    show(other.read, 1, np.float32)
    show(model.run_by_index, 1, [state, step], [other])


def resize(model):
    small, outputs = model.create_input_buffers(0), [host(aligned(8)), host(aligned(8))]
    for shape in ([2, 5], [4], [], [-1, 4], [1.5, 4], [0, 4], [2, 4]):
        show(model.resize_input_tensor, 0, shape)
    show(model.resize_input_tensor, 2, [1, 4])
    show(model.resize_input_tensor_by_name, "both", "x", [1, 4])
    show(model.resize_input_tensor_by_name, "none", "z", [1, 4])
    show(model.resize_input_tensor_by_name, "both", "m", [2, 4])
    show(model.get_output_tensor_details, "both")
    large = model.create_input_buffers(0)
    for inputs, count in ((large, 8), (small, 4), (large, 8)):
        for at, buffer in enumerate(inputs):
            buffer.write(np.arange(count, dtype=np.float32) * (at + 2))
        model.run_by_index(0, inputs, outputs)
        show(read, outputs, count)
        show(model.get_input_tensor_details, "both")
    show(model.resize_input_tensor, 0, [2, 5], strict=False)
    show(model.create_output_buffers, 0)


def buffers():
    for array in (
        np.ones((2, 3), "f2"),
        np.ones(2, "i8"),
        np.ones(0, "?"),
        np.ones(2, "i2"),
        [1],
        floats(1, 2, 3)[::2],
    ):
        show(host, array)
    for memory in (aligned(5)[:4], aligned(5)[1:]):
        buffer = host(memory)
        for array in (floats(1, 2, 3, 4), floats(9), np.uint8([0, 0]), np.ones(5, "f4"), np.ones(1), np.ones(1, ">f4")):
            show(buffer.write, array)
        show(memory.tolist)
    for count, dtype in ((4, "f4"), (5, "f4"), (3, np.uint8), ((2, 2), "f4"), (-1, "f4"), (1, "f8"), (1, "nonsense")):
        show(buffer.read, count, dtype)
    for kind in ("INT4", "INT16", "BOOL", "COMPLEX64", "STRING"):
        spec = Spec([3], kind, name="x")
        model = CompiledModel.from_buffer(one_op("RESHAPE", [spec, np.int32([3])], spec))
        show(model.get_input_buffer_requirements, 0)
        show(model.create_input_buffer_by_name, "", "x")
    words = np.array([b"ab", b"c"])
    model = CompiledModel.from_buffer(one_op("GATHER", [words, Spec([1], "int32")], Spec([1], "STRING")))
    model.run_by_index(0, [host(np.int32([0]))], [text := host(np.zeros(16, np.uint8))])
    show(text.read, 16, np.uint8)


def options(path):
    for kind in (HardwareAccelerator, CpuKernelMode):
        show(repr, dict(kind.__members__))
    for kind in (CpuOptions, GpuOptions, EnvironmentOptions):
        show(dataclasses.asdict, kind())
    chosen = Options.create()
    chosen.cpu_options.num_threads, chosen.cpu_options.kernel_mode = 2, CpuKernelMode.REFERENCE
    show(CompiledModel.from_file, path, options=chosen)
    show(CompiledModel.from_file, path, HardwareAccelerator.CPU, options=chosen)
    for flags in (0, HardwareAccelerator.NPU, HardwareAccelerator.NPU | HardwareAccelerator.CPU):
        show(CompiledModel.from_file, path, HardwareAccelerator(flags))
    show(CompiledModel.from_file, path + ".gone")
    show(CompiledModel.from_buffer, b"no model")
    show(Environment.create, EnvironmentOptions(), runtime_path=".")
    show(Environment.create, ".", runtime_path=".")
    with Environment.create() as environment, CompiledModel.from_file(path, environment=environment) as model:
        show(lambda: model.environment is environment)
    show(CompiledModel.from_file, path, environment=environment)


if __name__ == "__main__":
    Path("model.tflite").write_bytes(sum_and_difference(True))
    describe_and_run(CompiledModel.from_buffer(sum_and_difference(False)))
    for part in (describe_and_run, run_by_name, resize):
        part(CompiledModel.from_file("model.tflite"))
    buffers()
    options("model.tflite")
    for kind in (CompiledModel, TensorBuffer, Environment):
        for name, member in sorted(vars(kind).items()):
            if name[0] != "_" and not isinstance(member, property):
                parameters = inspect.signature(getattr(kind, name)).parameters.values()
                print(
                    name, [(p.name, p.default) for p in parameters if p.name not in ("custom_ops", "seed", "precision")]
                )
    print(CompiledModel.__module__, file=sys.stderr)
