"""Products take over the padding before them, and the residual, activation and gate after them."""

import numpy as np

from ...ir import Axis, Copy, Elementwise, Instruction, Layout, Product, Region, Value
from ...ir.dataflow import Uses
from ...ir.elementwise import ADD, APPROXIMATE_GELU, CLAMP, GELU, HARD_SWISH, LEAKY_RELU, MULTIPLY, SIGMOID, SWISH, TANH
from ...ir.regions import everywhere
from ...opkit.settings import Settings


def fuse_products(region: Region, _: Settings) -> Region:
    return everywhere(_fused, region)


def _fused(region: Region) -> Region:
    kinds = set(map(type, region.instructions))
    return _Fusion(region).fused() if Product in kinds and (Elementwise in kinds or Copy in kinds) else region


class _Fusion:
    def __init__(self, region: Region) -> None:
        self._region, self._instructions = region, list(region.instructions)
        self._uses, self._at = Uses(region), 0  # the product that is being fused
        self._taken: dict[int, int] = {}  # from an instruction to the product that does its work

    def fused(self) -> Region:
        for at, product in enumerate(self._region.instructions):
            if not isinstance(product, Product):
                continue
            self._at = at
            product = self._with_padding(product)
            if product.output.dtype == np.float32 and product.function is None and self._readers(product.output):
                product = self._with_gate(self._with_activation(self._with_residual(product)))
            self._instructions[self._at] = product
        kept = [each for at, each in enumerate(self._instructions) if at not in self._taken]
        return Region(kept, self._region.results)

    def _take(self, product: Product, *positions: int, **changes: object) -> Product:
        self._taken.update(dict.fromkeys(positions, self._at))
        nodes = (node for at in positions for node in self._instructions[at].nodes)
        return product._replace(nodes=(*product.nodes, *nodes), **changes)  # type: ignore[arg-type]

    def _readers(self, value: Value) -> list[tuple[int, Elementwise]]:
        """All that read the value, if each is a float expression that has one result for each of its elements."""
        readers = []
        for at in self._uses.sole_readers(value):
            if type(each := self._instructions[at]) is not Elementwise or at in self._taken or not _maps(each, value):
                return []
            readers.append((at, each))
        return readers

    def _zero_padding(self, value: Value) -> tuple[int, Value, list[tuple[int, int]]] | None:
        """The copy that pads this value with zeros for its one reader, with its source and its amounts."""
        at = self._uses.writer(value)
        pad: Instruction | None = self._instructions[at] if at >= 0 else None
        if not (isinstance(pad, Copy) and pad.filler and pad.filler.is_constant and pad.source.size):
            return None
        zero = np.array(0 if value.dtype.kind == "f" else value.zero_point, value.dtype)
        if pad.filler.data.tobytes() != zero.tobytes() or pad.placed[:2] != (
            pad.source.shape,
            Layout.dense(value.shape).strides,
        ):
            return None
        if (
            (pad.output.shape, pad.output.dtype) != (value.shape, value.dtype)
            or len(self._uses.sole_readers(value)) != 1
            or not self._uses.is_stable(pad.source)
        ):
            return None
        corner = map(int, np.unravel_index(pad.placed.start, value.shape))
        amounts = [
            (before, size - before - inner) for before, size, inner in zip(corner, value.shape, pad.source.shape)
        ]
        source = pad.source if value.dtype.kind == "f" else value.over(pad.source.view)  # the product's scale applies
        return at, source, amounts

    def _with_padding(self, product: Product) -> Product:
        x = product.x
        found = self._zero_padding(x) if product.axes and not product.transposed else None
        if found is None or any(x.block is other.block for other in product.inputs[1:]):
            return product
        at, source, (batch, *spatial, channels) = found
        axes = [
            axis._replace(size=axis.size - sum(both), pad=axis.pad + both[0])
            for axis, both in zip(product.axes, spatial)
        ]
        # A product skips a tap that meets only padding, and a float sum without it is grouped, and rounded, otherwise.
        if any(batch + channels) or (x.dtype.kind == "f" and not all(map(_every_tap_meets_data, axes))):
            return product
        return self._take(product, at, x=source, axes=tuple(axes))

    def _with_residual(self, product: Product) -> Product:
        readers = self._readers(product.output)
        if len(readers) != 1 or product.clamp is not None:
            return product
        ((at, add),) = readers
        others = [value for value in add.inputs if value.block is not product.output.block]
        if _formulas(add) not in ([ADD], [ADD, CLAMP]) or len(others) != 1 or not self._uses.is_stable(others[0]):
            return product
        residual, pads = others[0], []
        # The residual of a transposed or batched product is not in the order of its rows.
        is_whole = residual.size == add.output.size and not product.transposed and product.stacks is None
        if not (is_whole or _follows_columns(product, add, residual)):
            return product
        found = self._zero_padding(residual) if is_whole and residual.shape[-1:] == (product.columns,) else None
        if found and not any(amount for both in found[2][:-1] for amount in both) and not found[2][-1][0]:
            pads, residual = [found[0]], found[1]
        writer = self._uses.writer(residual)
        if self._taken.get(writer, writer) > self._at:
            return product
        clamp = add.terms[1].parameters if len(add.terms) > 1 else None
        return self._take(
            product, at, *pads, output=add.output, residual=residual, residual_repeats=not is_whole, clamp=clamp
        )

    def _with_activation(self, product: Product) -> Product:
        readers = self._readers(product.output)
        if not readers:
            return product
        positions, (_, last) = [at for at, _ in readers], readers[-1]
        formulas, changes = [_formulas(each) for _, each in readers], dict[str, object]()
        if formulas == [[SIGMOID], [MULTIPLY]] and self._uses.sole_readers(readers[0][1].output) == positions[1:]:
            changes = {"function": SWISH}
        elif formulas == [[CLAMP]] and product.clamp is None:
            changes = {"clamp": last.terms[0].parameters}
        elif formulas in ([[SIGMOID]], [[TANH]], [[HARD_SWISH]], [[GELU]], [[APPROXIMATE_GELU]]):
            changes = {"function": last.terms[0].formula}
        elif formulas == [[LEAKY_RELU]] and len(last.inputs) == 2:
            slopes = last.inputs[1]
            if slopes.is_constant and (slopes.size == 1 or _follows_columns(product, last, slopes)):
                changes = {"slopes": slopes}
        return self._take(product, *positions, output=last.output, **changes) if changes else product

    def _with_gate(self, product: Product) -> Product:
        """The later of a gated unit's two dense layers multiplies by the earlier."""
        readers = [] if product.residual or product.axes or product.stacks else self._readers(product.output)
        if len(readers) != 1 or _formulas(readers[0][1]) != [MULTIPLY]:
            return product
        ((at, multiply),) = readers
        others = [value for value in multiply.inputs if value.block is not product.output.block]
        if len(others) != 1 or others[0].size != product.output.size or not self._uses.is_stable(others[0]):
            return product
        writer = self._uses.writer(others[0])
        if self._taken.get(writer, writer) > self._at:
            return product
        return self._take(product, at, output=multiply.output, residual=others[0], residual_gates=True)


def _formulas(expression: Elementwise) -> list[object]:
    return [term.formula for term in expression.terms]


def _maps(expression: Elementwise, value: Value) -> bool:
    is_float = all(each.dtype == np.float32 for each in (*expression.inputs, expression.output))
    return is_float and expression.output.size == value.size and expression.output.is_temporary


def _every_tap_meets_data(axis: Axis) -> bool:
    return axis.pad <= (axis.out_size - 1) * axis.stride and (axis.window - 1) * axis.dilation - axis.pad < axis.size


def _follows_columns(product: Product, reader: Elementwise, operand: Value) -> bool:
    """Whether broadcasting gives each of the product's columns one value of the operand."""
    return reader.output.shape[-1:] == operand.shape[-1:] == (product.columns,) == (operand.size,)
