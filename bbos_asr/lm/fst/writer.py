"""Writing a grammar for OpenFst and for k2."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bbos_asr.arrays.sorting import rank_pairs
from bbos_asr.errors import InputError
from bbos_asr.io import openfst
from bbos_asr.io.files import StrPath, write_bytes
from bbos_asr.io.openfst import CELLS_PER_ARC, CELLS_PER_STATE
from bbos_asr.io.symbols import Symbols
from bbos_asr.io.torch_files import pack_fsas, unpack_fsas, write_tensors
from bbos_asr.kernel import Floats, Ints, tight_kernel
from bbos_asr.lm.fst.grammar import Grammar
from bbos_asr.lm.fst.tables import word_labels, words_digest
from bbos_asr.lm.vocabulary import EOS
from bbos_asr.parallel import thread_map

_STATES_PER_PIECE = 1 << 14
_INFINITY_BITS = np.float32(np.inf).view(np.int32)


class _Arcs(NamedTuple):
    """The word and back-off arcs of a run of states, in any sequence."""

    state: Ints  # counted from the run's first
    label: Ints
    cost: Floats
    next_state: Ints
    place: Ints  # among the arcs sorted by state and label, or -1 for an arc without a label


def write_fst(grammar: Grammar, symbols: Symbols, path: StrPath) -> None:
    """Write Kaldi's G.fst: back-off arcs read `#0:<eps>`, and arcs are sorted by input label."""
    labels, backoff_label = word_labels(grammar.vocabulary, symbols), _backoff_label(symbols)
    states = len(grammar.backoff_state)

    def encode(first: int) -> Ints:
        stop = min(first + _STATES_PER_PIECE, states)
        arcs = _labelled_arcs(grammar, first, stop, labels, backoff_label)
        sizes = np.bincount(arcs.state[arcs.place >= 0], minlength=stop - first)
        cells = np.empty(CELLS_PER_STATE * len(sizes) + CELLS_PER_ARC * sizes.sum(), np.int32)
        arcs_before = np.cumsum(sizes) - sizes
        _encode(arcs, arcs.cost.view(np.int32), sizes, arcs_before, backoff_label, cells)
        return cells

    digest = _digest(grammar, labels)
    header = openfst.header_bytes("standard", grammar.start, states, openfst.INPUT_SORTED, digest)
    with write_bytes(path) as stream:
        stream.write(header)
        for piece in thread_map(encode, range(0, states, _STATES_PER_PIECE)):
            stream.write(piece.view(np.uint8).data)


def write_k2(grammar: Grammar, symbols: Symbols, path: StrPath, keep_backoff_symbol: bool) -> None:
    """Write an arc-sorted FSA for `k2.Fsa.from_dict(torch.load(path))`. The start must be state 0.

    It has one of the two forms that icefall keeps a grammar in. For rescoring, that is a vector of
    one acceptor whose back-off arcs are epsilons. With `keep_backoff_symbol`, for building HLG, it
    is a single transducer whose back-off arcs read `#0`.
    """
    labels, states = word_labels(grammar.vocabulary, symbols), len(grammar.backoff_state)
    digest = _digest(grammar, labels)
    backoff_label = _backoff_label(symbols) if keep_backoff_symbol else 0
    final_label = labels[EOS] = max(int(labels.max()), backoff_label) + 1  # k2 sorts its -1 last
    arcs = _labelled_arcs(grammar, 0, states, labels, backoff_label)
    by_label = np.empty_like(arcs.place)
    by_label[arcs.place] = np.arange(len(by_label))
    is_final = arcs.label[by_label] == final_label
    label = np.where(is_final, -1, arcs.label[by_label])
    next_state = np.where(is_final, states, arcs.next_state[by_label])
    first_state = np.array([0, states + 1], np.int32)
    vector = pack_fsas(first_state, arcs.state[by_label], next_state, label, -arcs.cost[by_label])
    fsa = {"arcs": vector, "words_digest": digest}
    if keep_backoff_symbol:
        fsa["arcs"] = unpack_fsas(vector)[1]
        fsa["aux_labels"] = np.where(label == backoff_label, 0, label)
    write_tensors(fsa, path)


def _digest(grammar: Grammar, labels: Ints) -> int:
    """Of the words on arcs, which are all that a reader can check."""
    return words_digest(grammar.vocabulary, np.where(grammar.words_on_arcs(), labels, -1))


def _backoff_label(symbols: Symbols) -> int:
    if not symbols.get("#0"):
        raise InputError("words.txt has no #0 for the back-off arcs. Add it with an unused id.")
    return symbols["#0"]


def _labelled_arcs(
    grammar: Grammar, first: int, stop: int, labels: Ints, backoff_label: int
) -> _Arcs:
    """The arcs of the states from `first` to `stop`, back-off arcs included."""
    own = slice(grammar.first_arc[first], grammar.first_arc[stop])
    states = np.arange(stop - first, dtype=np.int32)
    backing_off = states[grammar.backoff_state[first:stop] >= 0]
    state = np.concatenate(
        [states.repeat(np.diff(grammar.first_arc[first : stop + 1])), backing_off]
    )
    label = np.concatenate([labels[grammar.word[own]], np.full_like(backing_off, backoff_label)])
    return _Arcs(
        state,
        label,
        np.concatenate([grammar.cost[own], grammar.backoff_cost[first + backing_off]]),
        np.concatenate([grammar.next_state[own], grammar.backoff_state[first + backing_off]]),
        rank_pairs(state, label).rank,
    )


@tight_kernel
def _encode(
    arcs: _Arcs, cost_bits: Ints, sizes: Ints, arcs_before: Ints, backoff_label: int, cells: Ints
) -> None:
    """Lay a run of states out as OpenFst does. `sizes` counts each one's labelled arcs."""
    for state in range(len(sizes)):
        at = CELLS_PER_STATE * state + CELLS_PER_ARC * arcs_before[state]
        cells[at] = _INFINITY_BITS
        cells[at + 1] = sizes[state]
        cells[at + 2] = 0  # the count's high half
    for arc, state in enumerate(arcs.state):
        if arcs.place[arc] < 0:  # </s> is the state's final cost
            cells[CELLS_PER_STATE * state + CELLS_PER_ARC * arcs_before[state]] = cost_bits[arc]
        else:
            at = CELLS_PER_STATE * (state + 1) + CELLS_PER_ARC * arcs.place[arc]
            label = arcs.label[arc]
            cells[at] = label
            cells[at + 1] = label * (label != backoff_label)
            cells[at + 2] = cost_bits[arc]
            cells[at + 3] = arcs.next_state[arc]
