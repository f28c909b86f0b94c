"""k2 lattices as icefall holds them: the dictionary of an `Fsa` or `FsaVec`, in NumPy arrays."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bbos_asr.arrays.ragged import offsets, owners, spans
from bbos_asr.decode.formats import facts
from bbos_asr.decode.formats.unsorted import UnsortedLattices, file_id, utterance_id
from bbos_asr.decode.lattice.lattices import (
    ACOUSTIC,
    FINAL,
    GRAPH,
    LM,
    Arcs,
    Lattices,
    split_arcs,
)
from bbos_asr.decode.lattice.origin import Origin, System
from bbos_asr.decode.lattice.symbol_table import SymbolTable
from bbos_asr.decode.lattice.topology import numbered_nodes
from bbos_asr.decode.lattice.weights import Weights
from bbos_asr.errors import InputError
from bbos_asr.io.torch_files import Ragged, pack_fsas, unpack_fsas
from bbos_asr.kernel import Floats, Ints


def from_tensors(
    tensors: Mapping[str, Any],
    table: SymbolTable,
    path: str | None = None,
    ids: Sequence[str] | None = None,
) -> Lattices:
    try:
        origin = _origin(tensors, path)
        with np.errstate(all="ignore"):  # NaN is reported with its lattice's name later
            unsorted = _unsorted(tensors, ids or tensors.get("ids"), file_id(path or "lattice"))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"these are not k2 lattices ({error}). Save them with torch.save(fsa.as_dict(), path).",
            path,
        ) from error
    return unsorted.checked(table, origin)


def _origin(tensors: Mapping[str, Any], path: str | None) -> Origin:
    """A decoder's graph puts a word's label on any one of its frames, so words have no times."""
    may_hide_lm = "aux_labels" in tensors and "lm_scores" not in tensors
    origin = Origin("k2", path, System.CTC, word_aligned=False, may_hide_lm=may_hide_lm)
    if facts.KEY in tensors:
        return facts.with_facts(origin, json.loads(tensors[facts.KEY]), path)
    if "lm_weight" in tensors:  # written by release 0.1.0, with whole words' alignments
        origin = replace(origin, word_aligned=None)
        return facts.with_bare_weights(origin, Weights(float(tensors["lm_weight"])))
    return origin


def _unsorted(tensors: Mapping[str, Any], ids: Sequence[str] | None, name: str) -> UnsortedLattices:
    first_arc, rows = unpack_fsas(tensors["arcs"])
    count, label = len(first_arc) - 1, rows[:, 2].astype(np.int64)
    if ids is None:
        ids = [name] if count == 1 else [f"{name}_{i}" for i in range(count)]
    if len(ids) != count or not count or (rows[:, :2] < 0).any() or (label < FINAL).any():
        raise ValueError(f"{len(ids)} ids for {count} lattices, or a negative state or label")

    def rows_of(value: Ragged | Ints) -> Ragged:
        if not isinstance(value, Ragged):
            value = Ragged(np.arange(len(value) + 1), value)
        if len(value.splits) != len(rows) + 1 or value.values.ndim != 1:
            raise ValueError("an attribute does not have one entry for each arc")
        return value

    score = rows[:, 3].copy().view(np.float32).astype(np.float64)
    lm_score = rows_of(tensors.get("lm_scores", np.zeros(len(rows)))).values.astype(np.float64)
    acoustic = np.where(score == -np.inf, np.inf, lm_score.reshape(len(rows)) - score)
    costs: dict[str, Floats] = {ACOUSTIC: acoustic, GRAPH: np.zeros(len(rows)), LM: 0 - lm_score}
    if "alignment" in tensors:
        ragged = rows_of(tensors["alignment"])
        frames, first_frame, alignment = np.diff(ragged.splits), ragged.splits[:-1], ragged.values
    else:  # a decoder's transducer reads one token a frame
        frames = (label != FINAL) & ("aux_labels" in tensors)
        first_frame, alignment = np.arange(len(rows)), label

    # An arc becomes a chain with a piece for each of its words, and one more if it is final.
    spoken = rows_of(tensors.get("aux_labels", label))
    words = spoken.values.astype(np.int64)
    num_words = np.diff(offsets(words > 0)[spoken.splits])
    pieces = np.maximum(num_words + (label == FINAL), 1)
    first = offsets(pieces)
    word = np.zeros(first[-1], np.int64)
    word[spans(first[:-1], num_words)] = words[words > 0]
    word[first[1:][label == FINAL] - 1] = FINAL

    def on_first_piece(values: Any, dtype: type) -> Any:
        spread: np.ndarray = np.zeros(first[-1], dtype)
        spread[first[:-1]] = values
        return spread

    arcs = Arcs(
        word,
        {column: on_first_piece(cost, np.float64) for column, cost in costs.items()},
        on_first_piece(frames, np.int64),
        on_first_piece(first_frame, np.int64),
    )
    source, target, start = numbered_nodes(count, owners(first_arc), rows[:, 0], rows[:, 1])
    size = 1 + max(int(nodes.max(initial=0)) for nodes in (source, target, start))
    ends = split_arcs(source, target, pieces, size)
    return UnsortedLattices([utterance_id(each) for each in ids], start, *ends, arcs, alignment)


def to_tensors(lattices: Lattices) -> dict[str, Any]:
    """Word ids in `aux_labels`, graph scores in `lm_scores`, and acoustic plus graph in `scores`.

    Labels are tokens if no arc has more than one frame, and else word ids.
    """
    arcs = lattices.arcs
    word = np.append(lattices.labels, FINAL)[arcs.word]
    tensors: dict[str, Any] = {"aux_labels": word.astype(np.int32), "ids": lattices.ids}
    label = word
    if arcs.frames.max() == 1 and not arcs.frames[word == FINAL].any():
        label = np.minimum(word, 0)
        label[arcs.frames > 0] = lattices.frame_ids()
    score = -(arcs.costs[ACOUSTIC] + arcs.graph_cost)
    return tensors | {
        "arcs": pack_fsas(lattices.first_node, lattices.source, lattices.target, label, score),
        "lm_scores": (-arcs.graph_cost).astype(np.float32),
        "alignment": Ragged(offsets(arcs.frames).astype(np.int32), lattices.frame_ids()),
        facts.KEY: json.dumps(facts.facts_of(lattices.origin)),
    }
