"""Prepares equal nodes once, as a transformer's layers repeat them.

Twins have the same op, options, shapes and small constants, and may differ in their weights. The first is prepared with
its weights sealed, which proves that its instruction does not depend on their numbers. The others get that instruction
over their own operands.
"""

import pickle
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from typing import Any, NamedTuple, NoReturn

from .. import schema
from ..ir import Copy, Elementwise, Instruction, Outline, Pending, Product, Reduce, RowOp, Value
from ..jit import Shape, View
from ..opkit.open_sizes import OpenSizes
from ..opkit.slot import Slot

_SMALL_BYTES = 64  # a constant up to this size is told by its contents
_PLAIN_INSTRUCTIONS = Copy, Elementwise, Product, Reduce, RowOp
_NEW: Any = object()


class _Unsealed(BaseException):
    """Prepare wants the numbers. It is no `Exception`, so that an op does not swallow it."""


class _Sealed(Value):
    __slots__ = ()

    def _refuse(self) -> NoReturn:
        raise _Unsealed

    array = _view = property(_refuse, lambda *_: None)


class _Template(NamedTuple):
    """An operand is told by its position among the inputs that are there, and the output comes last."""

    shape: Shape
    open_sizes: OpenSizes | None
    instruction: Any = None
    fields: Sequence[tuple[int, int | tuple[int, ...]]] = ()  # of the instruction, with the operands that they hold
    alias: tuple[int, int, bool] | None = None  # or the input that the output views, from which byte, and if writable


def _kind(pending: Pending, tensors: Sequence[schema.Tensor], results: Collection[int]) -> Hashable:
    node, operands = pending.node, (*pending.inputs, *pending.outputs)
    if not (node.is_repeatable and node.is_pure) or pending.describe or len(pending.outputs) != 1:
        return None
    if pending.outputs[0] in results or pending.outputs[0] in pending.inputs or node.spec.intermediates:
        return None
    specs: list[Hashable] = []
    for at in operands:
        if at >= 0:
            tensor = tensors[at]
            if tensor.quantization or tensor.sparsity or tensor.is_variable or tensor.dtype.hasobject:
                return None
            data = None if tensor.data is None else tensor.data.nbytes > _SMALL_BYTES or tensor.data.tobytes()
            specs.append((tensor.type, tensor.shape, tensor.shape_signature, tensor.has_rank, data))
    options = node.spec.options.raw if node.spec.is_custom else pickle.dumps([*node.spec.options.values()])
    return node.name, node.spec.is_custom, node.spec.version, options, *map(operands.index, operands), *specs


def kinds_of(outline: Outline) -> list[int | None]:
    """For each node, a number that it shares with those that the file makes its equals; None if it has none."""
    results = set(outline.results)
    kinds = [_kind(pending, outline.tensors, results) for pending in outline.nodes]
    numbers = {kind: at for at, (kind, count) in enumerate(Counter(kinds).items()) if kind and count > 1}
    return list(map(numbers.get, kinds))


class Twins:
    """For one run of Prepares, in which no node sees data."""

    def __init__(self, slots: list[Slot]) -> None:
        self._slots = slots
        self._templates: dict[Hashable, _Template | None] = {}

    def prepare(self, pending: Pending, kind: int) -> Sequence[Instruction]:
        slots, node = self._slots, pending.node
        values: list[Value] = []
        key: list[Hashable] = [kind]
        runs = False
        for at in pending.inputs:
            if at >= 0:
                values.append(value := slots[at].value)
                if (block := value.block) is not None:
                    key += value.shape, value.is_mutable, block.bytes is None, block.nbytes == value.nbytes
                    runs = True
                elif value.nbytes > _SMALL_BYTES:
                    key.append(value.shape)
                else:
                    key += value.shape, value.array.tobytes()  # type: ignore[union-attr]
        if runs and (template := self._templates.get(known := tuple(key), _NEW)) is _NEW:
            template = self._templates[known] = self._template(pending, values)
        if not runs or template is None:
            work: Sequence[Instruction] = node.prepare(pending, ())
            return work
        (at,) = pending.outputs
        slots[at] = output = slots[at].renewed(False)
        node.was_prepared, node.has_twins, node.open_sizes, output.shape = (
            True,
            True,
            template.open_sizes,
            template.shape,
        )
        if template.alias:
            position, offset, writable = template.alias
            source = values[position].view
            output.set_view(View(source.block, source.offset + offset, template.shape, output.dtype, writable))
            return ()
        values.append(output.new_value())
        fields = [*template.instruction[:-1], (node,)]
        for field, held in template.fields:
            fields[field] = values[held] if isinstance(held, int) else tuple([values[each] for each in held])
        return (tuple.__new__(type(template.instruction), fields),)

    def _template(self, pending: Pending, values: list[Value]) -> _Template | None:
        slots, present = self._slots, [at for at in pending.inputs if at >= 0]
        given = {at: slots[at] for at in present}
        try:
            for at, value in zip(present, values):
                if value.is_constant and value.nbytes > _SMALL_BYTES:
                    slots[at] = given[at].standing_for(
                        _Sealed(value.shape, value.dtype, None, value.name, value.type, is_constant=True)
                    )
            work = pending.node.prepare(pending, ())
            operands, output = [slots[at].value for at in present], slots[pending.outputs[0]]
        except _Unsealed:
            return None
        finally:
            for at, slot in given.items():
                slots[at] = slot
        if output.is_constant or output.is_dynamic or output.is_mutable or not output.has_memory or len(work) > 1:
            return None
        template, view = _Template(output.shape, pending.node.open_sizes), output.view
        sources = [at for at, value in enumerate(operands) if value.block is view.block]
        if not work:
            if len(sources) != 1 or (view.shape, view.dtype) != (output.shape, output.dtype):
                return None
            return template._replace(alias=(sources[0], view.offset - operands[sources[0]].view.offset, view.writable))
        if (
            sources
            or not output.value.is_temporary
            or view.block.overwrites
            or type(work[0]) not in _PLAIN_INSTRUCTIONS
        ):
            return None
        fields = _operand_fields(work[0], [*operands, output.value])
        return None if fields is None else template._replace(instruction=work[0], fields=fields)


def _operand_fields(work: Any, operands: list[Value]) -> list[tuple[int, int | tuple[int, ...]]] | None:
    """None unless every value of the instruction is an operand as it stands, and a field or a tuple in one."""
    fields: list[tuple[int, int | tuple[int, ...]]] = []
    found = 0
    for at, field in enumerate(work):
        values = (field,) if isinstance(field, Value) else field if type(field) is tuple else ()
        if values and isinstance(values[0], Value):
            if not all(value in operands for value in values):
                return None
            positions, found = tuple(map(operands.index, values)), found + len(values)
            fields.append((at, positions if values is field else positions[0]))
    return fields if found == len(work.inputs) + len(work.outputs) else None
