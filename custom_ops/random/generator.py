"""What `tf.random.Generator.binomial` converts to: its own op, and the variable's ops in TensorFlow's form."""

import math

import numpy as np

from ...builtin_ops import resources
from ...builtin_ops.movement.operands import ANY
from ...builtin_ops.random.checks import BLOCKS_PER_VALUE, FLOATS, INDICES, require_type
from ...jit import View
from ...kernels.random import philox
from ...kernels.random.batches import batch_shape
from ...kernels.random.generator_state import require_philox_state
from ...kernels.random.runner import Stream
from ...opkit import Node, Op, Options, Trait, define
from .distributions import draw_binomial


class _VarHandle(resources.VarHandle):
    def init(self, options: Options) -> None:
        names = options.get("container", ""), options.get("shared_name", "")
        if not all(isinstance(name, str) for name in names):
            raise ValueError("the options 'container' and 'shared_name' must be strings")
        self.key = resources.Variable, *names


class _StatefulBinomial(Op):
    def prepare(self, node: Node) -> None:
        handle, alg, *others = node.require(5)
        require_type(alg, INDICES)
        alg.require_rank(0)
        sampler, (out, *parameters), _ = draw_binomial(node, *others)
        variable = resources.variable_of(handle)
        self.buffer = variable.buffer((3,), np.dtype(np.int64))
        state = View.of(self.buffer.array).retyped(np.uint64)
        counter, key = state.window(0, 2), state.window(2, 1)
        node.run(require_philox_state, alg.flat, variable.holder, self.buffer.number)
        sampler(node, Stream(key.readonly, counter.readonly), out, *parameters)
        laws = math.prod(batch_shape(out.shape, parameters))
        node.run(philox.skip, counter, np.uint64(50 * BLOCKS_PER_VALUE * (out.size + 3 * laws)))


OPS = [
    define("StatefulRandomBinomial", _StatefulBinomial, types=", ".join((*FLOATS, *INDICES)), traits=Trait.STATEFUL),
    define("VarHandleOp", _VarHandle, traits=Trait.STATEFUL),
    define("ReadVariableOp", resources.ReadVariable, types=ANY, traits=Trait.STATEFUL),
    define("AssignVariableOp", resources.AssignVariable, types=ANY, traits=Trait.STATEFUL),
]
