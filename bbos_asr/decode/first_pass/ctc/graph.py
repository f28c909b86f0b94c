"""What the search walks: the lexicon tree, the grammar and the spelling model, as arrays.

They are composed on the fly. The grammar's arcs are labelled with the lexicon's entries, so the
arcs of a state that a prefix can still reach lie side by side, and the cheapest of them is the
prefix's look-ahead.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bbos_asr.arrays.ragged import offsets, owners, spans
from bbos_asr.arrays.sorting import lower_bound, search
from bbos_asr.decode.first_pass.ctc.lexicon import ROOT, Lexicon, Records
from bbos_asr.kernel import Floats, Ints, inline, tight_kernel
from bbos_asr.lm.fst.grammar import Grammar, GrammarArrays, follow
from bbos_asr.lm.vocabulary import UNK

SPELLING = np.dtype([("state", np.int32), ("cost", np.float32)])
"""Where a prefix leaves the spelling model, and what it has cost there."""


class Graph(NamedTuple):
    blank: int
    starts_word: Ints  # per token
    first_unit: Ints  # per token, into `token_unit`
    token_unit: Ints

    nodes: Records
    first_child: Ints  # per node, into `child_unit` and `child_node`
    child_unit: Ints
    child_node: Ints

    grammar: GrammarArrays
    start: int
    unigram_state: int
    unigram_look_ahead: Floats  # per node

    is_open: bool  # whether words outside the lexicon can be recognised
    least_unknown_cost: float  # of the grammar's unknown word, in any state
    speller: GrammarArrays
    speller_word: Ints  # per unit
    spelling: Records  # per node


def build_graph(lexicon: Lexicon, grammar: Grammar, speller: Grammar, word_costs: Floats) -> Graph:
    """`word_costs` has a number for each of the lexicon's words, which begin with the grammar's.

    A word of the grammar pays it as an extra. Any other becomes a unigram of that cost.
    """
    tokens, nodes = lexicon.tokens, lexicon.nodes
    children = 1 + np.argsort(nodes["parent"][1:], kind="stable").astype(np.int32)
    first_child = offsets(np.bincount(nodes["parent"][1:], minlength=len(nodes)))
    unigram_state = grammar.scorer().no_history
    arrays = _over_entries(grammar, unigram_state, lexicon.word_of_entry, word_costs)
    graph = Graph(
        tokens.blank,
        np.array(tokens.starts_word, np.int32),
        *lexicon.unit_ids(tokens.letters),
        nodes,
        first_child.astype(np.int32),
        nodes["unit"][children],
        children,
        arrays,
        int(grammar.start),
        int(unigram_state),
        np.full(len(nodes), np.inf, np.float32),
        not lexicon.is_phonetic,
        float(arrays.cost[arrays.word == UNK].min()),
        speller.arrays,
        speller.vocabulary.ids(lexicon.units),
        np.zeros(len(nodes), SPELLING),
    )
    graph.spelling[ROOT]["state"] = speller.start
    _score_nodes(graph)
    return graph


def _over_entries(
    grammar: Grammar, unigram_state: int, word_of_entry: Ints, word_costs: Floats
) -> GrammarArrays:
    """The grammar with an arc for each entry of each arc's word, sorted by entry."""
    arrays, known = grammar.arrays, len(grammar.vocabulary)
    lacks_unknown_word = arrays.word[arrays.first_arc[unigram_state]] != UNK
    added = np.array(
        [UNK] * int(lacks_unknown_word) + list(range(known, len(word_costs))), np.int32
    )
    if len(added):
        arrays = _with_unigrams(arrays, unigram_state, added)
    if word_costs.any():
        arrays = arrays._replace(cost=arrays.cost + word_costs.astype(np.float32)[arrays.word])
    if np.array_equal(word_of_entry, np.arange(len(word_costs))):
        return arrays  # as when the words are sorted, and can all be spelt
    entries_by_word = np.argsort(word_of_entry, kind="stable").astype(np.int32)
    first_of_word = offsets(np.bincount(word_of_entry, minlength=len(word_costs)))
    copies = np.diff(first_of_word)[arrays.word]
    entry = entries_by_word[spans(first_of_word[arrays.word], copies)]
    first_copy = offsets(copies)
    first_arc = first_copy[arrays.first_arc].astype(np.int32)
    order = np.argsort(owners(first_arc) << 32 | entry, kind="stable")  # mostly sorted already
    arc = owners(first_copy)[order]
    return arrays._replace(
        first_arc=first_arc,
        word=entry[order],
        cost=arrays.cost[arc],
        next_state=arrays.next_state[arc],
    )


def _with_unigrams(arrays: GrammarArrays, state: int, words: Ints) -> GrammarArrays:
    """Give each of the ascending `words` a free arc from `state` back to itself."""
    first, stop = arrays.first_arc[state : state + 2]
    places = first + np.searchsorted(arrays.word[first:stop], words)
    first_arc = arrays.first_arc.copy()
    first_arc[state + 1 :] += len(words)
    return arrays._replace(
        first_arc=first_arc,
        word=np.insert(arrays.word, places, words),
        cost=np.insert(arrays.cost, places, 0.0),
        next_state=np.insert(arrays.next_state, places, state),
    )


@inline
def child_of(graph: Graph, node: int, unit: int) -> int:
    """The node that `unit` leads to, or -1 if no word goes on that way."""
    place = search(graph.child_unit, graph.first_child[node], graph.first_child[node + 1], unit)
    return graph.child_node[place] if place >= 0 else -1


@inline
def take_word(grammar: GrammarArrays, state: int, word: int) -> tuple[int, float]:
    """The state after a word, and its cost with any back-offs: infinite if no state has it."""
    state, arc, backoff_cost = follow(grammar, state, word)
    if arc < 0:
        return state, np.inf
    return grammar.next_state[arc], backoff_cost + grammar.cost[arc]


@inline
def _cheapest_arc(grammar: GrammarArrays, state: int, first_entry: int, stop_entry: int) -> float:
    stop_arc = grammar.first_arc[state + 1]
    arc = lower_bound(grammar.word, grammar.first_arc[state], stop_arc, first_entry)
    cheapest = np.inf
    while arc < stop_arc and grammar.word[arc] < stop_entry:
        cheapest = min(cheapest, grammar.cost[arc])
        arc += 1
    return cheapest


@inline
def _knows_unknown_word(grammar: GrammarArrays, state: int) -> bool:
    first_arc = grammar.first_arc[state]
    return first_arc < grammar.first_arc[state + 1] and grammar.word[first_arc] == UNK


@inline
def look_ahead(graph: Graph, state: int, node: int) -> tuple[int, float, float]:
    """Where the grammar stands once a word's prefix is `node`, or is outside the tree if negative.

    A state with no arc for any word of that prefix is sure to back off, so it does so now, and
    its hypotheses recombine with those of other histories. Gives the state, the back-off costs
    paid to reach it, and the least that a word of the lexicon can cost from there.
    """
    grammar = graph.grammar
    paid, cheapest = 0.0, np.inf
    lower, cost_to_lower = state, 0.0
    while True:
        if node < 0:
            own = np.inf
        elif lower == graph.unigram_state:
            own = graph.unigram_look_ahead[node]
        else:
            below = graph.nodes[node]
            own = _cheapest_arc(grammar, lower, below["first_entry"], below["stop_entry"])
        cheapest = min(cheapest, cost_to_lower + own)
        if grammar.backoff_state[lower] < 0:
            return state, paid, cheapest
        if lower == state and own == np.inf and not _knows_unknown_word(grammar, state):
            paid += grammar.backoff_cost[state]
            state = grammar.backoff_state[state]
        else:
            cost_to_lower += grammar.backoff_cost[lower]
        lower = grammar.backoff_state[lower]


@tight_kernel
def _score_nodes(graph: Graph) -> None:
    """Fill in `spelling` from the root down, and `unigram_look_ahead` from the leaves up."""
    for index in range(ROOT + 1, len(graph.nodes)):
        node = graph.nodes[index]
        before = graph.spelling[node["parent"]]
        state, cost = take_word(graph.speller, before["state"], graph.speller_word[node["unit"]])
        graph.spelling[index]["state"] = state
        graph.spelling[index]["cost"] = before["cost"] + cost
    cheapest = graph.unigram_look_ahead
    for index in range(len(graph.nodes) - 1, ROOT, -1):
        node = graph.nodes[index]
        for entry in range(node["first_entry"], node["first_longer_entry"]):
            cost = take_word(graph.grammar, graph.unigram_state, entry)[1]
            cheapest[index] = min(cheapest[index], cost)
        cheapest[node["parent"]] = min(cheapest[node["parent"]], cheapest[index])
