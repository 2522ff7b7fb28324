"""Resource variables and hash tables."""

import numpy as np
import pytest
from movement import ints, native_steps

from litejit import OpError
from litejit.interpreter import Interpreter
from litejit.models import ModelBuilder, Spec
from oracle import assert_matches_peer, peer, run

HANDLE, TABLE = Spec([], "RESOURCE"), Spec([1], "RESOURCE")


def variable(builder, name="state"):
    return builder.op("VAR_HANDLE", [], HANDLE, {"shared_name": name})


def initialised(value):
    main = ModelBuilder()
    init = main.subgraph()
    init.op("ASSIGN_VARIABLE", [variable(init), value], [])
    main.op("CALL_ONCE", [], [], {"init_subgraph_index": init.index})
    return main


def history_model(kept=None, dtype=np.int32, after_a_dynamic_node=False):
    """Appends its input to a variable and returns the result. The variable keeps the last `kept` entries, or all."""
    main = initialised(np.zeros(kept or 1, np.int32).astype(dtype))
    x = main.input(Spec([1], dtype))
    if after_a_dynamic_node:
        x, _ = main.op("UNIQUE", [x], [Spec([1], dtype), Spec([1], np.int32)])
    handle, held = variable(main), Spec([kept or 0], dtype, signature=[kept or -1])
    joined = main.op("CONCATENATION", [main.op("READ_VARIABLE", [handle], held), x], Spec([1], dtype))
    main.op("ASSIGN_VARIABLE", [handle, main.op("SLICE", [joined, [1], [-1]], held) if kept else joined], [])
    main.output(joined)
    return main.build()


def loaded(model, kind=Interpreter):
    interpreter = kind(model_content=model)
    interpreter.allocate_tensors()
    return interpreter


def step(interpreter, values):
    (details,) = interpreter.get_input_details()
    interpreter.resize_tensor_input(details["index"], ints(values.shape))
    interpreter.allocate_tensors()
    interpreter.set_tensor(details["index"], values)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).tolist()


def saved(interpreter):
    states = (node.op.get_state() for node in interpreter._runtime.nodes)
    return [{name: array.copy() for name, array in state.items()} for state in states]


def restore(interpreter, states):
    for node, state in zip(interpreter._runtime.nodes, states, strict=True):
        node.op.set_state(state)


def test_a_streaming_buffer_is_native_and_matches_litert():
    model = history_model(3)
    assert native_steps(model) > 0
    ours, theirs = loaded(model), loaded(model, peer.Interpreter)
    for value in range(1, 6):
        assert step(ours, ints([value])) == step(theirs, ints([value]))
        ours.reset_all_variables()
        theirs.reset_all_variables()


def test_a_variable_may_grow_and_survives_a_resize():
    interpreter = loaded(history_model())
    assert step(interpreter, ints([1])) == [0, 1]
    assert step(interpreter, ints([2, 3])) == [0, 1, 2, 3]
    assert step(interpreter, ints([4])) == [0, 1, 2, 3, 4]


def test_a_variable_holds_strings():
    interpreter = loaded(history_model(1, np.bytes_))
    assert [step(interpreter, np.array([word], object)) for word in (b"a", b"bc")] == [[b"0", b"a"], [b"a", b"bc"]]


def test_a_size_that_the_model_does_not_declare_is_an_error():
    interpreter = loaded(history_model(2))
    assert step(interpreter, ints([1])) == [0, 0, 1]
    assert step(interpreter, ints([2, 3])) == [0, 1, 2, 3]
    with pytest.raises(OpError, match="another size or type than the model reads"):
        step(interpreter, ints([4, 5]))


def test_a_value_is_read_in_the_declared_shape_if_it_fills_it():
    main = initialised(ints([1, 2, 3, 4]))
    before = main.op("READ_VARIABLE", [variable(main)], Spec([2, 2], np.int32))
    main.op("ASSIGN_VARIABLE", [variable(main), Spec([1, 4], np.int32)], [])
    main.output(before)
    ours, theirs = loaded(main.build()), loaded(main.build(), peer.Interpreter)
    for first in (5, 9, 0):
        assert step(ours, ints([[first, 6, 7, 8]])) == step(theirs, ints([[first, 6, 7, 8]]))


def test_int32_ids_name_variables_and_are_part_of_the_state():
    main = ModelBuilder()
    init = main.subgraph()
    for number in (3, 7):
        init.op("ASSIGN_VARIABLE", [ints([number]), ints([number])], [])
    main.op("CALL_ONCE", [], [], {"init_subgraph_index": init.index})
    number = main.input(Spec([1], np.int32))
    total = main.op("ADD", [main.op("READ_VARIABLE", [number], Spec([1], np.int32)), number], Spec([1], np.int32))
    main.op("ASSIGN_VARIABLE", [number, total], [])
    main.output(total)
    ours, theirs, fresh = loaded(main.build()), loaded(main.build(), peer.Interpreter), loaded(main.build())
    for each in (3, 7, 7, 3, 7):
        assert step(ours, ints([each])) == step(theirs, ints([each]))
    fresh.set_state(ours.get_state())
    for each in (3, 7):
        assert step(fresh, ints([each])) == step(theirs, ints([each]))


def test_a_read_keeps_its_value_after_an_assign():
    main = initialised(ints([1, 2]))
    handle = variable(main)
    before = main.op("READ_VARIABLE", [handle], Spec([2], np.int32))
    main.op("ASSIGN_VARIABLE", [handle, main.input(Spec([2], np.int32))], [])
    main.op("ASSIGN_VARIABLE", [variable(main, "other"), ints([9, 9])], [])
    main.output(main.op("PACK", [before, main.op("READ_VARIABLE", [handle], Spec([2], np.int32))], Spec([], np.int32)))
    assert_matches_peer(main.build(), ints([3, 4]))


def test_signatures_share_a_variable():
    writer = ModelBuilder()
    reader = writer.subgraph()
    x = writer.input(Spec([2], np.int32, name="x"))
    writer.op("ASSIGN_VARIABLE", [variable(writer), x], [])
    writer.output(x)
    writer.signature("write", {"x": x}, {"x": x})
    y = reader.op("READ_VARIABLE", [variable(reader)], Spec([2], np.int32, name="y"))
    reader.output(y)
    reader.signature("read", {}, {"y": y})
    interpreter = Interpreter(model_content=writer.build())
    with pytest.raises(OpError, match="read before it is assigned"):
        interpreter.get_signature_runner("read")()
    interpreter.get_signature_runner("write")(x=ints([5, 6]))
    assert interpreter.get_signature_runner("read")()["y"].tolist() == [5, 6]


@pytest.mark.parametrize("kept", [2, None])
@pytest.mark.parametrize("after_a_dynamic_node", [False, True])
def test_state_goes_to_a_fresh_interpreter_and_back_to_the_start(kept, after_a_dynamic_node):
    model = history_model(kept, after_a_dynamic_node=after_a_dynamic_node)
    first, second = loaded(model), loaded(model)
    untouched = saved(first)
    opening = step(first, ints([1]))
    step(first, ints([2]))
    restore(second, saved(first))
    assert step(second, ints([3])) == step(first, ints([3]))
    restore(first, untouched)
    assert step(first, ints([1])) == opening


def table_model(keys, values, default, imports=True):
    main = ModelBuilder()
    init = main.subgraph()
    types = ["STRING" if side.dtype == object else "INT64" for side in (keys, values)]
    options = {"table_id": 7, "key_dtype": types[0], "value_dtype": types[1]}
    table = init.op("HASHTABLE", [], TABLE, options)
    for order in (1, -1) if imports else ():
        init.op("HASHTABLE_IMPORT", [table, keys, values[::order]], [])
    main.op("CALL_ONCE", [], [], {"init_subgraph_index": init.index})
    table = main.op("HASHTABLE", [], TABLE, options)
    main.output(main.op("HASHTABLE_FIND", [table, Spec([1], keys.dtype), default], Spec([1], values.dtype)))
    main.output(main.op("HASHTABLE_SIZE", [table], Spec([1], np.int64)))
    return main.build()


WORDS, NUMBERS = np.array([b"a", b"", b"bcd", b"a"], object), np.array([5, -1, 1 << 40, 7])


def test_tables_match_litert():
    assert_matches_peer(table_model(WORDS, NUMBERS, np.array([-9])), np.array([[b"bcd", b"x"], [b"a", b""]], object))
    assert_matches_peer(table_model(NUMBERS, WORDS, np.array([b"?"], object)), np.array([7, 8, 1 << 40]))


def test_a_table_is_part_of_the_state():
    model = table_model(WORDS, NUMBERS, np.array([-9]))
    first, second = loaded(model), loaded(model)
    found = step(first, WORDS)
    restore(second, saved(first))
    assert step(second, WORDS) == found == [5, -1, 1 << 40, 5]


def test_misused_handles_are_refused():
    with pytest.raises(OpError, match="before anything is imported"):
        run(table_model(WORDS, NUMBERS, np.array([0]), imports=False), WORDS)
    builder = ModelBuilder()
    builder.output(builder.op("HASHTABLE_SIZE", [variable(builder)], Spec([1], np.int64)))
    with pytest.raises(OpError, match="not the handle of a hash table"):
        run(builder.build())
