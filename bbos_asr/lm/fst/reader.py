"""Reading a back-off grammar that OpenFst or k2 holds."""

from __future__ import annotations

import io
import logging
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from bbos_asr.arrays.sorting import group_starts, rank_pairs
from bbos_asr.errors import InputError
from bbos_asr.io import openfst
from bbos_asr.io.files import StrPath, open_bytes
from bbos_asr.io.openfst import CELLS_PER_ARC, CELLS_PER_STATE
from bbos_asr.io.symbols import MAX_LABEL, Symbols, read_symbols
from bbos_asr.io.torch_files import read_tensors, unpack_fsas
from bbos_asr.kernel import Floats, Ints, Mask, tight_kernel
from bbos_asr.lm.fst.grammar import Grammar
from bbos_asr.lm.fst.tables import tables_near, word_labels, words_digest
from bbos_asr.lm.model import IMPOSSIBLE_LOG10_PROB, LN10
from bbos_asr.lm.ngram.trie import MAX_ORDER
from bbos_asr.lm.vocabulary import BOS, EOS, Vocabulary, is_graph_symbol

log = logging.getLogger(__name__)

_FINAL = -1  # the label of a final cost, as in k2
_BACKOFF, _UNLISTED = -1, -2
# An infinite cost is read as ARPA's zero. It is rounded up, so that it counts as impossible.
_IMPOSSIBLE_COST = np.nextafter(np.float32(-LN10 * IMPOSSIBLE_LOG10_PROB), np.float32(np.inf))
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
    state: Ints  # per arc, as are the next three
    label: Ints
    cost: Floats
    next_state: Ints
    silent_label: Ints  # of each arc that puts out epsilon, as a back-off arc does
    digest: int | None  # of its words, if we wrote the file
    own_symbols: Symbols | None


class _Reading(NamedTuple):
    """What a table makes of a grammar's labels."""

    vocabulary: Vocabulary
    word_of: Ints  # per label: a word, or `_BACKOFF`
    digest: int


def read_grammar(stream: io.BufferedReader, path: StrPath, symbols: Symbols | None) -> Grammar:
    """Read a G.fst or a G.pt through its own table, which may be `symbols` or lie near it."""
    fst = _read_automaton(stream, path)
    tables: dict[str, Symbols | Path] = {}
    if symbols:
        tables["the given words.txt"] = symbols
    if fst.own_symbols:
        tables["its built-in table"] = fst.own_symbols
    tables |= {str(table): table for table in tables_near(path)}
    name, reading = _choose_table(fst, tables, path)
    if symbols and tables[name] is not symbols:
        log.info("%s was not compiled with the given words.txt, and is read with %s.", path, name)
    return _as_grammar(fst, reading, path)


def vocabulary_through(path: Path, symbols: Symbols) -> Vocabulary | None:
    """The words of the grammar in a file, or None unless `symbols` can be its table."""
    try:
        with open_bytes(path) as stream:
            fst = _read_automaton(stream, path)
        return _choose_table(fst, {"the table": symbols}, path)[1].vocabulary
    except InputError:
        return None


def _choose_table(
    fst: _Automaton, tables: dict[str, Symbols | Path], path: StrPath
) -> tuple[str, _Reading]:
    """The table with the grammar's digest. Without a digest, all that fit it must agree."""
    if not tables:
        raise InputError("a grammar holds only word ids. Give its symbol table with --words.", path)
    is_used = np.zeros(fst.label.max() + 2, np.bool_)  # the last place is `_FINAL`'s
    is_used[fst.label] = True
    fitting: list[tuple[str, _Reading]] = []
    misfits: list[InputError] = []
    for name, table in tables.items():
        try:
            symbols = read_symbols(table) if isinstance(table, Path) else table
            fitting.append((name, _read_labels(fst, is_used, symbols, name, path)))
        except InputError as error:
            misfits.append(error)
        if fitting and fst.digest is not None:
            break
    if not fitting:
        raise misfits[0]
    first_name, first = fitting[0]
    for name, reading in fitting:
        if reading.digest != first.digest:
            raise InputError(
                f"{first_name} and {name} give its labels different words, and it does not say "
                "which is its table. Compile it again, or move it away from the wrong table.",
                path,
            )
    return first_name, first


def _read_automaton(stream: io.BufferedReader, path: StrPath) -> _Automaton:
    is_fst = stream.peek(len(openfst.MAGIC)).startswith(openfst.MAGIC)
    fst = _read_fst(stream, path) if is_fst else _read_k2(path)
    if (
        not len(fst.label)
        or fst.next_state.min() < 0
        or fst.next_state.max() >= fst.states
        or not fst.cost.min() > -np.inf
        or not _FINAL <= fst.label.min() <= fst.label.max() <= MAX_LABEL
    ):
        raise InputError(_DAMAGED, path)
    return fst._replace(cost=np.minimum(fst.cost, _IMPOSSIBLE_COST))


def _read_fst(stream: BinaryIO, path: StrPath) -> _Automaton:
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
    input_label, output_label, cost_bits, next_state = arcs.T
    return _Automaton(
        header.start,
        header.num_states,
        np.concatenate([np.arange(len(sizes), dtype=np.int32).repeat(sizes), finals]),
        np.concatenate([input_label, np.full_like(finals, _FINAL)]),
        np.concatenate([cost_bits, final_bits[finals]]).view(np.float32),
        np.concatenate([next_state, finals]),
        input_label[output_label == 0],
        header.digest,
        header.input_symbols,
    )


def _read_k2(path: StrPath) -> _Automaton:
    """Read `fsa.as_dict()` of an FSA, or of a vector of one."""
    saved = read_tensors(path)
    try:
        first_arc, arcs = unpack_fsas(saved["arcs"])
    except (KeyError, ValueError) as error:
        raise InputError("this holds no k2 FSA. Save one with fsa.as_dict().", path) from error
    if len(first_arc) != 2:
        raise InputError(f"this holds {len(first_arc) - 1} FSAs, but a grammar is one.", path)
    state, next_state, label, score_bits = np.ascontiguousarray(arcs.T)
    states = int(next_state.max(initial=0)) + 1
    if not len(arcs) or states > len(arcs) + 1 or state.min() < 0 or state.max() >= states:
        raise InputError(_DAMAGED, path)
    output_label, digest = saved.get("aux_labels"), saved.get("words_digest")
    if not isinstance(output_label, np.ndarray) or output_label.shape != label.shape:
        output_label = label
    return _Automaton(
        0,
        states,
        state,
        label,
        -score_bits.view(np.float32),
        next_state,
        label[output_label == 0],
        digest if isinstance(digest, int) else None,
        None,
    )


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


def _as_grammar(fst: _Automaton, reading: _Reading, path: StrPath) -> Grammar:
    word = reading.word_of[fst.label]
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
        reading.vocabulary,
        int(after_bos[0]) if len(after_bos) else fst.start,
        group_starts(state, 0, fst.states + 1, 0),
        sorted_word,
        fst.cost[arc],
        fst.next_state[arc],
        backoff_state,
        backoff_cost,
    )


def _read_labels(
    fst: _Automaton, is_used: Mask, symbols: Symbols, name: str, path: StrPath
) -> _Reading:
    """Raises an error if the table, which messages call `name`, cannot be the grammar's."""
    remedy = "Give the table that it was compiled with as --words, or compile it again."
    used = {
        w: label for w, label in symbols.items() if 0 < label < len(is_used) - 1 and is_used[label]
    }
    vocabulary = Vocabulary(word for word in used if not is_graph_symbol(word))
    labels = word_labels(vocabulary, used)
    word_of = np.full(len(is_used), _UNLISTED, np.int32)
    word_of[labels] = np.arange(len(vocabulary))
    for marker, meaning in (("<s>", BOS), ("</s>", EOS), ("#0", _BACKOFF)):
        word_of[used.get(marker, 0)] = meaning
    word_of[0], word_of[_FINAL] = _BACKOFF, EOS
    if len(unlisted := np.flatnonzero(is_used & (word_of == _UNLISTED))):
        raise InputError(f"label {unlisted[0]} is not in {name}. {remedy}", path)
    if len(fst.silent_label) and _BACKOFF not in word_of[fst.silent_label]:
        label = fst.silent_label[0]
        raise InputError(f"its back-off label, {label}, is not #0 in {name}. {remedy}", path)
    digest = words_digest(vocabulary, labels)
    if fst.digest not in (None, digest):
        raise InputError(f"its labels stand for other words than in {name}. {remedy}", path)
    return _Reading(vocabulary, word_of, digest)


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
