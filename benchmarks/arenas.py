"""Each model's arena beside the one that LiteRT's planning rule gives for the same tensors.

    python benchmarks/arenas.py FOLDER

Both include the model's inputs. LiteRT's own temporaries are unknown here, so ours is given with and without scratch.
"""

import math
import sys
from pathlib import Path

from whole_models import ready

from litejit.compiler import arena
from litejit.interpreter.graph import Graph
from litejit.jit import round_up

ALIGNMENT = 64
VIEWS = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "BITCAST")
IN_PLACE = ("ADD", "SUB", "MUL", "DIV", "SOFTMAX", "DYNAMIC_UPDATE_SLICE")


def aligned(size: int) -> int:
    return round_up(size, ALIGNMENT)


def litert_arena(graph: Graph) -> int:
    """Inputs first, then the largest first, each in the tightest gap among the tensors alive at the same time."""
    spec, end = graph.spec, len(graph.spec.operators)
    sizes = [math.prod(slot.shape) * slot.dtype.itemsize * (not slot.dtype.hasobject) for slot in graph.frame.slots]
    readers = [sum(at in node.inputs for node in spec.operators) for at in range(len(sizes))]
    spans, home = {at: [-1, end] for at in spec.inputs}, {at: at for at in spec.inputs}
    for number, node in enumerate(spec.operators):
        for at in filter(home.__contains__, node.inputs):
            spans[home[at]][1] = max(spans[home[at]][1], number)
        for at in (at for at in node.outputs if not graph.frame.slots[at].is_constant):
            donors = node.inputs[:1] if node.name in VIEWS else node.inputs if node.name in IN_PLACE else ()
            donors = [each for each in donors if each in home and each not in spec.inputs + spec.outputs]
            donors = [each for each in donors if node.name in VIEWS or (sizes[each], readers[each]) == (sizes[at], 1)]
            home[at] = home[donors[0]] if donors and at not in spec.outputs else at
            spans.setdefault(home[at], [number, end if at in spec.outputs else number])
    placed: list[tuple[int, int, list[int]]] = []
    for at in sorted(spans, key=lambda at: (at not in spec.inputs, -sizes[at], spans[at][0])):
        gaps, top = [], 0
        for start, stop, (first, last) in sorted(placed):
            if first <= spans[at][1] and spans[at][0] <= last:
                gaps += [(start - top, top)] if start - top >= sizes[at] else []
                top = max(top, stop)
        offset = min(gaps)[1] if gaps else top
        placed.append((offset, offset + aligned(sizes[at]), spans[at]))
    return max(stop for _, stop, _ in placed)


def our_arena(graph: Graph) -> int:
    return sum(stage.compiled.layout.size for stage in graph.frame.stages) + sum(
        aligned(slot.array.nbytes) for slot in graph.inputs
    )


def scratch_bytes(graph: Graph) -> int:
    """How much smaller the arena would be with the same tensors and no scratch."""
    blocks, saved = {slot.value.block for each in graph.family() for slot in each.frame.slots if slot.has_memory}, 0
    for layout in (stage.compiled.layout for stage in graph.frame.stages):
        tensors = {index for block, index in layout.request_of.items() if block in blocks}
        saved += layout.size - arena.plan([layout.requests[index] for index in sorted(tensors)])[1]
    return saved


def main(folder: str) -> None:
    for model in sorted(Path(folder).glob("*.tflite")):
        interpreter = ready("litejit", model, 1)
        ours, scratch, theirs = (size(interpreter._graph) for size in (our_arena, scratch_bytes, litert_arena))
        ratios = f"ours {(ours - scratch) / theirs:.2f}, and {ours / theirs:.2f} with scratch"
        print(f"{model.stem:42}LiteRT's rule {theirs:12,} bytes; {ratios}")


if __name__ == "__main__":
    main(*sys.argv[1:])
