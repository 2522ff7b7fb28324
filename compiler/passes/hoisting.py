"""In a graph that runs once for each sample, moves the nodes that give the same result every time to the front."""

from collections.abc import Hashable

from ...ir import Outline, Pending
from ...opkit.settings import Settings


def hoist(outline: Outline, _: Settings) -> Outline:
    once: list[Pending] = []
    repeated: list[Pending] = []
    varying: set[Hashable] = set()
    still_read: set[Hashable] = set()  # what a repeated node reads, so that no later write may move ahead of it
    for node in outline.nodes:
        if node.effects is None:
            return outline
        varies, reads, writes = node.effects
        if varies or not varying.isdisjoint((*node.inputs, *reads, *writes)) or not still_read.isdisjoint(writes):
            repeated.append(node)
            varying.update(node.outputs, writes)
            still_read.update(reads)
        else:
            once.append(node)
    return outline._replace(nodes=once + repeated, hoisted=len(once))
