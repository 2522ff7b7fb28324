import pickle

import numpy as np
import pytest
from ai_edge_litert import pywrap_genai_ops

from litejit import Limits, OpError
from litejit.interpreter import Interpreter, InterpreterWithCustomOps
from litejit.models import ModelBuilder, Spec, one_op
from oracle import peer, random_array

SLOTS, ENTRY = 6, (2, 13)
CACHE = Spec((1, SLOTS, *ENTRY))


def both(model):
    registerers = [pywrap_genai_ops.GenAIOpsRegisterer]
    return [
        each(registerers, model_content=model) for each in (InterpreterWithCustomOps, peer.InterpreterWithCustomOps)
    ]


def entries(seed, count, names=("keys", "values")):
    rng = np.random.default_rng(seed)
    return {name: random_array(rng, (1, count, *ENTRY), np.float32) for name in names}


def decoder(slots=SLOTS):
    """Two layers, and two signatures that share them. One layer's caches are outputs, and one's are joined."""
    main = ModelBuilder()
    for key, graph, count in (("prefill", main, 3), ("decode", main.subgraph(), 1)):
        positions = graph.input(Spec([count], np.int64, name=f"{key} positions"))
        keys, values = (graph.input(Spec((1, count, *ENTRY), name=f"{key} {side}")) for side in "kv")
        options = {"kv_cache_max": slots, "num_layers": 2}
        first = graph.op("odml.update_kv_cache", [positions, keys, values], [CACHE, CACHE], options)
        second = graph.op(
            "odml.update_kv_cache", [positions, values, keys], [CACHE, CACHE], options | {"layer_index": 1}
        )
        outputs = [*first, graph.op("CONCATENATION", second, Spec((2, SLOTS, *ENTRY)))]
        graph.output(*outputs)
        graph.signature(key, {"positions": positions, "keys": keys, "values": values}, dict(zip("abc", outputs)))
    return main.build()


def step(interpreter, position, key="decode"):
    count = 3 if key == "prefill" else 1
    inputs = {"positions": position + np.arange(count), **entries(position % 100, count)}
    return interpreter.get_signature_runner(key)(**inputs)


def test_signatures_share_a_cache_that_slides_as_in_litert():
    ours, theirs = both(decoder())
    for call in [(0, "prefill"), (3,), (4,), (4,), (5,), (6,), (9,), (7,), (15,), (1, "prefill"), (5, "prefill")]:
        np.testing.assert_equal(step(ours, *call), step(theirs, *call))
    for interpreter in (ours, theirs):
        with pytest.raises(RuntimeError, match="before"):
            step(interpreter, 9)


def test_any_later_position_lands_in_the_last_slot():
    interpreter = Interpreter(model_content=decoder())
    for position in (1000, 2**63 - 1):
        np.testing.assert_array_equal(step(interpreter, position)["a"][:, -1:], entries(position % 100, 1)["keys"])
    with pytest.raises(OpError, match="before the oldest entry"):
        step(interpreter, -(2**63))


def test_the_cache_is_saved_restored_and_reset():
    interpreter = InterpreterWithCustomOps(["GenAIOpsRegisterer"], model_content=decoder())
    empty, first = interpreter.get_state(), step(interpreter, 0, "prefill")
    step(interpreter, 7)
    state, pickled = interpreter.get_state(), pickle.dumps(interpreter)
    assert sorted(state) == ["cache 0", "cache 1"]
    expected, fresh = step(interpreter, 9), Interpreter(model_content=decoder())
    for each in (interpreter, fresh):
        each.set_state(state)
    for each in (interpreter, fresh, pickle.loads(pickled)):
        np.testing.assert_equal(step(each, 9), expected)
    interpreter.reset_all_variables()
    fresh.set_state(empty)
    for each in (interpreter, fresh):
        np.testing.assert_equal(step(each, 0, "prefill"), first)
        step(each, 0)


def test_a_resize_keeps_the_cache():
    interpreter = Interpreter(model_content=decoder())
    decode = interpreter.get_signature_runner("decode")
    for start, count in ((0, 2), (2, 0), (2, 4)):
        result = decode(positions=start + np.arange(count), **entries(start, count))
    np.testing.assert_array_equal(result["a"], np.concatenate([entries(0, 2)["keys"], entries(2, 4)["keys"]], 1))
    with pytest.raises(OpError, match="more entries than the cache's 6"):
        decode(positions=np.arange(7), **entries(0, 7))


def test_a_cache_counts_against_the_limit():
    with pytest.raises(OpError, match="arena_bytes"):
        Interpreter(model_content=decoder(1 << 15), limits=Limits(arena_bytes=1 << 22)).allocate_tensors()


def external(interpreter, positions):
    interpreter.allocate_tensors()
    inputs = [*entries(0, SLOTS).values(), np.array(positions, np.int32), *entries(1, 3).values()]
    for details, values in zip(interpreter.get_input_details(), inputs):
        interpreter.set_tensor(details["index"], values)
    interpreter.invoke()
    return [interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()]


def test_an_external_cache_matches_litert():
    inputs = [CACHE, CACHE, Spec([3], np.int32), *[Spec((1, 3, *ENTRY))] * 2]
    ours, theirs = both(one_op("odml.update_external_kv_cache", inputs, [CACHE, CACHE]))
    for positions in ([0, 1, 2], [1, 3, 5], [4, 0, 0], [2, 2, 3], [3, -1, 9], [-2, 0, 1]):
        np.testing.assert_equal(external(ours, positions), external(theirs, positions))
    np.testing.assert_equal(external(ours, [-1, -1, -1]), list(entries(0, SLOTS).values()))
    with pytest.raises(OpError, match="beyond the end of the cache"):
        external(ours, [4, 5, 6])
