"""Token sequences as prefix trees, so that a network reads each shared prefix once."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Tokens = tuple[int, ...]

# Attention costs the square of a tree's size. So a tree ends once the prefix that the next one must
# read again is this small a part of it.
_NODES_PER_REPEATED_TOKEN = 48


@dataclass
class Tree:
    """Each node is a token to read. Nodes are in depth-first order, so ancestors come first.

    A sequence's last token is only predicted, and so is no node.
    """

    tokens: list[int] = field(default_factory=list)
    depths: list[int] = field(default_factory=list)
    paths: dict[Tokens, list[int]] = field(default_factory=dict)
    """For each sequence, the node that predicts each token after its first."""

    def __len__(self) -> int:
        return len(self.tokens)

    def add(self, sequence: Tokens, shared_nodes: list[int]) -> None:
        depths = range(len(shared_nodes), len(sequence) - 1)
        self.paths[sequence] = [*shared_nodes, *range(len(self), len(self) + len(depths))]
        self.tokens += [sequence[depth] for depth in depths]
        self.depths += depths

    def ancestry(self, size: int) -> NDArray[np.bool_]:
        """Whether node i may attend to node j. The padding up to `size` attends to itself alone."""
        is_on_one_path = np.eye(size, dtype=bool)
        for path in self.paths.values():
            is_on_one_path[np.ix_(path, path)] = True
        return np.tril(is_on_one_path)


def prefix_trees(sequences: Iterable[Tokens], max_nodes: int) -> Iterator[Tree]:
    """Trees that hold each distinct sequence once. One past `max_nodes` is a single sequence.

    Every sequence has two tokens or more.
    """
    tree = Tree()
    previous: Tokens = ()
    for sequence in sorted(set(sequences), key=lambda tokens: tokens[:-1]):
        shared = _common_length(previous[:-1], sequence[:-1])
        is_full = len(tree) + len(sequence) - 1 - shared > max_nodes
        if tree and (is_full or len(tree) >= _NODES_PER_REPEATED_TOKEN * shared):
            yield tree
            tree = Tree()
        tree.add(sequence, tree.paths[previous][:shared] if tree else [])
        previous = sequence
    if tree:
        yield tree


def batches(trees: Iterable[Tree], max_nodes: int) -> Iterator[list[Tree]]:
    """Trees of like size, with at most `max_nodes` in a batch of several, padding included."""
    batch: list[Tree] = []
    for tree in sorted(trees, key=len):
        if batch and (len(batch) + 1) * len(tree) > max_nodes:
            yield batch
            batch = []
        batch.append(tree)
    if batch:
        yield batch


def _common_length(first: Tokens, second: Tokens) -> int:
    differences = (at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))
