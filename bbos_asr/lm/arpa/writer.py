"""Writing ARPA files."""

from __future__ import annotations

import numpy as np

from bbos_asr.files import StrPath, write_bytes
from bbos_asr.kernel import Bytes, Floats, Ints, inline, tight_kernel
from bbos_asr.lm.ngram.model import NgramModel
from bbos_asr.lm.ngram.trie import Trie
from bbos_asr.lm.text.scan import MINUS, NEWLINE, POINT, SPACE, TAB, ZERO, copy_bytes, store8
from bbos_asr.lm.text.word_table import spell
from bbos_asr.parallel import thread_map

_PIECE_BYTES = 1 << 23
_LARGEST_NUMBER = 99.999999
_THREE_DIGITS = np.array([int.from_bytes(b"%03d" % n, "little") for n in range(1000)], np.uint64)


def write_arpa(model: NgramModel, path: StrPath) -> None:
    """Write tab-separated lines with six decimals, sorted as the unigrams are."""
    trie = model.trie
    spellings, offsets = spell(model.vocabulary.words)
    line_bytes = model.order * int(np.diff(offsets).max()) + 48
    lines_per_piece = max(_PIECE_BYTES // line_bytes, 1)

    def lines(piece: tuple[int, int, int]) -> Bytes:
        order, first, stop = piece
        path_to_node = np.full(order + 1, first, np.int32)
        for depth in reversed(range(order)):
            path_to_node[depth] = (
                trie.first_child.searchsorted(path_to_node[depth + 1], "right") - 1
            )
        out, history = (
            np.empty((stop - first) * line_bytes, np.uint8),
            np.empty(line_bytes, np.uint8),
        )
        weights = (model.log10_prob, model.log10_backoff)
        return out[: _format(trie, weights, spellings, offsets, path_to_node, stop, history, out)]

    with write_bytes(path) as stream:
        header = (f"ngram {k}={count}\n" for k, count in enumerate(model.ngram_counts, 1))
        stream.write(f"\\data\\\n{''.join(header)}".encode())
        for order, count in enumerate(model.ngram_counts, 1):
            stream.write(f"\n\\{order}-grams:\n".encode())
            stop = trie.nodes_of(order)[1]
            starts = range(stop - count, stop, lines_per_piece)
            pieces = [(order, first, min(first + lines_per_piece, stop)) for first in starts]
            for text in thread_map(lines, pieces):
                stream.write(text.data)
        stream.write(b"\n\\end\\\n")


@inline
def _put_number(out: Bytes, at: int, value: float) -> int:
    millionths = np.uint32(min(abs(float(value)), _LARGEST_NUMBER) * 1e6 + 0.5)
    out[at] = MINUS
    at += int(value < 0 and millionths > 0)
    whole, fraction = millionths // np.uint32(1_000_000), millionths % np.uint32(1_000_000)
    out[at] = ZERO + whole // np.uint32(10)
    at += int(whole >= 10)
    digits = _THREE_DIGITS[fraction // np.uint32(1000)] << np.uint64(16)
    digits |= _THREE_DIGITS[fraction % np.uint32(1000)] << np.uint64(40)
    store8(out, at, digits | np.uint64(POINT << 8 | ZERO) + np.uint64(whole % np.uint32(10)))
    return at + 8


@inline
def _put_word(out: Bytes, at: int, spellings: Bytes, offsets: Ints, word: int) -> int:
    return copy_bytes(spellings, offsets[word], offsets[word + 1] - offsets[word] - 1, out, at)


@tight_kernel
def _format(
    trie: Trie,
    weights: tuple[Floats, Floats],
    spellings: Bytes,
    offsets: Ints,
    path: Ints,
    stop: int,
    history: Bytes,
    out: Bytes,
) -> int:
    """Lines for the nodes from `path[-1]` to `stop`. `path` holds that node's ancestors."""
    log10_prob, log10_backoff = weights
    order = len(path) - 1
    at, node = 0, int(path[order])
    while node < stop:
        path[order] = node
        for depth in range(order - 1, 0, -1):
            while trie.first_child[path[depth] + 1] <= path[depth + 1]:
                path[depth] += 1
        history[0], length = TAB, 1
        for depth in range(1, order):
            length = _put_word(history, length, spellings, offsets, trie.word[path[depth]]) + 1
            history[length - 1] = SPACE
        last = min(trie.first_child[path[order - 1] + 1], stop)
        while node < last:
            at = copy_bytes(history, 0, length, out, _put_number(out, at, log10_prob[node]))
            at = _put_word(out, at, spellings, offsets, trie.word[node])
            if node < len(log10_backoff) and (
                log10_backoff[node] != 0 or trie.first_child[node] < trie.first_child[node + 1]
            ):
                out[at] = TAB
                at = _put_number(out, at + 1, log10_backoff[node])
            out[at] = NEWLINE
            at += 1
            node += 1
    return at
