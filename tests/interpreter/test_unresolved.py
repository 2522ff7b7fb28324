"""The error for ops that nobody supplies."""

import ast
import textwrap
import types

import numpy as np
import pytest

from litejit import Interpreter, OpError
from litejit.models import ModelBuilder, Spec, one_op

ROW = Spec([2, 3], name="row")


def message_for(model):
    with pytest.raises(RuntimeError, match=r"^Encountered unresolved custom op") as caught:
        Interpreter(model_content=model).allocate_tensors()
    return str(caught.value)


def skeleton_of(message):
    return textwrap.dedent(message[message.index("\n    import numpy") :])


def test_a_builtin_is_not_called_a_custom_op():
    main = ModelBuilder()
    main.output(main.op("STABLEHLO_DOT_GENERAL", [ROW, ROW], ROW))
    with pytest.raises(RuntimeError, match=r"^Encountered unresolved builtin op: STABLEHLO_DOT_GENERAL\.\n"):
        Interpreter(model_content=main.build()).allocate_tensors()
    main.output(main.op("Mine", [ROW], ROW))
    first_line = message_for(main.build()).splitlines()[0]
    assert first_line.endswith("custom op: Mine. Encountered unresolved builtin op: STABLEHLO_DOT_GENERAL.")


def test_it_lists_every_missing_op_once_with_what_it_takes():
    main = ModelBuilder()
    callee = main.subgraph()
    callee.output(callee.op("Inner", [callee.input(ROW)], ROW, {"mode": "fast", "T": np.float32}, form="flex"))
    weights = Spec.constant(np.ones(4, np.int8), name="w", scale=0.5)
    x = main.op("Outer", [main.input(ROW), None, weights], ROW, {"sizes": [1, 2]})
    x = main.op("Raw", [main.op("Outer", [x], ROW)], ROW, b"\x01\x02\x03", version=2)
    main.output(main.op("STABLEHLO_COMPOSITE", [x], ROW, {"decomposition_subgraph_index": callee.index}))
    lines = [line.strip() for line in message_for(main.build()).splitlines()]
    assert lines[0].endswith(": Outer, Raw, FlexInner.")
    assert set(lines) >= {
        "node 0 (Outer), version 1, and 1 more like it",
        "input 0: 'row' float32 [2, 3]",
        "input 1: left out",
        "input 2: 'w' int8 [4], quantized, constant",
        "option sizes: (1, 2)",
        "def op1(x0, x1=None, x2=None, *, sizes, node):",
        "node 2 (Raw), version 2",
        r"options: 3 raw bytes, b'\x01\x02\x03'",
        "node 0 (FlexInner) of subgraph 1, version 1",
        "option mode: 'fast'",
    }


HOSTILE = "Op\")\nprint('ran')\n\x1b[2J'''\\"


@pytest.mark.parametrize("inputs", [0, 1, 30])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Plain", None),
        ("Raw", b"\xff" * 5000),
        (HOSTILE, {HOSTILE: HOSTILE, "a=print()": 1, "class": 2, "x0": 3, "node": 4, "fine": list(range(5000))}),
    ],
    ids=["plain", "raw", "hostile"],
)
def test_the_skeleton_resolves_the_op_and_the_models_text_stays_text(name, options, inputs):
    model = one_op(name, [Spec([1], name=HOSTILE)] * inputs, ROW, options)
    message = message_for(model)
    assert all(line.isprintable() and len(line) < 200 for line in message.split("\n"))
    calls = [node.func.id for node in ast.walk(ast.parse(skeleton_of(message))) if isinstance(node, ast.Call)]
    assert calls == ["custom_op"]
    module = types.ModuleType("pasted")
    exec(skeleton_of(message), vars(module))
    interpreter = Interpreter(model_content=model, custom_ops=module)
    interpreter.allocate_tensors()
    with pytest.raises(OpError, match="NotImplementedError"):
        interpreter.invoke()


@pytest.mark.parametrize(("name", "accelerator"), [("edgetpu-custom-op", "Edge TPU"), ("ethos-u", "Ethos-U")])
def test_a_file_for_an_accelerator_needs_its_original(name, accelerator):
    message = message_for(one_op(name, [ROW], ROW, b"\0" * 100))
    assert accelerator in message and "original .tflite" in message and "@custom_op" not in message
