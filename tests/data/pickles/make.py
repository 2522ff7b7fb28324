"""Wrote 0.1.0.pickle under litejit 0.1.0. Later releases must read that file as it is, so never write it again."""

import dataclasses
import pickle
import sys

import cloudpickle
import numpy as np

import litejit
from litejit import Op, custom_op, kernel, random, state_array
from litejit.interpreter import Delegate, Interpreter, load_delegate
from litejit.models import ModelBuilder, Spec, one_op

X = np.array([[1, 4, 2, 3]], np.float32)


@custom_op("Scale", shape=lambda x, **_: x.shape, pure=True)
def scale(x, *, by=1.0):
    return x * np.float32(by)


@kernel
def accumulate(x, total, out):
    for at in range(x.size):
        total[at] += x[at]
        out[at] = total[at]


@custom_op("Total")
class Total(Op):
    def init(self, options):
        self.total = state_array(4, np.float32)

    def prepare(self, node):
        node.output.resize(node.inputs[0].shape)
        node.run(accumulate, node.inputs[0].flat, self.total, node.output.flat)

    def get_state(self):
        return {"total": self.total}

    def set_state(self, state):
        self.total[:] = state["total"]


class Labelled(Interpreter):
    label = None


def model(*names):
    builder = ModelBuilder()
    x = y = builder.input(Spec([1, 4], name="x"))
    for name, options in names:
        y = builder.op(name, [y], Spec([1, 4]), options)
    builder.output(y)
    builder.signature("main", {"x": x}, {"y": y})
    return builder.build()


def caught(action):
    try:
        action()
    except litejit.OpError as error:
        return error


softmax = model(("SOFTMAX", {"beta": 1.0}))
noise = one_op("RANDOM_UNIFORM", [np.array([4], np.int32)], Spec([4]), {"seed": 1, "seed2": 2})
labelled = Labelled(model_content=model(("Scale", {"by": 2.0}), ("Total", None)), custom_ops=[scale, Total])
labelled.label = "mine"
runner = labelled.get_signature_runner("main")
runner(x=X)
noisy = Interpreter(model_content=noise, seed=1)
noisy.allocate_tensors()
generator = random.Generator.from_seed(7)
generator.normal([3])
seen = []
Interpreter(
    model_content=model(("Spy", {"by": 2.0})),
    custom_ops=[custom_op("Spy", prepare=lambda node, **_: seen.append(node.options))(lambda x: x)],
).allocate_tensors()

objects = {
    "run": litejit.run(softmax, [X], top=2),
    "sample": litejit.sample(noise, count=3, seed=1),
    "validate": litejit.validate(softmax, [X], every_node=True),
    "inspect": litejit.inspect(softmax),
    "inspect random": litejit.inspect(noise),
    "profile": litejit.profile(softmax, seconds=0.01),
    "bench": litejit.bench(softmax, seconds=0.01, peer=False),
    "compile": dataclasses.replace(litejit.compile(softmax), cache_directory="cache"),
    "names": {name: getattr(litejit, name) for name in litejit.__all__},
    "delegates": (Delegate, load_delegate),
    "resolver type": litejit.OpResolverType.BUILTIN_REF,
    "limits": litejit.Limits(rank=9),
    "random nodes": noisy.get_random_nodes(),
    "state": labelled.get_state(),
    "spec": Spec([1, 4], name="x"),
    "options": seen[0],
    "part": litejit.Part(0, 4, 1),
    "error": caught(Interpreter(model_content=one_op("ADD", [Spec([2]), Spec([3])], Spec([2]))).allocate_tensors),
    "generator": generator,
    "sampler": random.stateless_normal,
    "by value": cloudpickle.dumps((labelled, runner)),  # it holds Python 3.11's bytecode
}
sys.stdout.buffer.write(pickle.dumps(objects))
