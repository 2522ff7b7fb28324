"""Prefix beam search for CTC. It prunes in TensorFlow's order, which decides what a narrow beam finds.

Prefixes are nodes of a tree, and node 0 is the empty one. The last class is the blank. All probabilities are logs.
"""

from typing import Any, NamedTuple

import numpy as np

from ...jit import Array, Part, kernel

NODE_FIELDS, ENTRY_FIELDS = 5, 2
_PARENT, _LABEL, _CHILD, _SIBLING, _PLACE = range(NODE_FIELDS)  # the last is its place in the old beam, or -1
_TOTAL, _BLANK, _ENDED = range(3)  # of the paths that give a prefix: all, those that end in a blank, and the others
_SOURCE, _ADDED = range(ENTRY_FIELDS)  # an entry is a place in the old beam, and a label to add to that prefix or -1


class Work(NamedTuple):
    """Scratch. Each array has a first axis for the workers."""

    tree: Any  # [steps * width + 1, NODE_FIELDS]
    beams: Any  # [2, width]: the nodes of the old beam, best first, and room for the new one's
    odds: Any  # [2, width, 3]: of the old beam's prefixes, before and after this step
    keys: Any  # [width]: a heap of the totals of the new beam, with the worst on top
    entries: Any  # [width, ENTRY_FIELDS]: in the order of the keys
    is_dropped: Any  # [width]: whether a prefix of the old beam has left the heap
    rivals: Any  # [classes]: the places of one prefix's children in the old beam, or -1


def _log_sum(one: Any, other: Any) -> Any:
    high, low = max(one, other), min(one, other)
    return high if low == -np.inf else high + np.log1p(np.exp(low - high))


def _place(keys: Array, entries: Array, at: int, key: Any, source: int, added: int) -> None:
    keys[at], entries[at, _SOURCE], entries[at, _ADDED] = key, source, added


def _sift_down(keys: Array, entries: Array, size: int, at: int, key: Any, source: int, added: int) -> None:
    """Put an entry in the place of the one at `at`."""
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and keys[child + 1] < keys[child]:
            child += 1
        if not keys[child] < key:
            break
        _place(keys, entries, at, keys[child], entries[child, _SOURCE], entries[child, _ADDED])
        at = child
    _place(keys, entries, at, key, source, added)


def _push(keys: Array, entries: Array, at: int, key: Any, source: int, added: int) -> None:
    """Add an entry to a heap of `at` entries."""
    while at > 0 and key < keys[(at - 1) // 2]:
        above = (at - 1) // 2
        _place(keys, entries, at, keys[above], entries[above, _SOURCE], entries[above, _ADDED])
        at = above
    _place(keys, entries, at, key, source, added)


def _continue_prefixes(scores: Array, work: Work, count: int) -> None:
    """Start the heap with the old beam's own prefixes."""
    tree, old, new = work.tree, work.odds[0], work.odds[1]
    for place in range(count):
        node, ended = work.beams[0, place], old[place, _ENDED]
        if node:
            parent, label = tree[node, _PARENT], tree[node, _LABEL]
            if tree[parent, _PLACE] >= 0:
                ended = _log_sum(ended, old[tree[parent, _PLACE], _BLANK if label == tree[parent, _LABEL] else _TOTAL])
            ended += scores[label]
        blank = old[place, _TOTAL] + scores[scores.size - 1]
        new[place, _TOTAL], new[place, _BLANK], new[place, _ENDED] = _log_sum(blank, ended), blank, ended
        work.is_dropped[place] = False
        _push(work.keys, work.entries, place, new[place, _TOTAL], place, -1)


def _extend_prefixes(scores: Array, work: Work, count: int) -> int:
    """Offer the heap each old prefix with one more label, and return its size."""
    tree, old, keys, entries, rivals = work.tree, work.odds[0], work.keys, work.entries, work.rivals
    size, least = count, keys[0] if count == keys.size else -np.inf
    for place in range(count):
        node = work.beams[0, place]
        if not old[place, _TOTAL] > least:
            continue
        child = tree[node, _CHILD]
        while child:
            rivals[tree[child, _LABEL]] = tree[child, _PLACE]
            child = tree[child, _SIBLING]
        for label in range(scores.size - 1):
            total = scores[label] + old[place, _BLANK if label == tree[node, _LABEL] else _TOTAL]
            if rivals[label] >= 0:
                if work.is_dropped[rivals[label]]:  # it is not extended in its turn
                    old[rivals[label], _TOTAL] = -np.inf
                rivals[label] = -1
            elif total > least:
                if size < keys.size:
                    _push(keys, entries, size, total, place, label)
                    size += 1
                else:
                    if entries[0, _ADDED] < 0:
                        work.is_dropped[entries[0, _SOURCE]] = True
                    _sift_down(keys, entries, size, 0, total, place, label)
                least = keys[0] if size == keys.size else -np.inf
    return size


def _renew_beam(work: Work, count: int, size: int, nodes: int) -> int:
    """Empty the heap into the old beam, and return the number of nodes."""
    tree, beams, odds, keys, entries = work.tree, work.beams, work.odds, work.keys, work.entries
    for place in range(count):
        tree[beams[0, place], _PLACE], beams[1, place] = -1, beams[0, place]
    for place in range(size - 1, -1, -1):
        total, source, label = keys[0], entries[0, _SOURCE], entries[0, _ADDED]
        _sift_down(keys, entries, place, 0, keys[place], entries[place, _SOURCE], entries[place, _ADDED])
        node, blank, ended = beams[1, source], odds[1, source, _BLANK], odds[1, source, _ENDED]
        if label >= 0:
            parent, node, blank, ended = node, tree[node, _CHILD], -np.inf, total
            while node and tree[node, _LABEL] != label:
                node = tree[node, _SIBLING]
            if not node:
                node, nodes = nodes, nodes + 1
                tree[node, _PARENT], tree[node, _LABEL], tree[node, _CHILD] = parent, label, 0
                tree[node, _SIBLING], tree[parent, _CHILD] = tree[parent, _CHILD], node
        beams[0, place], tree[node, _PLACE] = node, place
        odds[0, place, _TOTAL], odds[0, place, _BLANK], odds[0, place, _ENDED] = total, blank, ended
    return nodes


@kernel
def beam_search(part: Part, scores: Array, lengths: Array, scratch: Work, paths: Array, totals: Array) -> None:
    """The work range counts sequences. `scores` is [steps, batch, classes], normalized, and no length is longer.

    `paths` is [best, batch, steps], and each gets its labels at the end, after -1s. `totals` is [batch, best].
    """
    own = part.worker
    tree, beams, odds, rivals = scratch.tree[own], scratch.beams[own], scratch.odds[own], scratch.rivals[own]
    work = Work(tree, beams, odds, scratch.keys[own], scratch.entries[own], scratch.is_dropped[own], rivals)
    for label in range(rivals.size):
        rivals[label] = -1
    for item in range(part.start, part.stop):
        tree[0, _LABEL], tree[0, _CHILD], tree[0, _PLACE], beams[0, 0] = -1, 0, 0, 0
        odds[0, 0, _TOTAL], odds[0, 0, _BLANK], odds[0, 0, _ENDED] = 0, 0, -np.inf
        count = nodes = int(np.int64(1))  # a literal would compile each helper twice
        for step in range(lengths[item]):
            _continue_prefixes(scores[step, item], work, count)
            size = _extend_prefixes(scores[step, item], work, count)
            count, nodes = size, _renew_beam(work, count, size, nodes)
        if count < paths.shape[0]:
            raise ValueError("the search found fewer paths than top_paths")
        for place in range(paths.shape[0]):
            node, totals[item, place] = beams[0, place], odds[0, place, _TOTAL]
            for step in range(paths.shape[2] - 1, -1, -1):
                paths[place, item, step], node = tree[node, _LABEL], tree[node, _PARENT] if node else 0
