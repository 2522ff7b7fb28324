"""The searches of TensorFlow Text's fast tokenizers. Their tables come from a model, so every index is checked.

A trie is a double array in the format of darts-clone. A node is an index, the root is 0, and -1 is none.
`text` is the bytes of several lines, and `edges` has where each starts and where the last ends.
"""

from typing import Any, NamedTuple

import numpy as np

from ...jit import Array, kernel

KEPT, COVERED = -1, -2  # a byte that is in no match, and one that is in a match but not its first
LETTER, SPACE, ALONE, CONTINUATION = range(4)  # kinds of bytes; a character that stands alone is a word of its own
_NO_LINK = (1 << 32) - 1
_LONGEST_KEY = 4096  # with a cycle in the trie, time would grow with the square of a line's length


def _item(table: Array, at: Any) -> Any:
    if not 0 <= at < table.size:
        raise ValueError("the tokenizer's model is not sound: an offset leads outside it")
    return np.int64(table[at])


def _base(trie: Array, node: int) -> Any:
    """A node's children lie at its base, exclusive-ored with their bytes. Its value is in the child for byte 0."""
    unit = _item(trie, node)
    return node ^ (unit >> 10 << (unit >> 6 & 8))


def _child(trie: Array, node: int, byte: Any) -> Any:
    child = _base(trie, node) ^ np.int64(byte)
    return child if child < trie.size and trie[child] & 0x800000FF == byte else -1


def _value(trie: Array, node: int) -> Any:
    return _item(trie, _base(trie, node)) & 0x7FFFFFFF if _item(trie, node) & 0x100 else -1


def _next_prefix(trie: Array, node: int, text: Array, start: int, at: int, stop: int) -> tuple[Any, int]:
    """The node and the end of the next longer key that the text has at `start`. `node` stands for that up to `at`."""
    while at < stop:
        node, at = _child(trie, node, text[at]), at + 1
        if at - start > _LONGEST_KEY:
            raise ValueError("the tokenizer's model is not sound: it has a key of more than 4096 bytes")
        if node < 0 or _item(trie, node) & 0x100:
            return node, at
    return -1, at


@kernel
def match_longest(trie: Array, mask: int, text: Array, edges: Array, values: Array) -> None:
    """Gives the first byte of each match its value. Only a value that has the bits of `mask` counts."""
    for line in range(edges.size - 1):
        start, stop = edges[line], edges[line + 1]
        while start < stop:
            values[start], after = KEPT, start + 1
            node, end = _next_prefix(trie, 0, text, start, start, stop)
            while node >= 0:
                if _value(trie, node) & mask == mask:
                    values[start], after = _value(trie, node), end
                node, end = _next_prefix(trie, node, text, start, end, stop)
            for at in range(start + 1, after):
                values[at] = COVERED
            start = after


class Unigram(NamedTuple):
    trie: Array
    scores: Array
    unknown: int  # its id, or -1
    penalty: np.float32  # the score of an unknown byte


@kernel
def split_unigrams(model: Unigram, text: Array, edges: Array, totals: Array, paths: Array, ids: Array) -> None:
    """Viterbi's search over bytes, in which a run of unknown bytes is one piece. Gives a piece's last byte its id.

    `totals` and `paths` have, for each place, the best path's score, and the start and the id of its last piece.
    """
    for line in range(edges.size - 1):
        first, stop = edges[line], edges[line + 1]
        for at in range(first, stop):
            paths[at + 1, 0] = ids[at] = -1
        totals[first], paths[first, 0], paths[first, 1] = 0, first, -1
        for at in range(first, stop):
            if paths[at, 0] < 0:
                continue
            total = totals[at] + model.penalty
            if model.unknown >= 0 and (paths[at + 1, 0] < 0 or totals[at + 1] < total):
                start = paths[at, 0] if paths[at, 1] == model.unknown else at
                totals[at + 1], paths[at + 1, 0], paths[at + 1, 1] = total, start, model.unknown
            node, end = _next_prefix(model.trie, 0, text, at, at, stop)
            while node >= 0:
                number = _value(model.trie, node)
                if number >= model.scores.size:
                    raise ValueError("the tokenizer's model is not sound: a piece has no score")
                total = totals[at] + model.scores[number]
                if paths[end, 0] < 0 or totals[end] < total:
                    totals[end], paths[end, 0], paths[end, 1] = total, at, number
                node, end = _next_prefix(model.trie, node, text, at, end, stop)
        while stop > first and paths[stop, 0] >= 0:
            ids[stop - 1] = paths[stop, 1]
            stop = paths[stop, 0]


class Wordpiece(NamedTuple):
    """For LinMaxMatch (Song and others, 2021): where the trie has no way on, a node's link says which pieces to emit.

    A piece's code has its length less one in the low 8 bits, its id in the next 22, and then a bit for a suffix.
    """

    trie: Array
    links: Array  # for each node: where to go on, and the place and count of its codes in the pool
    pool: Array
    suffix_codes: Array  # of a word that is the suffix's mark itself
    suffix_root: int
    punctuation_node: int
    most_bytes: int
    suffix_length: int
    unknown: int


def _append(tokens: Array, count: int, most: int, code: Any) -> int:
    if count >= most:  # a cycle of links would never end
        raise ValueError("the tokenizer's model is not sound: it gives more pieces than there are bytes")
    tokens[count, 0] = code
    return count + 1


def _fall_back(model: Wordpiece, node: int, tokens: Array, count: int, most: int) -> tuple[Any, int]:
    """Appends the codes that end at a node. Returns where to go on, and the new count."""
    link, pops, code = _item(model.links, 2 * node), _item(model.links, 2 * node + 1), _value(model.trie, node)
    if code >= 0:
        return link, _append(tokens, count, most, code)
    if link == _NO_LINK:
        return -1, count
    for at in range((pops & 0xFF) + 1):
        count = _append(tokens, count, most, _item(model.pool, (pops >> 8) + at))
    return link, count


def _after(kinds: Array, at: int, stop: int) -> int:
    at += 1
    while at < stop and kinds[at] == CONTINUATION:
        at += 1
    return at


def _ends_word(kinds: Array, at: int, stop: int) -> Any:
    return at == stop or kinds[at] == SPACE or kinds[at] == ALONE


def _put(tokens: Array, row: int, number: Any, start: int, end: int, is_suffix: bool) -> None:
    tokens[row, 0], tokens[row, 1], tokens[row, 2], tokens[row, 3] = number, start, end, is_suffix


def _finish(model: Wordpiece, node: int, tokens: Array, first: int, count: int, start: int, end: int) -> int:
    """Turns a word's codes into tokens, and returns the new count. If that is `first`, the word is unknown."""
    most, at = first + end - start, start
    if node == model.suffix_root and count == first:
        for code in model.suffix_codes:
            count = _append(tokens, count, most, code)
        if count == first + 1 and tokens[first, 0] >> 8 & 0x3FFFFF == model.unknown:
            return first
    while node != model.suffix_root and node != model.punctuation_node:
        node, count = _fall_back(model, node, tokens, count, most)
        if node < 0:
            return first
    for row in range(first, count):
        code = tokens[row, 0]
        after = at + (code & 0xFF) + 1 + (model.suffix_length if code >> 30 and at == start else 0)
        _put(tokens, row, code >> 8 & 0x3FFFFF, at, after, at > start)
        at = after
    return count


@kernel
def split_wordpieces(model: Wordpiece, text: Array, kinds: Array, edges: Array, tokens: Array, splits: Array) -> None:
    """`tokens` has room for a row for each byte: an id, a start, an end, and whether the piece is a suffix."""
    count = splits[0] = 0
    for line in range(edges.size - 1):
        at, stop = edges[line], edges[line + 1]
        while at < stop:
            start, last, first, node = at, at, count, 0
            while at < stop and _after(kinds, at, stop) - start <= model.most_bytes:
                after, child = _after(kinds, at, stop), node
                for place in range(at, after):
                    child = _child(model.trie, child, text[place]) if child >= 0 else child
                if child >= 0:
                    node, last, at = child, at, after
                    continue
                link, count = _fall_back(model, node, tokens, count, first + at - start)
                if link < 0:
                    break
                node = link
            if at > start and (_ends_word(kinds, at, stop) or kinds[last] == ALONE):
                count = _finish(model, node, tokens, first, count, start, at)
            elif kinds[at] == SPACE:
                at = _after(kinds, at, stop)
                continue
            else:
                count, is_alone, at = first, kinds[at] == ALONE, _after(kinds, at, stop)
                while not (is_alone or _ends_word(kinds, at, stop)):
                    at += 1
            if count == first:
                _put(tokens, first, model.unknown, start, at, False)
                count += 1
        splits[line + 1] = count
