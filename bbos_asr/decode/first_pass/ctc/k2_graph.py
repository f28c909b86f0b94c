"""The lexicon and the grammar as one static graph over tokens: what icefall calls LG.

Each state of the grammar gets the part of the lexicon tree that its arcs spell, with their costs
pushed towards its root. That is what determinising L∘G gives, but for two things. A word's label
is on its last token, so that lattices are word-aligned. And that arc is repeated for each state
that the grammar may then back off to, so that there are no epsilons to remove.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from bbos_asr.arrays.ragged import offsets, owners, spans
from bbos_asr.decode.first_pass.ctc.graph import Graph
from bbos_asr.decode.first_pass.ctc.lexicon import FIRST_ENTRY, ROOT, Lexicon, Records
from bbos_asr.decode.first_pass.ctc.records import Settings
from bbos_asr.decode.first_pass.ctc.tokens import ALWAYS, NEVER
from bbos_asr.kernel import Floats, Ints
from bbos_asr.lm.fst.grammar import GrammarArrays, follow_all
from bbos_asr.lm.vocabulary import EOS, UNK

FINAL_TOKEN = NO_WORD = -1

ARC = np.dtype(
    [
        ("source", np.int32),
        ("target", np.int32),
        ("token", np.int32),
        ("word", np.int32),  # that ends with this token, or `NO_WORD`
        ("lm_cost", np.float32),
        ("spelling_cost", np.float32),
        ("letters", np.int16),
        ("begins_word", np.bool_),
    ]
)

_START = 0
_COST_OF_BREAKING_OFF = 100.0  # inside a word. k2 finds no path at all unless it may end there.


def build_lg(lexicon: Lexicon, graph: Graph) -> Records:
    """The arcs, in any sequence. State 0 is the start, and the highest state is final."""
    builder = _Builder(lexicon, graph)
    words = np.concatenate([*builder.known_words(), *builder.unknown_words()])
    words["letters"] = np.diff(graph.first_unit)[words["token"]]
    return builder.with_word_boundaries(words)


def arc_costs(arcs: Records, settings: Settings) -> Floats:
    """What the native search would charge for each arc."""
    cost = arcs["lm_cost"] + settings.spelling_weight * arcs["spelling_cost"]
    cost += settings.word_penalty * arcs["begins_word"]
    cost += settings.letter_penalty * arcs["letters"]
    cost += settings.unknown_word_cost * (arcs["word"] == UNK)
    return settings.lm_weight * cost


def _arcs(source: Ints, target: Any, token: Any, **fields: Any) -> Records:
    arcs = np.zeros(len(source), ARC)
    given = {"source": source, "target": target, "token": token, "word": NO_WORD, **fields}
    for name, values in given.items():
        arcs[name] = values
    return arcs


class _Builder:
    """Each state of the grammar has two states between words, and then those inside words.

    Just after a word, the next token must be one that can begin a word. After a separator, and at
    the start, it may be any.
    """

    def __init__(self, lexicon: Lexicon, graph: Graph) -> None:
        self._lexicon, self._graph, self._grammar = lexicon, graph, graph.grammar
        grammar = graph.grammar
        self._states = np.arange(len(grammar.backoff_state))
        self._after_separator = 1 + self._states
        self._after_word = 1 + len(self._states) + self._states
        self._first_inner = 1 + 2 * len(self._states)

        self._word_arcs = np.flatnonzero(grammar.word >= FIRST_ENTRY)
        nodes = lexicon.nodes
        ending_here = (nodes["first_longer_entry"] - nodes["first_entry"]).clip(0)
        node_of_entry = np.arange(len(nodes)).repeat(ending_here)
        node = node_of_entry[grammar.word[self._word_arcs] - FIRST_ENTRY]
        self._word_ends = _place(owners(grammar.first_arc)[self._word_arcs], node)
        self._inner, self._look_ahead = self._inner_places()
        self._in_unknown_word = self._first_inner + len(self._inner)

    def _inner_places(self) -> tuple[Ints, Floats]:
        """The sorted places that words go on from, and the cost of each one's cheapest word."""
        place, cost = self._word_ends, self._grammar.cost[self._word_arcs]
        places, costs = [place[:0]], [cost[:0]]
        while len(place):
            state, node = _state_and_node(place)
            parent = self._lexicon.nodes["parent"][node]
            is_inner = parent != ROOT
            place, cost = _cheapest(_place(state, parent)[is_inner], cost[is_inner])
            places.append(place)
            costs.append(cost)
        return _cheapest(np.concatenate(places), np.concatenate(costs))

    def known_words(self) -> list[Records]:
        grammar, steps = self._grammar, _token_steps(self._lexicon)
        inner, within = self._arcs_into(self._inner, steps)
        within["target"] = self._first_inner + inner
        within["lm_cost"] += self._look_ahead[inner]
        word_end, ending = self._arcs_into(self._word_ends, steps)
        arc = self._word_arcs[word_end]
        ending["word"] = self._lexicon.word_of_entry[grammar.word[arc]]
        ending["lm_cost"] += grammar.cost[arc]
        return [within, self._leading_to(ending, grammar.next_state[arc])]

    def _arcs_into(self, places: Ints, steps: tuple[Ints, Ints, Ints]) -> tuple[Ints, Records]:
        """For each token that leads to one of the places: its index, and an arc with no target.

        The arc gives back the look-ahead of its source.
        """
        first_step, earlier_node, token = steps
        state, node = _state_and_node(places)
        sizes = np.diff(first_step)[node]
        index, step = np.arange(len(places)).repeat(sizes), spans(first_step[node], sizes)
        begins_word = earlier_node[step] == ROOT
        inner = self._inner.searchsorted(_place(state[index], earlier_node[step]))
        source = np.where(
            begins_word, self._after_separator[state[index]], self._first_inner + inner
        )
        look_ahead = np.where(begins_word, 0.0, np.append(self._look_ahead, 0.0)[inner])
        return index, _arcs(source, 0, token[step], lm_cost=-look_ahead, begins_word=begins_word)

    def _leading_to(self, ending: Records, state: Ints) -> Records:
        """Arcs that end words, to these states of the grammar and to each that they back off to."""
        copies = [ending[:0]]
        while len(ending):
            ending["target"] = self._after_word[state]
            copies.append(ending)
            backs_off = self._grammar.backoff_state[state] >= 0
            ending, state = ending[backs_off], state[backs_off]
            ending["lm_cost"] += self._grammar.backoff_cost[state]
            state = self._grammar.backoff_state[state]
        return np.concatenate(copies)

    def unknown_words(self) -> list[Records]:
        """Any run of letters, from the state with no history, at the cost of each letter alone."""
        graph = self._graph
        if not graph.is_open:
            return []
        letter_cost = _costs_without_history(graph.speller, np.append(graph.speller_word, EOS))
        token_of_unit = owners(graph.first_unit)
        token_cost = np.bincount(token_of_unit, letter_cost[graph.token_unit])
        first = np.unique(token_of_unit)
        later = first[graph.starts_word[first] != ALWAYS]
        root, inside = self._after_separator[graph.unigram_state], self._in_unknown_word
        (next_state,), (cost,) = follow_all(
            self._grammar, np.array([graph.unigram_state]), np.array([UNK])
        )
        within = np.concatenate(
            [
                _arcs(np.full_like(first, root), inside, first, lm_cost=cost, begins_word=True),
                _arcs(np.full_like(later, inside), inside, later),
            ]
        )
        within["spelling_cost"] = token_cost[within["token"]]
        ending = within.copy()
        ending["word"] = UNK
        ending["spelling_cost"] += letter_cost[-1]
        return [within, self._leading_to(ending, np.full(len(ending), next_state))]

    def with_word_boundaries(self, words: Records) -> Records:
        """Add the separators, the states just after words, the start and the end."""
        graph, grammar, states = self._graph, self._grammar, self._states
        is_separator = (graph.starts_word != NEVER) & (np.diff(graph.first_unit) == 0)
        is_separator[graph.blank] = False
        separators = np.flatnonzero(is_separator)
        looping = self._after_separator.repeat(len(separators))
        final = self._in_unknown_word + 1
        end_cost = follow_all(grammar, states, np.full_like(states, EOS))[1]
        between = np.concatenate(
            [
                words[words["begins_word"]],
                _arcs(looping, looping, np.tile(separators, len(states))),
                _arcs(self._after_separator, final, FINAL_TOKEN, lm_cost=end_cost),
            ]
        )
        token = between["token"]
        after_word = between[(token == FINAL_TOKEN) | (graph.starts_word[token] != NEVER)]
        after_word["source"] += len(states)
        parts = [words[~words["begins_word"]], between, after_word]

        state, backoff_cost = graph.start, 0.0
        while state >= 0:
            from_start = between[between["source"] == self._after_separator[state]]
            from_start["source"] = _START
            from_start["lm_cost"] += backoff_cost
            parts.append(from_start)
            backoff_cost += grammar.backoff_cost[state]
            state = grammar.backoff_state[state]
        inside = np.arange(self._first_inner, final)
        parts.append(_arcs(inside, final, FINAL_TOKEN, lm_cost=_COST_OF_BREAKING_OFF))
        return np.concatenate(parts)


def _place(state: Ints, node: Ints) -> Ints:
    """A node of the lexicon tree in a state of the grammar, as one key."""
    return state.astype(np.int64) << 32 | node


def _state_and_node(place: Ints) -> tuple[Ints, Ints]:
    return place >> 32, place & 0xFFFFFFFF


def _cheapest(place: Ints, cost: Floats) -> tuple[Ints, Floats]:
    """The distinct places, sorted, and the least cost of each."""
    order = np.argsort(place, kind="stable")
    first = np.flatnonzero(np.diff(place[order], prepend=-1))
    return place[order[first]], np.minimum.reduceat(cost[order], first)


def _token_steps(lexicon: Lexicon) -> tuple[Ints, Ints, Ints]:
    """The tokens that lead to each node: where its steps begin, and each one's node and token."""
    tokens = lexicon.tokens
    spelt_by: dict[str, list[int]] = {}
    for token, letters in enumerate(tokens.letters):
        spelt_by.setdefault(letters, []).append(token)
    longest = max(map(len, spelt_by))
    parent, unit = lexicon.nodes["parent"].tolist(), lexicon.nodes["unit"].tolist()
    steps = []
    for node in range(len(parent)):
        earlier, letters = node, ""
        while earlier != ROOT and len(letters) < longest:
            earlier, letters = parent[earlier], lexicon.units[unit[earlier]] + letters
            for token in spelt_by.get(letters, ()):
                if earlier == ROOT or tokens.starts_word[token] != ALWAYS:
                    steps.append((node, earlier, token))
    later_node, earlier_node, step_token = np.array(steps, np.int64).reshape(-1, 3).T
    return offsets(np.bincount(later_node, minlength=len(parent))), earlier_node, step_token


def _costs_without_history(grammar: GrammarArrays, words: Ints) -> Floats:
    (root,) = np.flatnonzero(grammar.backoff_state < 0)
    return follow_all(grammar, np.full(len(words), root), words)[1]
