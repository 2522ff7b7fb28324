"""Leaves what a `QuickStart` needs, after an interpreter's first allocation."""

import pickle

from .. import schema
from .details import tensor_details
from .entry import Entry
from .quick_start import Description, signatures_of


def offer_quick_start(graph: Entry, model: schema.Model) -> None:
    shelf, frame = graph.shelf, graph.frame
    # A tensor whose type had to be corrected earns every interpreter a warning.
    if not shelf or model.subgraphs != shelf.model.parsed()[0].subgraphs:
        return
    if (frame.can_be_bare if graph.is_stateless else graph.share(frame, None)) and not shelf.record("description"):
        declared, allocated = (
            {at: pickle.dumps(tensor_details(graph, slots[at])) for at in frame.ports}
            for slots in (graph.declared, frame.slots)
        )
        sides = graph.spec.inputs, graph.spec.outputs
        shelf.keep("description", Description(*sides, declared, allocated, signatures_of(model), len(model.subgraphs)))
