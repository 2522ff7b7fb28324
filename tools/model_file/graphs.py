"""Facts about a model's nodes that the file alone gives."""

import re
from collections.abc import Iterator
from typing import Literal

from ... import schema

Randomness = Literal["seeded", "unseeded", "stateless", "legacy"]

_RANDOM = re.compile(r"RANDOM_|MULTINOMIAL|Random|Multinomial|TruncatedNormal")
_STATELESS = re.compile(r"(Flex)?(Stateless|StochasticCast)|STABLEHLO_RNG")
_STATELESS_CONTROL_FLOW = re.compile(r"(Flex)?Stateless(If|While|Case)$")


def node_label(subgraph: int, index: int, operator: schema.Operator) -> str:
    return f"node {index} ({operator.name}){f' of subgraph {subgraph}' * bool(subgraph)}"


def randomness(operator: schema.Operator) -> Randomness | None:
    """Where a random node's numbers come from. A stateless one takes its seed as an input."""
    if _STATELESS.match(operator.name):
        return None if _STATELESS_CONTROL_FLOW.match(operator.name) else "stateless"
    if not _RANDOM.search(operator.name):
        return None
    if operator.is_custom and not operator.options.raw:
        return "legacy"
    try:
        seeds = [int(operator.options.get(name, 0)) for name in ("seed", "seed2")]
    except (TypeError, ValueError):  # somebody's own op, with options of its own
        return None
    # The builtins keep 32 bits of each seed.
    return "seeded" if any(seed if operator.is_custom else seed % 2**32 for seed in seeds) else "unseeded"


def called_subgraphs(model: schema.Model, operators: tuple[schema.Operator, ...]) -> set[int]:
    """Those that the nodes call, directly or not."""
    found: set[int] = set()
    waiting = list(operators)
    while waiting:
        for index in waiting.pop().callees.values():
            if index not in found:
                found.add(index)
                waiting += model.subgraphs[index].operators
    return found


def with_callees(model: schema.Model, operator: schema.Operator) -> Iterator[tuple[schema.Subgraph, schema.Operator]]:
    """A node of the main subgraph, and every node that runs inside it."""
    yield model.subgraphs[0], operator
    for index in sorted(called_subgraphs(model, (operator,))):
        graph = model.subgraphs[index]
        yield from ((graph, inner) for inner in graph.operators)
