"""A subgraph that one control-flow node calls."""

from collections.abc import Hashable, Sequence

from ..ir import Region, Value
from ..jit import Array
from ..jit.lazy import cached_property
from ..opkit import Tensor
from .frame import Frame
from .graph import Graph, zero_of
from .stages import Preparation


class Callee(Graph):
    def _check_arguments(self, arguments: Sequence[Value | Tensor | Array]) -> None:
        expected, given = ([str(each.dtype) for each in side] for side in (self.inputs, arguments))
        if expected != given:
            raise ValueError(f"subgraph {self.index} takes ({', '.join(expected)}) and is given ({', '.join(given)})")

    def inline(self, inputs: Sequence[Value]) -> Region | None:
        self._check_arguments(inputs)
        slots = self.declared.copy()
        for at, value in zip(self.spec.inputs, inputs):
            slots[at] = slots[at].renewed(is_exposed=False)
            slots[at].set_value(value)
        for slot in self.variables:
            if not slot.is_placed:
                slot.allocate(zero_of(slot))
        self.frame = Frame(slots)
        prepared = Preparation(self.order, self.scope, slots, ())
        if not prepared.is_whole or prepared.dynamic:
            return None
        return prepared.region(0, prepared.end)._replace(results=tuple([slot.value for slot in self.outputs]))

    @cached_property
    def _used_inputs(self) -> list[int]:
        """Their positions. A loop's test often ignores the tensor that grows, and then one plan serves it."""
        used = self.order.last_reader
        return [at for at, tensor in enumerate(self.spec.inputs) if tensor in used or self.settings.preserve]

    def call(self, inputs: Sequence[Tensor | Array]) -> list[Array]:
        arrays: list[Array] = []
        key: list[Hashable] = [self]
        for at in self._used_inputs:
            if isinstance(argument := inputs[at], Tensor):
                arrays.append(array := argument.data)
                key.append(id(array) if argument.is_constant else array.shape)
            else:
                arrays.append(argument)
                key.append(argument.shape)
        if (frame := self.frame).called_as != (called_as := tuple(key)):
            if frame.called_as and not frame.is_kept and self._keeps_frames:
                self._kept.keep(frame.called_as, frame)
            frame = self._kept.whole.get(called_as) or self._frame_for(inputs, called_as, arrays)
            self.frame = frame
        for at, target in frame.arguments:
            target[...] = arrays[at]
        if frame.whole and (run := frame.whole.run_whole) and self.settings.deadline is None:
            if run():
                error = frame.whole.failure().for_user("invoke")
                raise error from error.__cause__
        else:
            self.invoke()
        return frame.results or [frame.slots[at].array for at in self.spec.outputs]

    def _frame_for(self, inputs: Sequence[Tensor | Array], key: tuple[Hashable, ...], arrays: list[Array]) -> Frame:
        self._check_arguments(inputs)
        self.unallocate()
        slots, used = self.frame.slots, [self.spec.inputs[at] for at in self._used_inputs]
        for at, array, part in zip(used, arrays, key[1:]):
            slots[at] = slot = self.declared[at].renewed(is_exposed=False)
            slot.shape = array.shape
            if isinstance(part, int):
                slot.set_constant(array)
        self._place_given(slots)
        frame = self._prepared_frame(slots)
        frame.arguments = [(at, slots[each].array) for at, each in enumerate(used) if not slots[each].is_constant]
        if all(at in frame.ports for at in self.spec.outputs):
            frame.results = [frame.ports[at] for at in self.spec.outputs]
        frame.called_as = key
        return frame
