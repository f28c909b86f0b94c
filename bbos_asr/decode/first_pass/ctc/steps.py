"""Where a token takes a hypothesis inside a word: down the lexicon tree, or off it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from bbos_asr.arrays.hashing import mix_bits
from bbos_asr.decode.first_pass.ctc.graph import (
    Graph,
    child_of,
    end_of_spelling_cost,
    look_ahead,
    take_word,
)
from bbos_asr.decode.first_pass.ctc.lexicon import ROOT
from bbos_asr.decode.first_pass.ctc.records import Buffers, Settings
from bbos_asr.kernel import inline, tight_kernel
from bbos_asr.lm.vocabulary import UNK


class Step(NamedTuple):
    """Where a hypothesis goes, what the graph charges on the way, and its new look-ahead."""

    state: int
    node: int
    cost: Any
    look_ahead: Any


@inline
def key_of(state: int, node: int, token: int) -> np.uint64:
    """A hash that is wide enough to stand for the three among the few that are in use at once."""
    return mix_bits(mix_bits(mix_bits(np.uint64(1), token), state), node)


@inline
def step_by_token(
    graph: Graph, settings: Settings, buffers: Buffers, state: int, node: int, token: int
) -> Step:
    """The step that a token with letters takes. Its cost is infinite if it leads nowhere."""
    key = key_of(state, node, token) | np.uint64(1)
    step = buffers.step_cache[(key >> np.uint64(8)) & np.uint64(len(buffers.step_cache) - 1)]
    if step["key"] != key:
        step["key"] = key
        _work_out(graph, settings, buffers, state, node, token, step)
    return Step(step["state"], step["node"], step["cost"], step["look_ahead"])


@tight_kernel
def _work_out(
    graph: Graph, settings: Settings, buffers: Buffers, state: int, node: int, token: int, step: Any
) -> None:
    penalty = settings.word_penalty if node == ROOT else 0.0
    for place in range(graph.first_unit[token], graph.first_unit[token + 1]):
        unit = graph.token_unit[place]
        penalty += settings.letter_penalty
        child = child_of(graph, node, unit) if node >= 0 else -1
        if child >= 0:
            node = child
        elif graph.is_open and buffers.status[0]["prefixes"] < len(buffers.prefixes):
            node = _longer_prefix(graph, buffers, node, unit)
        else:
            step["cost"], step["look_ahead"] = np.inf, 0.0
            return
    state, backoff_cost, cheapest = look_ahead(graph, state, node)
    if graph.is_open and cheapest == np.inf:
        cheapest = _unknown_word_so_far(graph, settings, buffers, state, node)[1]
    step["state"], step["node"] = state, node
    step["cost"] = settings.lm_weight * (penalty + backoff_cost)
    step["look_ahead"] = settings.lm_weight * cheapest


@inline
def _spelling(graph: Graph, buffers: Buffers, node: int) -> tuple[int, float]:
    """The spelling model's state after a prefix, and the prefix's cost there."""
    if node >= 0:
        return graph.spelling[node]["state"], graph.spelling[node]["cost"]
    return buffers.prefixes[~node]["state"], buffers.prefixes[~node]["cost"]


@inline
def _longer_prefix(graph: Graph, buffers: Buffers, node: int, unit: int) -> int:
    """Spell on outside the tree. A prefix that has left the cache is only made a second time."""
    status, cache = buffers.status[0], buffers.prefix_cache
    slot = mix_bits(mix_bits(np.uint64(1), unit), node) & np.uint64(len(cache) - 1)
    index = cache[slot]
    prefix = buffers.prefixes[index]
    if index < status["prefixes"] and prefix["parent"] == node and prefix["unit"] == unit:
        return ~index
    state, cost = _spelling(graph, buffers, node)
    state, unit_cost = take_word(graph.speller, state, graph.speller_word[unit])
    index = cache[slot] = status["prefixes"]
    status["prefixes"] += 1
    prefix = buffers.prefixes[index]
    prefix["parent"], prefix["unit"] = node, unit
    prefix["state"], prefix["cost"] = state, cost + unit_cost
    return ~index


@inline
def _unknown_word_so_far(
    graph: Graph, settings: Settings, buffers: Buffers, state: int, node: int
) -> tuple[int, float]:
    state, cost = take_word(graph.grammar, state, UNK)
    spelling_cost = settings.spelling_weight * _spelling(graph, buffers, node)[1]
    return state, cost + settings.unknown_word_cost + spelling_cost


@inline
def unknown_word_end(
    graph: Graph, settings: Settings, buffers: Buffers, state: int, node: int
) -> tuple[int, float]:
    """The grammar's state after an unknown word that is spelt as `node`, and its whole cost."""
    state, cost = _unknown_word_so_far(graph, settings, buffers, state, node)
    end_cost = end_of_spelling_cost(graph, _spelling(graph, buffers, node)[0])
    return state, cost + settings.spelling_weight * end_cost
