"""P(target | columns) along a back-off chain, for any integer columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bbos_asr.arrays.sorting import group_starts, rank_pairs
from bbos_asr.kernel import Floats, Ints, tight_kernel
from bbos_asr.lm.estimation.context_tree import ContextTree, find_event, narrow
from bbos_asr.lm.estimation.discount_tuning import held_out_statistics
from bbos_asr.lm.estimation.smoothing import (
    Counts,
    Events,
    Method,
    Parameters,
    default_parameters,
    pass_down,
    smooth,
    weighted_counts,
)
from bbos_asr.lm.fields import Fields, array_field, check_range, narrowed, packed_sizes, sizes_field


class ChainTable(NamedTuple):
    """A smoothed chain.

    Walking down the tree, each context multiplies the probability so far by its `leftover`, and
    adds the target's `discounted`. One at a depth that is no level of the chain changes nothing.
    """

    tree: ContextTree
    leftover: Floats  # per context
    discounted: Floats  # per event


@dataclass(frozen=True)
class SmoothedChain:
    """A table, and what it was made from. The store keeps only that, in far less room."""

    table: ChainTable
    counts: Fields | None  # per event, packed. Store version 1 has the table alone.
    parameters: list[Parameters]  # for each depth

    def to_fields(self) -> Fields:
        tree, leftover, discounted = self.table
        if self.counts is None:
            return {**tree.to_fields(), "leftover": leftover, "discounted": discounted}
        parameters = np.array(self.parameters, np.float64)
        return {**tree.to_fields(), "counts": self.counts, "parameters": parameters}

    @classmethod
    def from_fields(cls, fields: Fields, targets: int) -> SmoothedChain:
        """A stored chain, checked. Its targets lie below `targets`."""
        tree = ContextTree.from_fields(fields, targets)
        parameters = []
        if "counts" in fields:
            counts = Counts(sizes_field(fields, "counts", len(tree.target)))
            stored = array_field(fields, "parameters", np.float64, ndim=2)
            parameters = [Parameters(*row) for row in stored.tolist()]
            # Smoothing needs only the number of the lower events, which is that of the targets.
            events = Events(tree.first_event, tree.target, tree.first_contexts(len(parameters)))
            discounted, leftover = smooth(events, counts, parameters)
        else:
            leftover = array_field(fields, "leftover", np.float32, len(tree.value))
            discounted = array_field(fields, "discounted", np.float32, len(tree.target))
        check_range(leftover, 0, 1.001, "probabilities")
        check_range(discounted, 0, 1.001, "probabilities")
        return cls(ChainTable(tree, leftover, discounted), fields.get("counts"), parameters)


@dataclass
class ChainCounts:
    """A chain's events and counts, ready to be smoothed with any parameters."""

    tree: ContextTree
    events: Events  # with a level for each depth, whether the chain stops there or not
    counts: Counts
    parameters: list[Parameters]  # for each depth, from the counts alone

    def table(self, parameters: list[Parameters] | None = None) -> ChainTable:
        discounted, leftover = smooth(self.events, self.counts, parameters or self.parameters)
        return ChainTable(self.tree, leftover, discounted)

    def smoothed(self, parameters: list[Parameters]) -> SmoothedChain:
        """For whole counts only."""
        return SmoothedChain(self.table(parameters), packed_sizes(self.counts.mean), parameters)

    def held_out(self, columns: Sequence[Ints], targets: Ints) -> Floats:
        """Statistics of held-out events, for `tune_parameters`."""
        contexts = np.full((len(targets), len(columns) + 1), -1, np.int32)
        seen = contexts.copy()
        rows = np.array(columns, np.int32).reshape(len(columns), len(targets))
        _locate(self.tree, rows, targets.astype(np.int32), contexts, seen)
        return held_out_statistics(self.events, self.counts, contexts, seen)


def count_chain(
    columns: Sequence[Ints],
    targets: Ints,
    depths: Sequence[int] | None = None,
    method: Method = "kn",
    weights: Floats | None = None,
    multiplicity: Ints | None = None,
) -> ChainCounts:
    """Count `targets` in the contexts that `columns` give. All are non-negative int32 arrays.

    The chain drops the last column first. `depths` says how many columns each of its levels
    keeps, and by default is every number from none to all. `weights` and `multiplicity` are as
    in `weighted_counts`.
    """
    depths = sorted(depths or range(len(columns) + 1))
    if depths[-1] != len(columns):
        raise ValueError("the longest level of a chain keeps every column")
    first_context, parents, values = [0, 1], [np.zeros(0, np.int32)], [np.zeros(1, np.int32)]
    context = np.zeros(len(targets), np.int32)
    for column in columns:
        parent, value, context = rank_pairs(context, column, first_context[-1])
        parents.append(parent.copy())
        values.append(value.copy())
        first_context.append(first_context[-1] + len(value))
    parent = np.concatenate(parents)  # of context i + 1

    # Each level's events are the distinct shortenings of the events above.
    levels = [rank_pairs(context, targets)]
    for depth, above in zip(depths[-2::-1], depths[:0:-1], strict=True):
        context = levels[-1].major
        for _ in range(above - depth):
            context = parent[context - 1]
        levels.append(rank_pairs(context, levels[-1].minor))
    levels.reverse()
    first_of_level = np.cumsum([0] + [len(level.minor) for level in levels]).tolist()
    *links, top_event = (
        level.rank + np.int32(first) for level, first in zip(levels, first_of_level, strict=False)
    )
    size, contexts = first_of_level[-1], first_context[-1]
    events = Events(
        group_starts(np.concatenate([level.major for level in levels]), 0, contexts + 1, 0),
        np.concatenate([np.zeros(first_of_level[1], np.int32), *links]),
        np.array(first_context),
    )
    if weights is None:
        counts = Counts(np.bincount(top_event, multiplicity, size).astype(np.int32))
    else:
        counts = weighted_counts(size, top_event, weights, multiplicity, method == "kn")
    pass_down(events._replace(first_context=events.first_context[depths[0] :]), counts, method)
    tree = ContextTree(
        first_child=group_starts(parent, 0, contexts + 1, 1),
        value=np.concatenate(values),
        first_event=events.first_event,
        target=narrowed(np.concatenate([level.minor for level in levels])),
    )
    return ChainCounts(tree, events, counts, default_parameters(events, counts, method))


@tight_kernel
def _locate(tree: ContextTree, columns: Ints, targets: Ints, contexts: Ints, seen: Ints) -> None:
    """Fill in each token's context and event at each depth, as far down as the tree has them."""
    for token in range(len(targets)):
        context = 0
        for depth in range(len(columns) + 1):
            if depth:
                context = narrow(tree, context, columns[depth - 1, token])
            if context < 0:
                break
            contexts[token, depth] = context
            seen[token, depth] = find_event(tree, context, targets[token])
