"""The IR as text: a line for each instruction, with the nodes that it came from."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import numpy as np

from ..jit.steps import Call, Host, Step
from .attention import Attention, Rotary
from .elementwise import Elementwise
from .movement import Copy, Join, Layout, Split
from .outline import Outline
from .product import Product
from .reductions import Norm, Pool, Reduce, RowOp
from .regions import BatchSlices, If, Instruction, Once, Opaque, Region, While, regions_of
from .values import Value


def _sizes(numbers: Iterable[Any]) -> str:
    return "x".join(map(str, numbers))


def _type(value: Value) -> str:
    return f"{value.type.lower() or value.dtype.name}[{_sizes(value.shape)}]"


def _parameter(value: Any) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_parameter, value))})"
    return "table" if np.ndim(value) else f"{value:.6g}" if isinstance(value, float | np.floating) else str(value)


def _layout(layout: Layout) -> str:
    return f"[{_sizes(layout.shape)}] by {list(layout.strides)} from {layout.start}"


def _nodes(nodes: Iterable[Any]) -> str:
    return ", ".join(map(str, nodes))


class _Printer:
    def __init__(self) -> None:
        self.given: list[str] = []
        self._names: dict[Hashable, tuple[str, Value]] = {}

    def assigned(self, value: Value) -> str:
        key = value.block or (id(value) if value.array is None else id(value.array))
        name, _ = self._names.setdefault(key, (f"%{len(self._names)}", value))
        return f"{name} {_type(value)}"

    def operand(self, value: Value) -> str:
        if value.is_constant:
            is_number = value.size == 1 and value.dtype.kind in "biuf"
            return _parameter(value.data.ravel()[0]) if is_number else f"const {_type(value)}"
        key = value.block or (id(value) if value.array is None else id(value.array))
        if key not in self._names:
            self.given.append(self.assigned(value))
        name, first = self._names[key]
        start = f"+{value.view.offset // value.dtype.itemsize}" if value.block and value.view.offset else ""
        return name + start + f" as {_type(value)}" * ((value.shape, value.dtype) != (first.shape, first.dtype))

    def operands(self, values: Iterable[Value | None]) -> str:
        return ", ".join([self.operand(value) for value in values if value])

    def expression(self, work: Elementwise) -> str:
        texts = [self.operand(value) for value in work.inputs]
        uses, steps = [source for term in work.terms for source in term.sources], list[str]()
        for formula, sources, parameters in work.terms:
            arguments = [*(texts[source] for source in sources), *map(_parameter, parameters)]
            text = f"{formula.__name__.strip('<_>')}({', '.join(arguments)})"
            if uses.count(len(texts)) > 1:
                steps.append(f"t{len(steps)} = {text}; ")
                text = f"t{len(steps) - 1}"
            texts.append(text)
        return "".join(steps) + texts[-1]

    def product(self, work: Product) -> Iterator[str]:
        yield f"product {self.operands([work.x, work.weights, work.bias])}"
        for field, plain in (("window", 1), ("stride", 1), ("dilation", 1), ("pad", 0)):
            if any(getattr(axis, field) != plain for axis in work.axes):
                yield f"{field}={_sizes(getattr(axis, field) for axis in work.axes)}"
        yield from [f"groups={work.groups}"] * (work.groups > 1) + ["transposed"] * work.transposed
        kind = "gate" if work.residual_gates else "residual"
        yield from [f"{kind}={self.operand(work.residual)}"] if work.residual else []
        yield from [f"clamp={_parameter(work.clamp)}"] if work.clamp else []
        yield from [f"slopes={self.operand(work.slopes)}"] if work.slopes else []
        yield from [f"then={work.function.__name__}"] if work.function else []

    def work(self, work: Instruction) -> str:
        match work:
            case Elementwise():
                return f"elementwise {self.expression(work)}"
            case Product():
                return " ".join(self.product(work))
            case Reduce():
                return f"reduce {work.fold}({self.operand(work.x)}) axes={list(work.axes)}"
            case Pool():
                return f"pool {work.fold}({self.operand(work.x)}) window={_sizes(axis.window for axis in work.axes)}"
            case RowOp():
                return f"rows {work.transform.__name__}({self.operand(work.x)})"
            case Norm():
                text = f"{'layer' if work.centres else 'rms'}_norm {self.operands(work.inputs)}"
                return f"{text} epsilon={_parameter(work.epsilon)}" + f" gain={_parameter(work.gain)}" * (
                    work.gain != 1
                )
            case Attention():
                text = f"attention {self.operands(work.inputs)} scale={_parameter(work.scale)}"
                return text + f" cap={_parameter(work.cap)}" * (work.cap is not None)
            case Rotary():
                return f"rotary {self.operands(work.inputs)}" + " interleaved" * work.interleaved
            case Copy():
                text = f"copy {self.operand(work.source)}"
                text += f" {_layout(work.taken)}" * (work.taken.size != work.source.size or not work.taken.is_dense)
                text += f" to {_layout(work.placed)}" * (0 < work.placed.size < work.output.size)
                text += f" shift={self.operand(work.shift.indices)}" if work.shift else ""
                return text + (f" fill={self.operand(work.filler)}" if work.filler else "")
            case Join() | Split():
                return f"{type(work).__name__.lower()} {self.operands(work.inputs)} rows={work.height}"
            case Opaque():
                steps = [part for part in work.parts if isinstance(part, Call | Host)]
                names = dict.fromkeys(step.kernel.name if isinstance(step, Call) else "Python" for step in steps)
                return f"opaque {self.operands(work.inputs)} steps=({', '.join(names)})"
            case If():
                return f"if {self.operand(work.condition)}"
            case While():
                return f"while {self.operands(work.initial)}"
            case Once():
                return "once"
            case BatchSlices():
                return f"slices {self.operands(work.inputs)} size={work.size}"
        return f"replace_row {self.operands(work.inputs)}"

    def instruction(self, instruction: Instruction, indent: str) -> Iterator[str]:
        work = self.work(instruction)
        results = ", ".join(map(self.assigned, instruction.outputs))
        yield f"{indent}{results}{' = ' * bool(results)}{work}".rstrip() + f"  # {_nodes(instruction.nodes)}"
        for name, region in regions_of(instruction).items():
            arguments = map(self.assigned, instruction.arguments) if isinstance(instruction, BatchSlices) else ()
            yield f"{indent}  {name} {', '.join(arguments)}".rstrip() + ":"
            yield from self.region(region, indent + "    ")
        for part in instruction.parts if isinstance(instruction, Opaque) else ():
            yield from () if isinstance(part, Step) else self.instruction(part, indent + "  ")

    def region(self, region: Region, indent: str = "") -> Iterator[str]:
        for instruction in region.instructions:
            yield from self.instruction(instruction, indent)
        yield f"{indent}return {self.operands(region.results)}".rstrip()


def region_text(region: Region) -> str:
    printer = _Printer()
    lines = list(printer.region(region))
    return "\n".join([f"given {', '.join(printer.given)}"] * bool(printer.given) + lines)


def outline_text(outline: Outline, start: int = 0) -> str:
    """Of the nodes from `start` on."""

    def tensors(indices: Iterable[int]) -> str:
        return ", ".join(f"t{at}" for at in indices if at >= 0)

    lines = []
    for at, pending in enumerate(outline.nodes[start:], start):
        results = f"{tensors(pending.outputs)} = " * bool(pending.outputs)
        lines += ["each sample:"] * (0 < at == outline.hoisted)
        lines.append(f"{results}{pending.role or 'pending'} {tensors(pending.inputs)}".rstrip() + f"  # {pending.node}")
    return "\n".join([*lines, f"return {tensors(outline.results)}".rstrip()])
