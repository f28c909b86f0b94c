"""The contexts of a back-off chain, and the targets that were seen in each."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bbos_asr.arrays.sorting import search
from bbos_asr.kernel import Ints, inline
from bbos_asr.lm.fields import Fields, array_field, check_offsets, check_range


class ContextTree(NamedTuple):
    """Context 0 is the empty one, and each step down adds one column of the history.

    An event is a target that was seen in a context. A model keeps its numbers beside the tree, in
    arrays with an entry for each context or for each event.
    """

    first_child: Ints  # per context, and one past the last
    value: Ints  # per context: what its last column holds. Siblings are sorted by it.
    first_event: Ints  # per context, and one past the last
    target: Ints  # per event, sorted within a context

    @classmethod
    def from_fields(cls, fields: Fields, targets: int) -> ContextTree:
        """A stored tree, checked. Its targets lie below `targets`."""
        value = array_field(fields, "value", np.int32)
        target = array_field(fields, "target", np.int32)
        first_child = array_field(fields, "first_child", np.int32, len(value) + 1)
        first_event = array_field(fields, "first_event", np.int32, len(value) + 1)
        check_offsets(first_child, 1, len(value), "context tree")
        check_offsets(first_event, 0, len(target), "events")
        check_range(target, 0, targets, "targets")
        return cls(first_child, value, first_event, target)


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
