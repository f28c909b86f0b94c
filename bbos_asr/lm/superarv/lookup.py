"""A chain's probabilities for many events at once.

Nearly every look-up misses the processor's caches. So all of them take one step before any takes
the next, with no branch on what memory returns, and their waits overlap. Indices are unsigned,
which spares each the test for a negative one.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy import uint32
from numpy.typing import NDArray

from bbos_asr.arrays.block_search import Blocks, search_blocks
from bbos_asr.kernel import Floats, Ints, Mask, kernel, tight_kernel
from bbos_asr.lm.estimation.chain import ChainTable
from bbos_asr.lm.estimation.context_tree import events_in, find_event, narrow
from bbos_asr.lm.fields import narrowed
from bbos_asr.lm.superarv.lexicon import Targets

_MOST_TABULATED_PROBS = 1 << 21  # of a tag chain: two levels for a few hundred tags

_Indices = NDArray[uint32]


class Lookup(NamedTuple):
    """A chain, laid out for scoring. It predicts outcomes: tags, or entries of the lexicon.

    Its top levels are interpolated beforehand, so that only those below need to be searched.
    """

    columns: Ints
    root_of_tag: Ints  # the context from which a walk starts, by the predicted tag, or -1
    is_level: Mask  # per column: whether the chain has a level that ends with it
    first_child: Ints
    children: Blocks
    leftover: Floats
    first_event: Ints
    events: Blocks
    discounted: Floats
    top_columns: int  # so many are read by the top levels
    top_probs: Floats  # (their contexts, outcomes), with one row if they read none
    target: Ints  # per outcome
    weight: Floats  # per outcome: the chain's weight, times the outcome's share of its target

    @classmethod
    def for_tags(cls, table: ChainTable, columns: Ints, weight: float, base: Floats) -> Lookup:
        """`base` is each tag's probability below every level."""
        tags = len(base)
        contexts = table.tree.first_contexts(len(columns) + 1)[1:]  # down to each depth
        top_columns = int(np.count_nonzero(contexts[1:] * tags <= _MOST_TABULATED_PROBS))
        top_probs = np.tile(base, (max(contexts[top_columns], 1), 1))
        _tabulate(table, top_probs)
        roots, targets = np.zeros(tags, np.int32), np.arange(tags, dtype=np.int32)
        weights = np.full(tags, weight)
        tree = _searchable(table, len(columns), 1)
        return cls(columns, roots, *tree, top_columns, top_probs, targets, weights)

    @classmethod
    def for_words(
        cls, table: ChainTable, columns: Ints, weight: float, entries: Targets, tag_of_entry: Ints
    ) -> Lookup:
        """The table's first column is the predicted tag, and `columns` follow that."""
        roots, probs = _under_own_tags(table, entries, tag_of_entry)
        weights = weight * entries.share
        tree = _searchable(table, len(columns), 2)
        return cls(columns, roots, *tree, 0, probs[None], entries.target, weights)


def _searchable(
    table: ChainTable, columns: int, first_depth: int
) -> tuple[Mask, Ints, Blocks, Floats, Ints, Blocks, Floats]:
    """The fields that come from the table alone. The first column's contexts lie at that depth."""
    tree, leftover, discounted = table
    first_contexts = tree.first_contexts(first_depth + columns)[first_depth:]
    is_level = np.diff(tree.first_event[first_contexts]) > 0
    children, events = Blocks.of(narrowed(tree.value)), Blocks.of(tree.target)
    return is_level, tree.first_child, children, leftover, tree.first_event, events, discounted


@tight_kernel
def _tabulate(table: ChainTable, probs: Floats) -> None:
    """Interpolate a row for each of the first contexts. The first row starts as the base."""
    tree, (contexts, targets) = table.tree, probs.shape
    for context in range(contexts):
        for target in range(targets):
            probs[context, target] *= table.leftover[context]
        for event in events_in(tree, context):
            if tree.target[event] < targets:  # which only a forged table's is not
                probs[context, tree.target[event]] += table.discounted[event]
        for child in range(tree.first_child[context], min(tree.first_child[context + 1], contexts)):
            for target in range(targets):
                probs[child, target] = probs[context, target]


@kernel
def _under_own_tags(table: ChainTable, entries: Targets, tags: Ints) -> tuple[Ints, Floats]:
    """Each tag's context, and the probability of each entry's target in that of its tag."""
    roots, probs = np.full(tags.max() + 1, -1, np.int32), entries.base.copy()
    for entry, tag in enumerate(tags):
        root = roots[tag] = narrow(table.tree, 0, tag)
        for context in (0, root):
            if context >= 0:
                probs[entry] *= table.leftover[context]
                event = find_event(table.tree, context, entries.target[entry])
                if event >= 0:
                    probs[entry] += table.discounted[event]
    return roots, probs


class Questions(NamedTuple):
    """Outcomes after histories. A history is a hypothesis, and the tag that chooses its root."""

    row: Ints  # per history
    tag: Ints  # per history
    history: Ints  # per question
    outcome: Ints  # per question


class _Paths(NamedTuple):
    """The contexts that each history reaches. The levels are those below the top ones."""

    top: _Indices  # per history: its row of `top_probs`
    deepest: Ints  # per history
    first_event: Ints  # (levels, histories)
    stop_event: Ints  # (levels, histories): 0 past the deepest
    scale: Floats  # (levels + 1, histories): the product of the leftovers from this level on


class _Searches(NamedTuple):
    """The searches that are still going on, each for a history or for an answer."""

    owner: _Indices
    first: Ints
    stop: Ints
    wanted: Ints


@kernel
def add_probs(chain: Lookup, maps: Ints, rows: Ints, questions: Questions, out: Floats) -> None:
    """Add the chain's weighted P(outcome | history) to each question's place in `out`."""
    levels, histories = len(chain.columns) - chain.top_columns, len(questions.row)
    paths = _Paths(
        top=np.zeros(histories, uint32),
        deepest=np.empty(histories, np.int32),
        first_event=np.zeros((levels, histories), np.int32),
        stop_event=np.zeros((levels, histories), np.int32),
        scale=np.ones((levels + 1, histories)),
    )
    room = np.empty((3, len(out)), np.int32)
    searches = _Searches(np.empty(len(out), uint32), room[0], room[1], room[2])
    _find_paths(chain, maps, rows, questions, searches, paths)

    # Neighbours that back off to one context share an answer.
    answer = np.empty(len(out), uint32)
    history, outcome = np.empty_like(answer), np.empty_like(answer)
    answers, last_key = 0, np.int64(-1)
    for at in range(len(out)):
        own = uint32(questions.history[at])
        key = np.int64(paths.deepest[own]) << 32 | questions.outcome[at]
        answers += key != last_key
        last_key, place = key, uint32(answers - 1)
        answer[at], history[place], outcome[place] = place, own, questions.outcome[at]
    probs = np.empty(answers)
    _find_probs(chain, paths, history, outcome, searches, probs)
    for at in range(len(out)):
        out[at] += probs[answer[at]]


@tight_kernel
def _find_paths(
    chain: Lookup, maps: Ints, rows: Ints, questions: Questions, searches: _Searches, paths: _Paths
) -> None:
    """Walk down the tree with each history."""
    owner, first, stop, wanted = searches
    count = 0
    for history in range(len(paths.top)):
        root = paths.deepest[history] = chain.root_of_tag[uint32(questions.tag[history])]
        owner[uint32(count)], first[uint32(count)] = history, root
        count += root >= 0
    for depth in range(len(chain.columns)):
        value_of, column = maps[chain.columns[depth, 0]], uint32(chain.columns[depth, 1])
        for at in range(count):
            context, after = uint32(first[at]), uint32(first[at] + 1)
            first[at], stop[at] = chain.first_child[context], chain.first_child[after]
        for at in range(count):
            symbol = rows[uint32(questions.row[owner[at]]), column]
            wanted[at] = value_of[uint32(max(symbol, 0))] | min(symbol, 0)  # -1 if not known
        count = _search(chain.children, searches, count)
        for at in range(count):
            paths.deepest[owner[at]] = first[at]
        if depth < chain.top_columns:
            for at in range(count):
                paths.top[owner[at]] = min(first[at], len(chain.top_probs) - 1)
            continue
        level = depth - chain.top_columns
        first_event, stop_event = paths.first_event[level], paths.stop_event[level]
        scale = paths.scale[level]
        for at in range(count):
            own, context, after = owner[at], uint32(first[at]), uint32(first[at] + 1)
            first_event[own], stop_event[own] = chain.first_event[context], chain.first_event[after]
            scale[own] = chain.leftover[context]
    for level in range(len(paths.scale) - 3, -1, -1):
        scale, deeper = paths.scale[level], paths.scale[level + 1]
        for history in range(len(scale)):
            scale[history] *= deeper[history]


@tight_kernel
def _find_probs(
    chain: Lookup,
    paths: _Paths,
    history: _Indices,
    outcome: _Indices,
    searches: _Searches,
    probs: Floats,
) -> None:
    """Fill in the weighted probability of each outcome after its history."""
    owner, first, stop, wanted = searches
    count = len(probs)
    for at in range(count):
        probs[at] = chain.top_probs[paths.top[history[at]], outcome[at]]
    for at in range(count):
        probs[at] *= paths.scale[0, history[at]]
        owner[at] = at
    for level in range(len(paths.first_event)):
        if not chain.is_level[level + chain.top_columns]:
            continue
        first_event, stop_event = paths.first_event[level], paths.stop_event[level]
        kept = 0
        for at in range(count):
            answer, own, place = owner[at], history[owner[at]], uint32(kept)
            first[place], stop[place] = first_event[own], stop_event[own]
            owner[place], wanted[place] = answer, chain.target[outcome[answer]]
            kept += stop_event[own] > 0
        # An event that this level lacks is missing from deeper ones too.
        count = _search(chain.events, searches, kept)
        scale = paths.scale[level + 1]
        for at in range(count):
            probs[owner[at]] += chain.discounted[uint32(first[at])] * scale[history[owner[at]]]
    for at in range(len(probs)):
        probs[at] *= chain.weight[outcome[at]]


@tight_kernel
def _search(blocks: Blocks, searches: _Searches, count: int) -> int:
    """Make the first `count` searches. Keep those that succeed, with the index as their `first`."""
    owner, first, stop, wanted = searches
    search_blocks(blocks, first, stop, wanted[:count])
    kept = 0
    for at in range(count):
        found = first[at]
        owner[uint32(kept)], first[uint32(kept)] = owner[at], found
        kept += found >= 0
    return kept
