"""The two integer forms of a full LSTM. Scales combine in float32 wherever they do in LiteRT, to round alike."""

import math
from collections.abc import Sequence

import numpy as np

from ...ir.values import nonzero_scale, scale_or_zero
from ...jit import Array, padded_copy
from ...kernels.maths.multipliers import fixed_point_multiplier
from ...kernels.recurrent import lstm_integer
from ...kernels.recurrent.lstm import OUTPUT, LstmCell, Peephole, lstm_step
from ...kernels.recurrent.lstm_integer import GateScaling, HiddenScaling, NormScaling
from ...kernels.recurrent.product import Fixed, Narrowing
from ...kernels.recurrent.sequence import Projection
from ...opkit import Tensor
from . import weights
from .layer import Pass
from .lstm_layer import FILE_ORDER, Lstm
from .weights import Gates, Layout

_UNBOUNDED = 2**31 - 1


def scales_of(tensors: Gates) -> Array:
    return np.array([0 if tensor is None else scale_or_zero(tensor) for tensor in tensors], np.float32)


def _divided(reals: Array, scales: Array) -> Array:
    """A scale of 0 saturates all but 0."""
    return np.where(reals == 0, reals, reals / scales)


def integer_bits(tensor: Tensor, allowed: range) -> int:
    """Of an int16 tensor whose scale is a power of two."""
    exact = math.log2(tensor.scale) + 15
    if abs(exact - round(exact)) >= 1e-3 or round(exact) not in allowed:
        wanted = f"2^{allowed[0] - 15}" + f" or a larger power of two up to 2^{allowed[-1] - 15}" * (len(allowed) > 1)
        raise ValueError(f"the cell state {tensor!r} has the scale {tensor.scale}; it must be {wanted}")
    return round(exact)


def _clip_steps(clip: float, tensor: Tensor, most: int) -> int:
    """0 means that there is no clip."""
    return int(np.minimum(np.float32(clip) / np.float32(scale_or_zero(tensor)), most)) if clip else 0


def _memory_bounds(steps: int) -> tuple[int, int]:
    return (-steps, steps) if steps else (-(2**15), 2**15 - 1)


class _IntegerLstm(Lstm):
    def _gate_reals(self, gate_scales: Array, recurrent_scales: Array) -> tuple[Array, Array]:
        """What takes the input's and the state's sums to these scales."""
        return (
            _divided(scales_of(self.inputs[0][0]) * scales_of([self.source.tensor]), gate_scales),
            _divided(scales_of(self.recurrent) * scales_of([self.state_tensor]), recurrent_scales),
        )

    def _project(self, layout: Layout, hidden_type: type, hidden_scale: float, hidden_zero_point: int) -> Projection:
        real = _divided(scales_of([self.projection]) * np.float32(hidden_scale), scales_of([self.state_tensor]))
        steps = _clip_steps(self.projection_clip, self.node.output, 127)
        fixed = weights.fixed(self.projection_layout, hidden_zero_point, real)
        if hidden_type == np.int16:  # LiteRT sums these in 64 bits, and keeps 16 bits of the multiplier for that
            reduced = np.minimum((fixed.multipliers.astype(np.int64) + 2**15) >> 16, 2**15 - 1) << 16
            fixed = fixed._replace(multipliers=padded_copy(reduced, np.int32), nudge=0)
        bounds = (-steps, steps) if steps else (-128, 127)
        return self.project(layout, hidden_type, self.state_tensor.zero_point, bounds, fixed)


class Lstm16(_IntegerLstm):
    """8x8 to 16 bits. The intermediates are the four gates before their layer norm, and the hidden values."""

    @np.errstate(all="ignore")
    def build(self) -> Pass:
        *gates, hidden = self.node.intermediates
        bits = integer_bits(self.memory_tensor, range(7))
        arithmetic = lstm_integer.fixed_point(bits)
        layout = self.layout(arithmetic.lanes)
        gate_scales = np.full(self.count, 2**-12, np.float32)
        if self.norms:
            gate_scales[:] = scales_of([gates[at] for at in FILE_ORDER[: self.count]])
        input_reals, state_reals = self._gate_reals(gate_scales, gate_scales)
        inputs = self.input_matrix(layout, 0, weights.fixed(layout, self.source.tensor.zero_point, input_reals))
        recurrent = self.recurrent_matrix(layout, weights.fixed(layout, self.state_tensor.zero_point, state_reals))

        zero_point = int(np.clip(hidden.zero_point, -128, 127))
        zero_point = -zero_point if self.projection else zero_point  # LiteRT negates it ahead of a projection
        cell = LstmCell(
            self.memory,
            *layout,
            _memory_bounds(_clip_steps(self.cell_clip, self.memory_tensor, 2**15 - 1)),
            self._peephole(layout, 2.0 ** (bits - 15), gate_scales) if self.peepholes else None,
            self.norm(layout, self._norm_scaling()) if self.norms else None,
            HiddenScaling(*fixed_point_multiplier(float(np.float32(2**-30 / nonzero_scale(hidden)))), zero_point),
        )
        projection = self._project(layout, np.int8, scale_or_zero(hidden), zero_point) if self.projection else None
        return Pass([inputs], recurrent, self.state, lstm_step(arithmetic), cell, projection)

    def _norm_scaling(self) -> NormScaling:
        scales = scales_of(self.norms)
        multipliers, shifts = weights.per_gate(scales * 2**12)
        return NormScaling(multipliers, shifts, padded_copy(np.maximum(1, 10000 * scales), np.int32))

    def _peephole(self, layout: Layout, memory_scale: float, gate_scales: Array) -> Peephole:
        reals = _divided(memory_scale * scales_of(self.peepholes).astype(np.float64), gate_scales)
        scaling = GateScaling(*weights.per_gate(reals.astype(np.float32)))
        if self.outputs >= self.cells:
            return Peephole(self.gate_rows(layout, self.peepholes, np.int16), 0, scaling)
        # LiteRT takes these weights to be as long as the output, and repeats them from the start of the memory of all
        # the batches that it runs together, leaving the rest without. A quantized model's results depend on that.
        together = self.source.batches if self.source.time_major or self.source.tensor.ndim == 2 else 1
        length = (together + 1) * self.cells
        places: list[tuple[int, Tensor | None]] = [
            (gate * length + batch * self.outputs, tensor)
            for gate, tensor in enumerate(self.peepholes)
            for batch in range(together)
        ]
        table = weights.table((self.count, length), np.int16, self.node, places, self.outputs)
        return Peephole(table, self.cells * (together > 1), scaling)


class Lstm8(_IntegerLstm):
    """8x8 to 8 bits. Each gate has three intermediates: its sum, and its input's and its state's products."""

    @np.errstate(all="ignore")
    def build(self) -> Pass:
        if self.count != 3 or not (self.norms and self.projection) or self.peepholes:
            raise ValueError(
                "with 12 intermediates it takes a layer norm and a projection, and no input gate or peephole"
            )
        integer_bits(self.memory_tensor, range(1))
        layout = self.layout(lstm_integer.BY_TABLE.lanes)
        sums, of_input, of_state = ([self.node.intermediates[3 * at + n] for at in FILE_ORDER[:3]] for n in range(3))
        input_reals, state_reals = self._gate_reals(scales_of(of_input), scales_of(of_state))
        state_reals[OUTPUT] = 0  # LiteRT's output gate does not see the state
        inputs = _narrowed(layout, self.source.tensor, input_reals, of_input, sums, _UNBOUNDED)
        recurrent = _narrowed(layout, self.state_tensor, state_reals, of_state, sums, 2**15 - 1)
        clip = _memory_bounds(_clip_steps(self.cell_clip * (self.cell_clip < 1), self.memory_tensor, 2**15 - 1))
        norm = self.norm(layout, padded_copy(scales_of(self.norms)))
        return Pass(
            [self.input_matrix(layout, 0, inputs)],
            self.recurrent_matrix(layout, recurrent),
            self.state,
            lstm_step(lstm_integer.BY_TABLE),
            LstmCell(self.memory, *layout, clip, None, norm, lstm_integer.squashing_tables()),
            self._project(layout, np.int16, 2**-15, 0),
        )


def _narrowed(
    layout: Layout, source: Tensor, reals: Array, products: Sequence[Tensor], sums: Sequence[Tensor], limit: int
) -> Fixed:
    zero_points = np.clip([product.zero_point for product in products], -128, 127)
    low, high = (layout.spread(bound - zero_points, np.int32) for bound in (-128, 127))
    narrowing = Narrowing(low, high, *layout.multipliers(_divided(scales_of(products), scales_of(sums))))
    return Fixed(source.zero_point, *layout.multipliers(reals), limit, narrowing)
