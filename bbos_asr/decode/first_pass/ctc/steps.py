"""Where a token takes a hypothesis inside a word: down the lexicon tree, or off it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from bbos_asr.arrays.hashing import mix_bits
from bbos_asr.decode.first_pass.ctc.graph import (
    Graph,
    child_of,
    look_ahead,
    take_word,
)
from bbos_asr.decode.first_pass.ctc.lexicon import ROOT
from bbos_asr.decode.first_pass.ctc.records import Buffers, Settings
from bbos_asr.kernel import inline
from bbos_asr.lm.vocabulary import EOS, UNK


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
    graph: Graph, settings: Settings, buffers: Buffers, source: Step, token: int, allowed: float
) -> Step:
    """The step that a token with letters takes.

    Its cost is infinite if it leads nowhere, or is sure to add more than `allowed`.
    """
    key = key_of(source.state, source.node, token) | np.uint64(1)
    step = buffers.step_cache[(key >> np.uint64(8)) & np.uint64(len(buffers.step_cache) - 1)]
    if step["key"] != key:
        first_unit, stop_unit = graph.first_unit[token], graph.first_unit[token + 1]
        penalty = settings.letter_penalty * (stop_unit - first_unit)
        penalty += settings.word_penalty if source.node == ROOT else 0.0
        allowed += source.look_ahead - settings.lm_weight * penalty
        node = _spell_on(graph, settings, buffers, source.node, first_unit, stop_unit, allowed)
        if node == ROOT:
            return Step(source.state, source.node, np.float32(np.inf), source.look_ahead)
        state, backoff_cost, cheapest = look_ahead(graph, source.state, node)
        if graph.is_open and cheapest == np.inf:
            cheapest = take_word(graph.grammar, state, UNK)[1]
            cheapest += _spelling_cost_so_far(graph, settings, buffers, node)
        step["key"], step["state"], step["node"] = key, state, node
        step["cost"] = settings.lm_weight * (penalty + backoff_cost)
        step["look_ahead"] = settings.lm_weight * cheapest
    return Step(step["state"], step["node"], step["cost"], step["look_ahead"])


@inline
def _spell_on(
    graph: Graph,
    settings: Settings,
    buffers: Buffers,
    node: int,
    first_unit: int,
    stop_unit: int,
    allowed: float,
) -> int:
    """The node or the prefix after some units, or `ROOT` if there is none within `allowed`.

    Most tokens lead off the tree, and are turned away here before the grammar is looked at.
    """
    for place in range(first_unit, stop_unit):
        unit = graph.token_unit[place]
        child = child_of(graph, node, unit) if node >= 0 else -1
        if child >= 0:
            node = child
            continue
        if not graph.is_open or buffers.status[0]["prefixes"] == len(buffers.prefixes):
            return ROOT
        least = graph.least_unknown_cost + _spelling_cost_so_far(graph, settings, buffers, node)
        if settings.lm_weight * least > allowed:
            return ROOT
        node = _longer_prefix(graph, buffers, node, unit)
    return node


@inline
def _spelling_cost_so_far(graph: Graph, settings: Settings, buffers: Buffers, node: int) -> float:
    return (
        settings.unknown_word_cost + settings.spelling_weight * _spelling(graph, buffers, node)[1]
    )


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
def whole_spelling_cost(graph: Graph, settings: Settings, buffers: Buffers, node: int) -> float:
    """What an unknown word that is spelt as `node` costs beyond the grammar's unknown word."""
    end_cost = take_word(graph.speller, _spelling(graph, buffers, node)[0], EOS)[1]
    so_far = _spelling_cost_so_far(graph, settings, buffers, node)
    return so_far + settings.spelling_weight * end_cost
