"""A run of convolutions takes a large batch a few images at a time, so that what passes between them stays in cache."""

import functools
import itertools
from collections.abc import Sequence

from ...ir import BatchSlices, Elementwise, Instruction, Pool, Product, Region, RowOp, Value
from ...ir.dataflow import Uses
from ...ir.regions import everywhere
from ...jit import View, ceil_div
from ...opkit.settings import Settings

_CACHED_BYTES = 384 << 10  # for one tensor and one thread
_MOST_SLICES = 256
# Smaller images gain more from sharing a pass over the weights. A row op sums in another order below 512 rows.
_FEWEST_PIXELS = {Product: 128, Elementwise: 128, Pool: 128, RowOp: 512}


def slice_batches(region: Region, settings: Settings) -> Region:
    return everywhere(functools.partial(_sliced, settings.threads), region)


def _sliced(threads: int, region: Region) -> Region:
    if not [each for each in region.instructions if type(each) is Product and each.axes and each.batch > 1]:
        return region
    uses, instructions, end = Uses(region), list[Instruction](), 0
    for batch, members in itertools.groupby(region.instructions, _batch_of):
        run = list(members)
        end += len(run)
        is_worthwhile = batch > 1 and len(run) > 1 and Product in map(type, run)
        instructions += _in_slices(run, batch, threads, uses, end) if is_worthwhile else run
    return Region(instructions, region.results)


def _batched(work: Instruction) -> list[Value]:
    """The operands that have a part for each image."""
    if isinstance(work, Product):
        return [work.x, *([work.residual] if work.residual and not work.residual_repeats else [])]
    return [value for value in work.inputs if not value.is_constant]


def _batch_of(work: Instruction) -> int:
    """How many images it treats each on its own, or 0."""
    if type(work) not in _FEWEST_PIXELS or not work.outputs[0].is_temporary:
        return 0
    batched = _batched(work)
    shared = [value for value in work.inputs if value not in batched]
    if not all(value.is_constant for value in shared) or not all(value.size and value.block for value in batched):
        return 0
    if isinstance(work, Product):
        return work.batch if work.axes and not work.transposed and work.pixels >= _FEWEST_PIXELS[Product] else 0
    if (output := work.outputs[0]).ndim != 4:
        return 0
    batch, height, width, _ = output.shape
    is_plain = all(value.ndim == 4 and value.shape[0] == batch for value in batched)
    is_plain &= all(value.ndim < 4 or value.shape[0] == 1 for value in shared)
    return batch if is_plain and height * width >= _FEWEST_PIXELS[type(work)] else 0


def _in_slices(run: Sequence[Instruction], batch: int, threads: int, uses: Uses, end: int) -> Sequence[Instruction]:
    operands, outputs = [value for work in run for value in _batched(work)], [work.outputs[0] for work in run]
    slices = min(max(value.nbytes for value in operands + outputs) // (_CACHED_BYTES * threads), _MOST_SLICES, batch)
    inner = {value.block for value in outputs}
    if slices < 2 or any(value.block in inner and not value.is_temporary for value in operands):
        return run
    size = ceil_div(batch, slices)
    size = next((smaller for smaller in range(size, size // 2, -1) if batch % smaller == 0), size)
    stand_ins: dict[object, View] = {}

    def memory_of(value: Value) -> object:
        return value.block, value.view.offset, value.nbytes

    def part(value: Value) -> Value:
        # A product's output may be a reshape that has no batch axis.
        shape = (size, *value.shape[1:]) if value.shape[:1] == (batch,) else (value.size // batch * size,)
        memory = stand_ins.setdefault(memory_of(value), View.unplaced(shape, value.dtype))
        return value.over(memory.retyped(value.dtype).reshape(shape))

    def on_parts(work: Instruction) -> Instruction:
        if isinstance(work, Elementwise):
            inputs = tuple(value if value.is_constant else part(value) for value in work.inputs)
            return work._replace(inputs=inputs, output=part(work.output))
        changes = dict(zip(("output", "x", "residual"), map(part, [*work.outputs, *_batched(work)])))
        sliced: Instruction = work._replace(**changes, **({"batch": size} if isinstance(work, Product) else {}))
        return sliced

    inputs = tuple({memory_of(value): value for value in operands if value.block not in inner}.values())
    results = tuple(value for value in outputs if uses.last_reader(value) >= end)
    body = Region([on_parts(work) for work in run], tuple(map(part, results)))
    return [BatchSlices(inputs, tuple(map(part, inputs)), body, results, batch, size, run[0].nodes[:1])]
