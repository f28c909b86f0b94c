"""Writing ARPA files."""

from __future__ import annotations

import numpy as np

from bbos_asr.io.files import StrPath, write_bytes
from bbos_asr.kernel import Bytes, Floats, Ints, inline, tight_kernel
from bbos_asr.lm.ngram.model import NgramModel
from bbos_asr.lm.ngram.trie import Trie
from bbos_asr.parallel import thread_map
from bbos_asr.progress import track
from bbos_asr.text.scan import MINUS, NEWLINE, POINT, SPACE, TAB, ZERO, copy_bytes, store8
from bbos_asr.text.spellings import spell

_LINES_PER_PIECE = 1 << 16
_BUFFER_BYTES = 1 << 22
_LARGEST_NUMBER = 99.999999
_THREE_DIGITS = np.array([int.from_bytes(b"%03d" % n, "little") for n in range(1000)], np.uint64)


def write_arpa(model: NgramModel, path: StrPath) -> None:
    """Write tab-separated lines with six decimals, sorted as the unigrams are."""
    model.vocabulary.check_writable()
    trie = model.trie
    weights = model.log10_prob, model.log10_backoff
    spellings, offsets = spell(model.vocabulary.words)
    longest_line_bytes = model.order * int(np.diff(offsets).max()) + 48

    def lines(piece: tuple[int, int, int]) -> list[Bytes]:
        order, node, stop = piece
        texts = []
        history = np.empty(longest_line_bytes, np.uint8)
        while node < stop:
            out = np.empty(_BUFFER_BYTES + longest_line_bytes, np.uint8)
            ancestry = _ancestry(trie, node, order)
            size, node = _format(trie, weights, spellings, offsets, ancestry, stop, history, out)
            texts.append(out[:size])
        return texts

    with write_bytes(path) as stream:
        header = (f"ngram {k}={count}\n" for k, count in enumerate(model.ngram_counts, 1))
        stream.write(f"\\data\\\n{''.join(header)}".encode())
        for order, count in enumerate(model.ngram_counts, 1):
            stream.write(f"\n\\{order}-grams:\n".encode())
            stop = trie.nodes_of(order)[1]
            starts = range(stop - count, stop, _LINES_PER_PIECE)
            pieces = [(order, first, min(first + _LINES_PER_PIECE, stop)) for first in starts]
            for texts in track(thread_map(lines, pieces), f"Writing {order}-grams", len(pieces)):
                stream.writelines(text.data for text in texts)
        stream.write(b"\n\\end\\\n")


def _ancestry(trie: Trie, node: int, order: int) -> Ints:
    """The root, each longer history of an n-gram, and the n-gram itself."""
    nodes = np.full(order + 1, node, np.int32)
    for depth in reversed(range(order)):
        nodes[depth] = trie.first_child.searchsorted(nodes[depth + 1], "right") - 1
    return nodes


@inline
def _put_number(out: Bytes, at: int, value: float) -> int:
    """Write a number with six decimals, and return its end.

    The sign and the tens are always written, and overwritten where they are not needed.
    """
    millionths = np.uint32(min(abs(float(value)), _LARGEST_NUMBER) * 1e6 + 0.5)
    out[at] = MINUS
    at += int(value < 0 and millionths > 0)
    whole = millionths // np.uint32(1_000_000)
    fraction = millionths % np.uint32(1_000_000)
    out[at] = ZERO + whole // np.uint32(10)
    at += int(whole >= 10)
    # The eight bytes of "d.dddddd", lowest first.
    eight = np.uint64(POINT << 8 | ZERO) + np.uint64(whole % np.uint32(10))
    eight |= _THREE_DIGITS[fraction // np.uint32(1000)] << np.uint64(16)
    eight |= _THREE_DIGITS[fraction % np.uint32(1000)] << np.uint64(40)
    store8(out, at, eight)
    return at + 8


@inline
def _put_word(out: Bytes, at: int, spellings: Bytes, offsets: Ints, word: int) -> int:
    length = offsets[word + 1] - offsets[word] - 1  # without its line feed
    return copy_bytes(spellings, offsets[word], length, out, at)


@tight_kernel
def _format(
    trie: Trie,
    weights: tuple[Floats, Floats],
    spellings: Bytes,
    offsets: Ints,
    ancestry: Ints,
    stop: int,
    history: Bytes,
    out: Bytes,
) -> tuple[int, int]:
    """Write lines to `out`, from the last node of `ancestry` until `stop` or a full buffer.

    A history is spelt once, in `history`, for all its n-grams. Returns the lines' size in bytes
    and the next node.
    """
    log10_prob, log10_backoff = weights
    order = len(ancestry) - 1
    at = 0
    node = int(ancestry[order])
    while node < stop and at < _BUFFER_BYTES:
        ancestry[order] = node
        for depth in range(order - 1, 0, -1):
            while trie.first_child[ancestry[depth] + 1] <= ancestry[depth + 1]:
                ancestry[depth] += 1
        history[0] = TAB
        length = 1
        for depth in range(1, order):
            length = _put_word(history, length, spellings, offsets, trie.word[ancestry[depth]])
            history[length] = SPACE
            length += 1
        last = min(trie.first_child[ancestry[order - 1] + 1], stop)
        while node < last and at < _BUFFER_BYTES:
            at = _put_number(out, at, log10_prob[node])
            at = copy_bytes(history, 0, length, out, at)
            at = _put_word(out, at, spellings, offsets, trie.word[node])
            if node < len(log10_backoff) and (
                log10_backoff[node] != 0 or trie.first_child[node] < trie.first_child[node + 1]
            ):
                out[at] = TAB
                at = _put_number(out, at + 1, log10_backoff[node])
            out[at] = NEWLINE
            at += 1
            node += 1
    return at, node
