"""Models and ops with streams and state. A stored pickle names the ops here, so they must keep their names."""

import numpy as np

from litejit import Interpreter, Op, custom_op, kernel, state_array
from litejit.models import ModelBuilder, Spec
from litejit.tools.peer.worker import invoke

SEEDS = {"seed": 11, "seed2": 12}
UNSEEDED = {"seed": 0, "seed2": 0}
X = np.float32([1, -2, 3, 0.5])


@custom_op("Jitter")
class Jitter(Op):
    """Adds noise from a generator of its own, which it can save."""

    def init(self, options):
        self.reseed(np.random.SeedSequence().entropy % 2**64, 0)

    def reseed(self, key, counter):
        self.place = np.array([key, counter % 2**64, counter >> 64], np.uint64)

    def prepare(self, node):
        node.output.resize(node.inputs[0].shape)

    def eval(self, node):
        x = node.inputs[0].data
        node.output.assign(x + np.random.default_rng(self.place).random(x.shape, np.float32))
        self.place[1:2] += np.uint64(1)

    def get_state(self):
        return {"place": self.place}

    def set_state(self, state):
        self.place[:] = state["place"]


@kernel
def _accumulate(x, total, out):
    for at in range(x.size):
        total[at] += x[at]
        out[at] = total[at]


@custom_op("Total")
class Total(Op):
    """A running sum, whose state exists only once it is prepared."""

    def prepare(self, node):
        (x,) = node.require(1)
        node.output.resize(x.shape)
        if not hasattr(self, "total") or self.total.size != x.size:
            self.total = state_array(x.size, np.float32)
        node.run(_accumulate, x.flat, self.total, node.output.flat)

    def get_state(self):
        return {"total": self.total}

    def set_state(self, state):
        self.total[:] = state["total"]


OPS = [Jitter, Total]


def opened(model, **options):
    return Interpreter(model_content=model, custom_ops=OPS, **options)


def runs(interpreter, *inputs, times=1):
    """The outputs of some invokes, as lists."""
    return [[output.tolist() for output in invoke(interpreter, list(inputs))] for _ in range(times)]


def uniform(graph, size=4, options=SEEDS, name="RANDOM_UNIFORM"):
    return graph.op(name, [np.int32([size])], Spec([size]), options)


def handle(graph, name):
    return graph.op("VAR_HANDLE", [], Spec([], "RESOURCE"), {"shared_name": name})


def initialise(main, **values):
    init = main.subgraph()
    for name, value in values.items():
        init.op("ASSIGN_VARIABLE", [handle(init, name), value], [])
    main.op("CALL_ONCE", [], [], {"init_subgraph_index": init.index})
    return init


def next_seed(graph, variable):
    """What a Keras seed generator converts to."""
    state = graph.op("READ_VARIABLE", [variable], Spec([2], np.int64))
    graph.op("ASSIGN_VARIABLE", [variable, graph.op("ADD", [state, np.int64([0, 1])], Spec([2], np.int64))], [])
    return graph.op("CAST", [graph.op("FLOOR_MOD", [state, np.int64(2**31 - 2)], Spec([2], np.int64))], Spec([2], "i4"))


def stateless(graph, seed, size=4):
    key, counter = graph.op("StatelessRandomGetKeyCounter", [seed], [Spec([1], np.uint64), Spec([2], np.uint64)], {})
    return graph.op("StatelessRandomUniformV2", [np.int32([size]), key, counter, np.int32(1)], Spec([size]), {})


def repeat(main, body, values, specs, times=3):
    """A WHILE whose `body(graph, *values)` returns the new values."""
    test, inner = main.subgraph(), main.subgraph()
    specs = [Spec([], np.int32), *specs]
    test.output(test.op("LESS", [[test.input(spec) for spec in specs][0], np.int32(times)], Spec([], bool)))  # noqa: RUF015
    count, *state = map(inner.input, specs)
    inner.output(inner.op("ADD", [count, np.int32(1)], specs[0]), *body(inner, *state))
    options = {"cond_subgraph_index": test.index, "body_subgraph_index": inner.index}
    return main.op("WHILE", [np.int32(0), *values], specs, options)[1:]


def rnn(main, x):
    """Its hidden state is a variable tensor."""
    row, eye = main.op("RESHAPE", [x, [1, 4]], Spec([1, 4])), np.eye(4, dtype=np.float32)
    return main.op("RNN", [row, eye, eye / 2, np.zeros(4, np.float32), Spec([1, 4], variable=True)], Spec([1, 4]))


def sources(size=4):
    """No input, and an output for each kind of stream. The seeds in the file are all the same."""
    main = ModelBuilder()
    initialise(main, first=np.int64([7, 0]), second=np.int64([7, 0]))
    main.output(uniform(main, size), uniform(main, size), uniform(main, size, UNSEEDED))
    main.output(uniform(main, size, name="RandomUniform"), uniform(main, size, name="FlexRandomUniform"))
    main.output(*(uniform(main, size, None, "RandomUniform") for _ in range(2)))
    main.output(*(stateless(main, next_seed(main, handle(main, name)), size) for name in ("first", "second")))
    main.output(*(main.op("Jitter", [np.zeros(size, np.float32)], Spec([size])) for _ in range(2)))
    return main.build()


def everything(dynamic=False):
    """From x [4]: streams, a seed variable, a sum in a variable, a variable tensor, a table and users' ops.

    With `dynamic`, a shape depends on data, so the nodes after it are prepared during the first invoke.
    """
    main = ModelBuilder()
    init = initialise(main, seed=np.int64([7, 0]), sum=np.zeros(4, np.float32))
    table = {"table_id": 1, "key_dtype": "INT64", "value_dtype": "STRING"}
    words = np.array([b"zero\0", b""], object)
    init.op("HASHTABLE_IMPORT", [init.op("HASHTABLE", [], Spec([1], "RESOURCE"), table), np.int64([0, 1]), words], [])
    x = main.input(Spec([4], name="x"))
    if dynamic:
        x, _ = main.op("UNIQUE", [x], [Spec([4]), Spec([4], np.int32)])
    noisy = main.op("ADD", [x, uniform(main)], Spec([4]))
    noisy = main.op(
        "Jitter",
        [main.op("ADD", [noisy, stateless(main, next_seed(main, handle(main, "seed")))], Spec([4]))],
        Spec([4]),
    )
    total = main.op("ADD", [main.op("READ_VARIABLE", [handle(main, "sum")], Spec([4])), noisy], Spec([4]))
    main.op("ASSIGN_VARIABLE", [handle(main, "sum"), total], [])
    lookup = [main.op("HASHTABLE", [], Spec([1], "RESOURCE"), table), np.int64([0, 1, 2]), np.array([b"?"], object)]
    main.output(total, rnn(main, noisy), main.op("Total", [noisy], Spec([4])))
    main.output(main.op("HASHTABLE_FIND", lookup, Spec([3], "STRING")))
    return main.build()


def dropout():
    """From x [4]: the scores of a dense layer with Keras dropout on its input, and a class that is drawn from them."""
    main, rng = ModelBuilder(), np.random.default_rng(0)
    initialise(main, seed=np.int64([7, 0]))
    hidden = main.op("TANH", [main.input(Spec([4], name="x"))], Spec([4]))
    mask = main.op(
        "GREATER", [stateless(main, next_seed(main, handle(main, "seed"))), np.float32(0.5)], Spec([4], bool)
    )
    kept = main.op("SELECT_V2", [mask, hidden, np.float32(0)], Spec([4]))
    noisy = main.op("RESHAPE", [main.op("ADD", [kept, uniform(main)], Spec([4])), [1, 4]], Spec([1, 4]))
    logits = main.op("FULLY_CONNECTED", [noisy, rng.standard_normal((3, 4), np.float32), None], Spec([1, 3]))
    main.output(main.op("SOFTMAX", [logits], Spec([1, 3], name="scores")))
    main.output(main.op("MULTINOMIAL", [logits, np.int32(2)], Spec([1, 2], np.int32, name="classes"), UNSEEDED))
    return main.build()


def send_runs(interpreter, connection):
    connection.send(runs(interpreter))
