"""Reading a back-off grammar that OpenFst or k2 holds."""

from __future__ import annotations

from typing import BinaryIO, NamedTuple

import numpy as np

from bbos_asr.arrays.sorting import group_starts, rank_pairs
from bbos_asr.errors import InputError
from bbos_asr.io import openfst
from bbos_asr.io.files import StrPath
from bbos_asr.io.openfst import CELLS_PER_ARC, CELLS_PER_STATE
from bbos_asr.io.symbols import MAX_LABEL, Symbols
from bbos_asr.io.torch_files import read_tensors
from bbos_asr.kernel import Floats, Ints, tight_kernel
from bbos_asr.lm.fst.grammar import Grammar, word_labels
from bbos_asr.lm.ngram.trie import MAX_ORDER
from bbos_asr.lm.vocabulary import BOS, EOS, Vocabulary, is_graph_symbol

_FINAL = -1  # the label of a final cost, as in k2
_BACKOFF, _UNLISTED = -1, -2
_DAMAGED = "the FST is cut short or damaged. Copy or compile it again."


class _Body(NamedTuple):
    """What follows an FST's header. Costs are the bits of float32 values."""

    final_bits: Ints  # per state
    sizes: Ints  # per state: how many arcs leave it
    arcs: Ints  # a row each: input label, output label, cost and next state


class _Automaton(NamedTuple):
    """Arcs in any sequence. A final cost is an arc with the label `_FINAL`."""

    start: int
    states: int
    state: Ints  # per arc, as are the fields below
    label: Ints
    cost: Floats
    next_state: Ints


def read_fst(stream: BinaryIO, path: StrPath, symbols: Symbols | None) -> Grammar:
    """Read a binary G.fst whose back-off arcs read `#0` or epsilon."""
    data = stream.read()
    header, offset = openfst.read_header(data, 0, path)
    if header.fst_type not in ("vector", "const") or header.arc_type not in ("standard", "log"):
        raise InputError(
            f"a {header.fst_type!r} FST with {header.arc_type!r} arcs is no grammar that can be "
            "read. Convert it with `fstconvert --fst_type=vector`.",
            path,
        )
    if not 0 <= header.start < header.num_states <= (len(data) - offset) // (4 * CELLS_PER_STATE):
        raise InputError(_DAMAGED, path)
    read_body = _vector_body if header.fst_type == "vector" else _const_body
    try:
        final_bits, sizes, arcs = read_body(data, offset, header)
    except ValueError as error:
        raise InputError(_DAMAGED, path) from error
    final_cost = np.ascontiguousarray(final_bits).view(np.float32)
    finals = np.flatnonzero(final_cost != np.inf).astype(np.int32)
    input_label, _, cost_bits, next_state = arcs.T
    automaton = _Automaton(
        header.start,
        header.num_states,
        np.concatenate([np.arange(len(sizes), dtype=np.int32).repeat(sizes), finals]),
        np.concatenate([input_label, np.full_like(finals, _FINAL)]),
        np.concatenate([cost_bits, final_bits[finals]]).view(np.float32),
        np.concatenate([next_state, finals]),
    )
    return _as_grammar(automaton, symbols or header.input_symbols, path)


def read_k2(path: StrPath, symbols: Symbols | None) -> Grammar:
    """Read a grammar that was saved as `fsa.as_dict()`."""
    arcs = read_tensors(path).get("arcs")
    if not isinstance(arcs, np.ndarray) or arcs.dtype != np.int32 or arcs.shape[1:] != (4,):
        raise InputError("this holds no single k2 FSA. Save one with fsa.as_dict().", path)
    state, next_state, label, score_bits = np.ascontiguousarray(arcs.T)
    states = int(next_state.max(initial=0)) + 1
    if not len(arcs) or states > len(arcs) + 1 or state.min() < 0 or state.max() >= states:
        raise InputError(_DAMAGED, path)
    automaton = _Automaton(0, states, state, label, -score_bits.view(np.float32), next_state)
    return _as_grammar(automaton, symbols, path)


def _vector_body(data: bytes, offset: int, header: openfst.Header) -> _Body:
    """Each state is followed by its arcs."""
    cells = np.frombuffer(data, np.int32, (len(data) - offset) // 4, offset).copy()
    final_bits, sizes = np.empty((2, header.num_states), np.int32)
    if (arcs := _gather_arcs(cells, final_bits, sizes)) < 0:
        raise ValueError
    return _Body(final_bits, sizes, cells[: CELLS_PER_ARC * arcs].reshape(-1, CELLS_PER_ARC))


def _const_body(data: bytes, offset: int, header: openfst.Header) -> _Body:
    """A table of states is followed by a table of arcs."""
    alignment = 16 if header.is_aligned else 1
    offset += -offset % alignment
    states = np.frombuffer(data, np.int32, 5 * header.num_states, offset).reshape(-1, 5)
    offset += states.nbytes + -states.nbytes % alignment
    final_bits, _first_arc, sizes, _input_epsilons, _output_epsilons = states.T
    if sizes.min() < 0 or sizes.sum() != header.num_arcs:
        raise ValueError
    arcs = np.frombuffer(data, np.int32, CELLS_PER_ARC * header.num_arcs, offset)
    return _Body(final_bits, sizes, arcs.reshape(-1, CELLS_PER_ARC))


def _as_grammar(fst: _Automaton, symbols: Symbols | None, path: StrPath) -> Grammar:
    if not symbols:
        raise InputError("a grammar holds only word ids. Give its symbol table with --words.", path)
    if (
        not len(fst.label)
        or fst.next_state.min() < 0
        or fst.next_state.max() >= fst.states
        or not np.isfinite(fst.cost).all()
        or not _FINAL <= fst.label.min() <= fst.label.max() <= MAX_LABEL
    ):
        raise InputError(_DAMAGED, path)
    vocabulary, word = _words_of(fst.label, symbols, path)
    backs_off = word == _BACKOFF
    backoff_state = np.full(fst.states, -1, np.int32)
    backoff_cost = np.zeros(fst.states, np.float32)
    backoff_state[fst.state[backs_off]] = fst.next_state[backs_off]
    backoff_cost[fst.state[backs_off]] = fst.cost[backs_off]
    state, sorted_word, place = rank_pairs(fst.state, word)
    distinct_arcs = len(state) + np.count_nonzero(backoff_state >= 0)
    if distinct_arcs != len(word) or not _backoff_chains_end(backoff_state):
        raise InputError(
            "this is no back-off grammar: a state has two arcs for one word, or back-off arcs "
            "fork or loop. Give the ARPA file that it was made from.",
            path,
        )
    arc = np.empty(len(word), np.int32)
    arc[place] = np.arange(len(word))  # back-off arcs land on the last place, which is spare
    arc = arc[: len(state)]
    # Without #0, arpa2fst starts with an arc for <s>.
    after_bos = fst.next_state[(word == BOS) & (fst.state == fst.start)]
    return Grammar(
        vocabulary,
        int(after_bos[0]) if len(after_bos) else fst.start,
        group_starts(state, 0, fst.states + 1, 0),
        sorted_word,
        fst.cost[arc],
        fst.next_state[arc],
        backoff_state,
        backoff_cost,
    )


def _words_of(labels: Ints, symbols: Symbols, path: StrPath) -> tuple[Vocabulary, Ints]:
    """The vocabulary of the words on arcs, and each arc's word in it."""
    is_used = np.zeros(labels.max() + 2, np.bool_)
    is_used[labels] = True
    used = {
        w: label for w, label in symbols.items() if 0 < label < len(is_used) - 1 and is_used[label]
    }
    vocabulary = Vocabulary(word for word in used if not is_graph_symbol(word))
    word_of = np.full(len(is_used), _UNLISTED, np.int32)
    word_of[word_labels(vocabulary, used)] = np.arange(len(vocabulary))
    for name, meaning in (("<s>", BOS), ("</s>", EOS), ("#0", _BACKOFF)):
        word_of[used.get(name, 0)] = meaning
    word_of[0], word_of[_FINAL] = _BACKOFF, EOS
    if len(unlisted := np.flatnonzero(is_used & (word_of == _UNLISTED))):
        raise InputError(
            f"label {unlisted[0]} is not in words.txt. Give the table that it was compiled with.",
            path,
        )
    return vocabulary, word_of[labels]


def _backoff_chains_end(backoff_state: Ints) -> bool:
    """Whether every state runs out of back-off arcs as soon as an n-gram's would."""
    states = backoff_state
    for _ in range(MAX_ORDER):
        states = backoff_state[states[states >= 0]]
    return not len(states)


@tight_kernel
def _gather_arcs(cells: Ints, final_bits: Ints, sizes: Ints) -> int:
    """Move the arcs to the front of `cells`, and count them; -1 if a length is false."""
    at = kept = 0
    for state in range(len(sizes)):
        cells_left = len(cells) - at - CELLS_PER_STATE
        if cells_left < 0:
            return -1
        size, high_half = cells[at + 1], cells[at + 2]
        if high_half or not 0 <= CELLS_PER_ARC * size <= cells_left:
            return -1
        final_bits[state] = cells[at]
        sizes[state] = size
        at += CELLS_PER_STATE
        for _ in range(CELLS_PER_ARC * size):
            cells[kept] = cells[at]
            kept += 1
            at += 1
    return kept // CELLS_PER_ARC
