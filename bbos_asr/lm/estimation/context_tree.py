"""The contexts of a back-off chain, and the targets that were seen in each."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bbos_asr.arrays.ragged import offsets
from bbos_asr.arrays.sorting import search
from bbos_asr.kernel import Ints, Mask, inline, tight_kernel
from bbos_asr.lm.fields import (
    ID_TYPES,
    Fields,
    array_field,
    check_range,
    narrowed,
    offsets_field,
    packed_sizes,
)


class ContextTree(NamedTuple):
    """Context 0 is the empty one, and each step down adds one column of the history.

    An event is a target that was seen in a context. A model keeps its numbers beside the tree, in
    arrays with an entry for each context or for each event.
    """

    first_child: Ints  # per context, and one past the last
    value: Ints  # per context: what its last column holds. Siblings are sorted by it.
    first_event: Ints  # per context, and one past the last
    target: Ints  # per event, sorted within a context

    def first_contexts(self, depths: int) -> Ints:
        """The first context at each of so many depths, and one past the last."""
        firsts = [0, 1]
        while len(firsts) <= depths:
            firsts.append(self.first_child[firsts[-1]])
        return np.array(firsts)

    def events_at(self, depth: int) -> tuple[list[Ints], Ints]:
        """For the events at one depth: what each column holds, and the targets."""
        firsts = self.first_contexts(depth + 1)
        columns: list[Ints] = []
        for above, first, stop in zip(firsts, firsts[1:], firsts[2:], strict=False):
            children = np.diff(self.first_child[above : first + 1])
            columns = [*(column.repeat(children) for column in columns), self.value[first:stop]]
        first_event = self.first_event[firsts[depth] : firsts[depth + 1] + 1]
        targets = self.target[first_event[0] : first_event[-1]].astype(np.int32)
        return [column.repeat(np.diff(first_event)) for column in columns], targets

    def with_events(self, is_kept_event: Mask) -> tuple[ContextTree, Mask]:
        """The tree of these events alone, and which contexts it keeps for them."""
        first_event = _numbers(is_kept_event)[self.first_event]
        is_kept = np.diff(first_event) > 0
        is_kept[0] = True
        _keep_ancestors(self.first_child, is_kept)
        is_kept_or_end = np.append(is_kept, True)
        tree = ContextTree(
            first_child=_numbers(is_kept)[self.first_child[is_kept_or_end]],
            value=self.value[is_kept],
            first_event=first_event[is_kept_or_end],
            target=narrowed(self.target[is_kept_event]),
        )
        return tree, is_kept

    def to_fields(self) -> Fields:
        return {
            "first_child": packed_sizes(np.diff(self.first_child)),
            "value": narrowed(self.value),
            "first_event": packed_sizes(np.diff(self.first_event)),
            "target": self.target,
        }

    @classmethod
    def from_fields(cls, fields: Fields, targets: int) -> ContextTree:
        """A stored tree, checked. Its targets lie below `targets`."""
        value = array_field(fields, "value", ID_TYPES).astype(np.int32, copy=False)
        target = array_field(fields, "target", ID_TYPES)
        check_range(target, 0, targets, "targets")
        first_child = offsets_field(fields, "first_child", len(value), 1, len(value))
        first_event = offsets_field(fields, "first_event", len(value), 0, len(target))
        return cls(first_child, value, first_event, target)


class Forest:
    """Trees over rising, separate ranges of their first column, as the parts of one tree.

    That one takes its root's events from the first of them.
    """

    def __init__(self, trees: Sequence[ContextTree], depths: int) -> None:
        self._trees = trees
        self._first_contexts = [tree.first_contexts(depths) for tree in trees]
        for firsts in self._first_contexts[1:]:
            firsts[0] = 1

    def tree(self) -> ContextTree:
        children = self.join_contexts([np.diff(tree.first_child) for tree in self._trees])
        children[0] = sum(tree.first_child[1] - 1 for tree in self._trees)
        events = self.join_contexts([np.diff(tree.first_event) for tree in self._trees])
        return ContextTree(
            first_child=offsets(children).astype(np.int32) + 1,
            value=self.join_contexts([tree.value for tree in self._trees]),
            first_event=offsets(events).astype(np.int32),
            target=self.join_events([tree.target for tree in self._trees]),
        )

    def join_contexts(self, parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
        """One array for the whole tree's contexts, from one for each part's."""
        return _depth_by_depth(parts, self._first_contexts)

    def join_events(self, parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
        pairs = zip(self._trees, self._first_contexts, strict=True)
        return _depth_by_depth(parts, [tree.first_event[firsts] for tree, firsts in pairs])


def _depth_by_depth(parts: Sequence[NDArray[Any]], firsts: Sequence[Ints]) -> NDArray[Any]:
    pieces = (np.split(part, own)[1:-1] for part, own in zip(parts, firsts, strict=True))
    return np.concatenate([piece for depth in zip(*pieces, strict=True) for piece in depth])


def _numbers(is_kept: Mask) -> Ints:
    """How many are kept before each item, and before the end."""
    return np.cumsum(np.append(False, is_kept), dtype=np.int32)


@tight_kernel
def _keep_ancestors(first_child: Ints, is_kept: Mask) -> None:
    """Also keep every context on the way to one that is kept."""
    for context in range(len(is_kept) - 1, -1, -1):
        for child in range(first_child[context], first_child[context + 1]):
            is_kept[context] |= is_kept[child]


@inline
def narrow(tree: ContextTree, context: int, value: int) -> int:
    """The context with one more column, or -1 if training never showed it."""
    return search(tree.value, tree.first_child[context], tree.first_child[context + 1], value)


@inline
def find_event(tree: ContextTree, context: int, target: int) -> int:
    """The event's index, or -1. One that a level lacks is missing from all deeper ones too."""
    return search(tree.target, tree.first_event[context], tree.first_event[context + 1], target)


@inline
def events_in(tree: ContextTree, context: int) -> range:
    """Unsigned, which spares each index the test for a negative one."""
    return range(np.uint32(tree.first_event[context]), np.uint32(tree.first_event[context + 1]))
