"""The list of passes: switching them off, printing their result, and checking their work."""

import inspect

import numpy as np
import pytest
from commands import litejit as command
from passes import ir_of, skipping
from toy_ops import INT, ints

from litejit import Interpreter
from litejit.compiler.passes import pipeline
from litejit.models import ModelBuilder, Spec
from oracle import run

ROW = Spec([8])


def negated_twice():
    builder = ModelBuilder()
    builder.output(builder.op("NEG", [builder.op("NEG", [builder.input(ROW)], ROW)], ROW))
    return builder.build()


def test_an_unknown_pass_is_refused():
    with skipping("products", "fusion"), pytest.raises(ValueError, match=r"names 'fusion'.*elementwise_chains"):
        Interpreter(model_content=negated_twice())


@pytest.mark.parametrize(
    ("rewrite", "message"),
    [
        (lambda work: work[::-1], "read before it is assigned"),
        (lambda work: work[1:], "read before it is assigned"),
        (lambda work: [work[0], *work], "for the second time"),
    ],
)
def test_checked_mode_catches_a_faulty_pass(monkeypatch, rewrite, message):
    faulty = pipeline.Pass(
        "faulty", "stage", lambda region, _: region._replace(instructions=rewrite(region.instructions))
    )
    monkeypatch.setattr(pipeline, "PASSES", [faulty])
    with pytest.raises(AssertionError, match=message):
        Interpreter(model_content=negated_twice(), debug=True).allocate_tensors()


def test_control_flow_prints_as_regions():
    main, flag = ModelBuilder(), Spec([1], np.bool_)
    test, body, then, otherwise = (main.subgraph() for _ in range(4))
    test.output(test.op("LESS", [test.input(INT), ints(9)], flag))
    then.output(then.op("SQUARE", [then.input(INT)], INT))
    otherwise.output(otherwise.op("ADD", [otherwise.input(INT), ints(1)], INT))
    x, branches = body.input(INT), {"then_subgraph_index": then.index, "else_subgraph_index": otherwise.index}
    body.output(body.op("IF", [body.op("GREATER", [x, ints(1)], flag), x], INT, branches))
    options = {"cond_subgraph_index": test.index, "body_subgraph_index": body.index}
    main.output(main.op("WHILE", [main.input(INT)], INT, options))
    assert ir_of(main.build()) == inspect.cleandoc("""
        given %0 int32[1]
        %1 int32[1] = while %0
          test:
            %2 bool[1] = elementwise lt(%1, 9)
            return %2
          body:
            %3 bool[1] = elementwise gt(%1, 1)
            %4 int32[1] = if %3
              then:
                %5 int32[1] = elementwise square(%1)
                return %5
              otherwise:
                %6 int32[1] = elementwise add(%1, 1)
                return %6
            return %4
        return %1""")
    assert run(main.build(), ints(0))[0] == 16


def test_the_command_prints_the_ir(tmp_path):
    (path := tmp_path / "model.tflite").write_bytes(negated_twice())
    assert "%2 float32[8] = elementwise negate(%1)  # node 1 (NEG)" in command("inspect", path, "--ir").out
