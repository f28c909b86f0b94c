"""The records that the search keeps, and the buffers that hold them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bbos_asr.decode.first_pass.ctc.lexicon import Records
from bbos_asr.kernel import Floats, Ints

NONE = -1

HYPOTHESIS = np.dtype(
    [
        ("cost", np.float64),  # of the path so far, with `look_ahead`
        ("acoustic", np.float64),  # the acoustic cost since the last word boundary
        ("look_ahead", np.float32),  # what the unfinished word is expected to cost, weighted
        ("state", np.int32),  # in the grammar
        ("node", np.int32),  # in the lexicon tree, or ~i for prefix i of an unknown word
        ("token", np.int32),  # of the last frame, which may be the blank
        ("trace", np.int32),  # how it came to the start of its word
        ("history", np.int32),  # a hash of the grammar's state there, and of the word before
        ("first_frame", np.int32),  # of its word's letters
        ("stop_frame", np.int32),
    ]
)

BOUNDARY, JOIN, NO_WORD = -1, -2, -3
TRACE = np.dtype(
    [
        ("kind", np.int32),  # one of those three, or else the entry of a word that has ended
        ("previous", np.int32),
        ("other", np.int32),
        ("extra_cost", np.float32),
        ("acoustic", np.float32),
        ("node", np.int32),
        ("first_frame", np.int32),
        ("stop_frame", np.int32),
    ]
)
"""One step of the search's history. Each points back to earlier ones, so they form a lattice.

A word has its `acoustic` cost, frames and `node`. `NO_WORD` is the silence that ends a path.
A `BOUNDARY` stands between words, at `stop_frame`.
A `JOIN` is where the `other` path lost to the `previous` one by `extra_cost`. It has that path's
`first_frame`, and by how much its `acoustic` cost was greater.
"""

PREFIX = np.dtype(
    [("parent", np.int32), ("unit", np.int32), ("state", np.int32), ("cost", np.float32)]
)
"""The start of an unknown word: a node or a shorter prefix, a unit, and the spelling model's."""

STEP = np.dtype(
    [
        ("key", np.uint64),  # of the state, node and token that it is taken from
        ("state", np.int32),
        ("node", np.int32),
        ("cost", np.float32),
        ("look_ahead", np.float32),
    ]
)
"""Where a token leads. Hypotheses last for several frames, so a cache answers most of these."""

SLOT = np.dtype([("key", np.uint64), ("round", np.int32), ("hypothesis", np.int32)])
"""A place in the table that finds equal hypotheses. It is empty unless it is of this round."""

STATUS = np.dtype(
    [
        ("frame", np.int64),
        ("round", np.int64),
        ("current", np.int64),  # how many of each are in use
        ("following", np.int64),
        ("traces", np.int64),
        ("prefixes", np.int64),
        ("best_cost", np.float64),  # among the current hypotheses
        ("threshold", np.float64),  # above the best cost, within which the beam was full
        ("cutoff", np.float64),  # the cost above which a following hypothesis is dropped
    ]
)


class Settings(NamedTuple):
    """Costs are in nats, and those of the language model are multiplied by `lm_weight`."""

    lm_weight: float
    word_penalty: float
    letter_penalty: float
    unknown_word_cost: float
    spelling_weight: float
    beam: int
    threshold: float
    lattice_beam: float


class Buffers(NamedTuple):
    status: Records  # one row
    current: Records
    following: Records
    slots: Records
    traces: Records
    prefixes: Records
    prefix_cache: Ints
    step_cache: Records
    tokens: Ints  # those worth trying in this frame, the blank first
    token_costs: Floats
    histogram: Ints
