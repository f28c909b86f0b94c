"""The forward pass's inner loops, over a grid of (candidate tag, hypothesis) for each query.

A hypothesis is a row: the last words, latest first, then as many tags. -1 is not known.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bbos_asr.kernel import Floats, Ints, Mask, inline, kernel, tight_kernel
from bbos_asr.lm.chain import ChainTable, find_event, narrow
from bbos_asr.lm.superarv.lexicon import END_TAG, Lexicon


class Queries(NamedTuple):
    """A word to follow a beam, whose hypotheses are `size` rows from `first_row` on."""

    first_row: Ints
    size: Ints
    word: Ints
    first_cell: Ints  # and one past the last. A query's cells are its beam for each of its tags.


class Beams(NamedTuple):
    """The beam after each query, one after the other."""

    size: Ints
    rows: Ints
    weight: Floats  # sums to one in a beam
    previous: Ints  # the row that a hypothesis continues


class Plans(NamedTuple):
    """For each tag, the contexts that one beam reaches in a chain, as a tree in walking order."""

    beam: Ints  # whose plan it is
    size: Ints
    context: Ints
    parent: Ints
    leaf: Ints  # per hypothesis: its longest context


class Scratch(NamedTuple):
    """Working arrays, made outside the kernels so that those count no references."""

    plans: Plans
    done: Ints  # per tag: the beam that last asked for it, and the cell that holds the answer
    values: Ints  # per hypothesis and column
    shared: Ints  # per hypothesis
    path: Ints  # per depth
    probs: Floats  # per node of a plan
    is_seen: Mask

    @classmethod
    def of(cls, tags: int, beam: int, columns: int) -> Scratch:
        nodes = beam * columns + 1
        context, parent = np.empty((2, tags, nodes), np.int32)
        owner, size = np.empty((2, tags), np.int64)
        return cls(
            Plans(owner, size, context, parent, np.empty((tags, beam), np.int32)),
            np.empty((tags, 2), np.int64),
            np.empty((beam, columns), np.int32),
            np.empty(beam, np.int64),
            np.empty(columns + 1, np.int64),
            np.empty(nodes),
            np.empty(nodes, np.bool_),
        )


@tight_kernel
def add_chain(
    table: ChainTable,
    columns: Ints,
    maps: Ints,
    weight: float,
    predicts_word: bool,
    lexicon: Lexicon,
    tag_probs: Floats,
    rows: Ints,
    queries: Queries,
    scratch: Scratch,
    out: Floats,
) -> None:
    """Add `weight` × P(tag | hypothesis), or × P(word | tag, hypothesis), to each cell.

    Hypotheses share the contexts that they have in common, and so do queries of one beam.
    """
    plans, done, values, shared, path, probs, is_seen = scratch
    for tag in range(len(tag_probs)):
        plans.beam[tag] = done[tag, 0] = -1
    for query, word in enumerate(queries.word):
        beam, size, cell = queries.first_row[query], queries.size[query], queries.first_cell[query]
        if query == 0 or beam != queries.first_row[query - 1]:
            _read_columns(columns, maps, rows, beam, size, values, shared)
        for entry in range(lexicon.first_entry[word], lexicon.first_entry[word + 1]):
            tag = lexicon.tag[entry]
            if done[tag, 0] == beam:
                for row in range(size):
                    out[cell + row] = out[done[tag, 1] + row]
            else:
                plan = tag if predicts_word else 0
                if plans.beam[plan] != beam:
                    plans.beam[plan] = beam
                    root = narrow(table, 0, tag) if predicts_word else 0
                    _make_plan(table, root, values, len(columns), shared, size, path, plans, plan)
                if predicts_word:
                    target, base = word, lexicon.word_prob[entry]
                else:
                    target, base = tag, tag_probs[tag]
                    done[tag, 0], done[tag, 1] = beam, cell
                _follow_plan(table, plans, plan, target, base, probs, is_seen)
                for row in range(size):
                    out[cell + row] += weight * probs[plans.leaf[plan, row]]
            cell += size


@inline
def _read_columns(
    columns: Ints, maps: Ints, rows: Ints, beam: int, size: int, values: Ints, shared: Ints
) -> None:
    """Each hypothesis's column values, and how many of the first it shares with the one before."""
    for row in range(size):
        shared[row] = 0
        for column in range(len(columns)):
            symbol = rows[beam + row, columns[column, 1]]
            values[row, column] = maps[columns[column, 0], symbol] if symbol >= 0 else -1
            if row and shared[row] == column and values[row, column] == values[row - 1, column]:
                shared[row] += 1


@inline
def _make_plan(
    table: ChainTable,
    root: int,
    values: Ints,
    columns: int,
    shared: Ints,
    size: int,
    path: Ints,
    plans: Plans,
    plan: int,
) -> None:
    # A tag that training never showed gets the empty context, which has no events in a word chain.
    plans.context[plan, 0], plans.parent[plan, 0], path[0] = max(root, 0), 0, 0
    nodes, depth = 1, 0
    for row in range(size):
        if shared[row] <= depth and root >= 0:
            depth = shared[row]
            while depth < columns:
                context = narrow(table, plans.context[plan, path[depth]], values[row, depth])
                if context < 0:
                    break
                plans.context[plan, nodes], plans.parent[plan, nodes] = context, path[depth]
                depth += 1
                path[depth] = nodes
                nodes += 1
        plans.leaf[plan, row] = path[depth]
    plans.size[plan] = nodes


@inline
def _follow_plan(
    table: ChainTable,
    plans: Plans,
    plan: int,
    target: int,
    base: float,
    probs: Floats,
    is_seen: Mask,
) -> None:
    probs[0], is_seen[0] = base, True
    for node in range(plans.size[plan]):
        context, parent = plans.context[plan, node], plans.parent[plan, node]
        prob, seen = probs[parent] * table.leftover[context], is_seen[parent]
        if seen and table.first_event[context] < table.first_event[context + 1]:
            event = find_event(table, context, target)
            seen = event >= 0
            prob += table.discounted[event] if seen else 0.0
        probs[node], is_seen[node] = prob, seen


@kernel
def join_factors(queries: Queries, weight: Floats, of_tag: Floats, joint: Floats) -> Floats:
    """Turn the word factor in `joint` into P(hypothesis, tag, word), and give each query's sum."""
    totals = np.zeros(len(queries.word))
    for query, size in enumerate(queries.size):
        total, beam = 0.0, queries.first_row[query]
        for cell in range(queries.first_cell[query], queries.first_cell[query + 1], size):
            for row in range(size):
                joint[cell + row] *= of_tag[cell + row] * weight[beam + row]
                total += joint[cell + row]
        totals[query] = total
    return totals


@tight_kernel
def extend(
    queries: Queries,
    joint: Floats,
    lexicon: Lexicon,
    remembered: Ints,
    rows: Ints,
    min_share: float,
    luck: Floats,
    spare_ints: Ints,
    spare_floats: Floats,
    out: Beams,
) -> int:
    """Fill `out` with the likeliest hypotheses after each word, and count its rows.

    Hypotheses that differ only in what the model now forgets become one. That one continues
    the likeliest of them, after each is multiplied by the next number in `luck`. The spare
    arrays have two rows, as long as a beam may be.
    """
    lags, group, top_cell = len(remembered), spare_ints[0], spare_ints[1]
    mass, top_mass = spare_floats[0], spare_floats[1]
    filled = draws = 0
    for query, word in enumerate(queries.word):
        beam, size = queries.first_row[query], queries.size[query]
        first_cell, first_entry = queries.first_cell[query], lexicon.first_entry[word]
        _group(rows, beam, size, remembered, lexicon.tag[first_entry] == END_TAG, group)
        kept, floor = 0, 0.0
        for cell in range(0, queries.first_cell[query + 1] - first_cell, size):
            for row in range(size):
                mass[row] = 1e-300
                mass[group[row]] += joint[first_cell + cell + row]
            for row in range(size):
                if group[row] == row and mass[row] >= floor:
                    floor = max(floor, mass[row] * min_share)
                    kept = _offer(mass[row], cell + row, top_mass, top_cell, kept)
        total, first = 0.0, filled
        for at in range(kept):
            if top_mass[at] < floor:
                continue
            candidate, leader = divmod(top_cell[at], size)
            best, previous = -1.0, leader
            for row in range(leader, size):
                if group[row] == leader:
                    draws = draws + 1 if draws + 1 < len(luck) else 0
                    merit = joint[first_cell + candidate * size + row] * luck[draws]
                    if merit > best:
                        best, previous = merit, row
            out.rows[filled, 0] = word
            out.rows[filled, lags] = lexicon.tag[first_entry + candidate]
            for lag in range(1, lags):
                out.rows[filled, lag] = rows[beam + previous, lag - 1]
                out.rows[filled, lags + lag] = _older(rows, beam + previous, remembered, lag)
            out.weight[filled], out.previous[filled] = top_mass[at], beam + previous
            total += top_mass[at]
            filled += 1
        for row in range(first, filled):
            out.weight[row] /= total
        out.size[query] = filled - first
    return filled


@inline
def _older(rows: Ints, row: int, remembered: Ints, lag: int) -> int:
    """What is kept of the tag that moves `lag` + 1 words back."""
    tag = rows[row, len(remembered) + lag - 1]
    return remembered[lag, tag] if tag >= 0 else -1


@inline
def _group(rows: Ints, beam: int, size: int, remembered: Ints, ends: bool, group: Ints) -> None:
    """For each hypothesis, the first one that will have the same past after one more word."""
    for row in range(size):
        for other in range(row + 1):
            lag = len(remembered) if ends else 1
            while lag < len(remembered) and _older(rows, beam + row, remembered, lag) == _older(
                rows, beam + other, remembered, lag
            ):
                lag += 1
            if lag == len(remembered):
                group[row] = other
                break


@inline
def _offer(mass: float, cell: int, top_mass: Floats, top_cell: Ints, kept: int) -> int:
    """Keep the heaviest cells in the order they came, so that equal tags stay neighbours."""
    if kept == len(top_mass):
        lightest = 0
        for at in range(kept):
            if top_mass[at] < top_mass[lightest]:
                lightest = at
        if mass <= top_mass[lightest]:
            return kept
        kept -= 1
        for at in range(lightest, kept):
            top_mass[at], top_cell[at] = top_mass[at + 1], top_cell[at + 1]
    top_mass[kept], top_cell[kept] = mass, cell
    return kept + 1
