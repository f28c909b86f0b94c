"""A set of n-grams as flat arrays: sorted by order, then by history, then by last word."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bbos_asr.arrays.sorting import (
    Ranking,
    group_starts,
    is_ascending,
    rank_pairs,
    search,
    search_all,
)
from bbos_asr.arrays.workspace import Workspace
from bbos_asr.errors import InputError
from bbos_asr.kernel import Ints, Mask, inline, kernel, tight_kernel
from bbos_asr.lm.estimation.smoothing import Events
from bbos_asr.parallel import for_ranges, thread_map

ROOT = 0
MAX_ORDER = 16
MAX_NGRAMS = (1 << 31) - 2


class _Steps(NamedTuple):
    """Rows on their way down the trie: the node that each has reached, and its next word."""

    nodes: Ints
    words: Ints


class Trie(NamedTuple):
    """Node 0 is the empty history and node `1 + word` each word's unigram.

    Every n-gram's history is a node too. Nodes below the highest order are called histories.
    """

    first_child: Ints  # per history, and one past the last
    word: Ints  # per node: its last word
    suffix: Ints  # per node: the longest node that it ends in
    first_node: Ints  # int64, per order from 0, and one past the last

    @property
    def order(self) -> int:
        return len(self.first_node) - 2

    @property
    def histories(self) -> int:
        return len(self.first_child) - 1

    @property
    def events(self) -> Events:
        return Events(self.first_child, self.suffix, self.first_node[:-1])

    def nodes_of(self, order: int) -> tuple[int, int]:
        return int(self.first_node[order]), int(self.first_node[order + 1])

    def parents(self) -> Ints:
        """Each node's history. The root's is itself."""
        sizes = np.diff(self.first_child, prepend=0)
        return np.repeat(np.maximum(np.arange(-1, self.histories, dtype=np.int32), 0), sizes)

    def rows(self, order: int) -> Ints:
        """The words of each n-gram of one order, a row each."""
        parent = self.parents()
        nodes = np.arange(*self.nodes_of(order), dtype=np.int32)
        rows = np.empty((len(nodes), order), np.int32)
        for column in reversed(range(order)):
            rows[:, column] = self.word[nodes]
            nodes = parent[nodes]
        return rows


@inline
def children(trie: Trie, history: int) -> range:
    """Unsigned, which spares each index the test for a negative one."""
    return range(np.uint32(trie.first_child[history]), np.uint32(trie.first_child[history + 1]))


@inline
def find_child(trie: Trie, history: int, word: int) -> int:
    """The node of `history` followed by `word`, or -1."""
    if history == ROOT:
        return 1 + word
    return search(trie.word, trie.first_child[history], trie.first_child[history + 1], word)


@kernel
def find_children(trie: Trie, histories: Ints, words: Ints) -> Ints:
    """`find_child` for int32 arrays. A history of -1 has no children."""
    found, size = np.empty(len(words), np.int32), np.empty(len(words), np.int32)
    for at in range(len(words)):
        history = np.uint32(max(histories[at], 0))
        first, stop = trie.first_child[history], trie.first_child[history + 1]
        is_root = histories[at] == ROOT  # whose children are all the words, so none is sought
        found[at] = first + words[at] * is_root
        size[at] = (stop - first) * (history > ROOT) + is_root
    search_all(trie.word, found, size, words)
    return found


@kernel
def longest_ngrams(trie: Trie, histories: Ints, words: Ints) -> Ints:
    """The node of each word after the longest suffix of its history that lists it."""
    nodes = found = find_children(trie, histories, words)
    if len(nodes) == 0 or nodes.min() >= 0:
        return nodes
    places, histories, words = np.arange(len(words)), histories.copy(), words.copy()
    while len(found):
        missing = 0  # these move to the front, each with a shorter history
        for at, node in enumerate(found):
            nodes[places[at]] = node
            places[missing], words[missing] = places[at], words[at]
            histories[missing] = trie.suffix[histories[at]]
            missing += node < 0
        found = find_children(trie, histories[:missing], words[:missing])
    return nodes


def check_size(ngrams: int) -> None:
    if ngrams > MAX_NGRAMS:
        raise InputError(f"a model may hold {MAX_NGRAMS:,} n-grams. Use a lower order.")


class TrieBuilder:
    """Gathers a trie one order at a time, from the bigrams up."""

    def __init__(self, vocabulary_size: int) -> None:
        self.first_node = [0, 1, 1 + vocabulary_size]
        self._first_child = [np.ones(1, np.int32)]
        self.words = [np.zeros(1, np.int32), np.arange(vocabulary_size, dtype=np.int32)]

    @property
    def size(self) -> int:
        return self.first_node[-1]

    def add_order(self, parents: Ints, words: Ints) -> None:
        """Add distinct n-grams, sorted by history node and word."""
        check_size(self.size + len(words))
        self._first_child.append(group_starts(parents, self.first_node[-2], self.size, self.size))
        self.words.append(words)
        self.first_node.append(self.size + len(words))

    def drop_order(self) -> None:
        """Undo `add_order`."""
        del self._first_child[-1], self.words[-1], self.first_node[-1]

    def finish(self, suffixes: Sequence[Ints] | None = None) -> Trie:
        """`suffixes` are those of each added order, if the caller knows them."""
        if suffixes is None:
            suffix = np.zeros(self.size, np.int32)
        else:
            suffix = np.concatenate([np.full(self.first_node[2], ROOT, np.int32), *suffixes])
        trie = Trie(
            first_child=np.concatenate([*self._first_child, np.array([self.size], np.int32)]),
            word=np.concatenate(self.words),
            suffix=suffix,
            first_node=np.array(self.first_node, np.int64),
        )
        if suffixes is None:
            link_suffixes(trie)
        return trie


def build_trie(
    vocabulary_size: int, rows: Sequence[Ints], order: int = 0
) -> tuple[Trie, list[Ints]]:
    """The trie of some n-grams and their histories, and the node of each row.

    Each array of `rows` holds int32 n-grams of one order, in any sequence and with any repeats.
    """
    builder = TrieBuilder(vocabulary_size)
    nodes = [1 + part[:, 0] for part in rows]
    for column in range(1, max(order, *(part.shape[1] for part in rows))):
        own, longer = [], []
        for part, reached in zip(rows, nodes, strict=True):
            if part.shape[1] == column + 1:
                own.append(_Steps(reached, part[:, column]))
            elif part.shape[1] > column + 1:
                longer.append(_Steps(reached, part[:, column]))
        _add_order(builder, own, longer)
    return builder.finish(), nodes


def _add_order(builder: TrieBuilder, own: list[_Steps], longer: list[_Steps]) -> None:
    """Add the n-grams of one order and the starts of longer ones; move each to its new node."""
    ranking = _rank_steps(own, builder)
    builder.add_order(ranking.major, ranking.minor)
    if longer:
        # A model lists its histories, and then searching for them costs less than sorting them.
        trie = builder.finish([])

        def find(steps: _Steps) -> Ints:
            return find_children(trie, steps.nodes, np.array(steps.words))

        found = list(thread_map(find, longer))
        if any(nodes.min(initial=0) < 0 for nodes in found):
            builder.drop_order()
            _add_order(builder, own + longer, [])
            return
        for steps, nodes in zip(longer, found, strict=True):
            steps.nodes[:] = nodes
    done = 0
    for steps in own:
        steps.nodes[:] = ranking.rank[done : done + len(steps.nodes)]
        done += len(steps.nodes)


def _rank_steps(parts: list[_Steps], builder: TrieBuilder) -> Ranking:
    """The distinct n-grams that these steps lead to, numbered as the builder's next nodes."""
    none = np.zeros(0, np.int32)
    histories = np.concatenate([none, *(steps.nodes for steps in parts)])
    words = np.concatenate([none, *(steps.words for steps in parts)])
    if is_ascending(histories, words):
        rank = np.arange(builder.size, builder.size + len(words), dtype=np.int32)
        return Ranking(histories, words, rank)
    first = np.int32(builder.first_node[-2])  # counting from here keeps the keys short
    histories -= first
    ranking = rank_pairs(histories, words, builder.size)
    np.add(ranking.major, first, out=ranking.major)
    return ranking


def link_suffixes(trie: Trie) -> None:
    """Fill in `trie.suffix` for the bigrams and above."""

    def link(first: int, stop: int) -> None:
        below = slice(trie.first_child[first], trie.first_child[stop])
        shorter = trie.suffix[first:stop].repeat(np.diff(trie.first_child[first : stop + 1]))
        trie.suffix[below] = longest_ngrams(trie, shorter, trie.word[below])

    for order in range(1, trie.order):
        for_ranges(link, *trie.nodes_of(order), step=1 << 13)


def subset(trie: Trie, keep: Mask, workspace: Workspace | None = None) -> tuple[Trie, Ints]:
    """The kept nodes and their old ids. `keep` holds all unigrams and each kept node's history."""
    workspace = workspace or Workspace()
    sizes = [np.count_nonzero(keep[slice(*trie.nodes_of(k))]) for k in range(trie.order + 1)]
    first_node = np.cumsum([0, *map(int, sizes)], dtype=np.int64)
    word, suffix, old_node = (workspace.zeros(first_node[-1], np.int32) for _ in range(3))
    result = Trie(workspace.zeros(first_node[-2] + 1, np.int32), word, suffix, first_node)
    _copy_kept(trie, keep, result, old_node)
    link_suffixes(result)
    return result, old_node


def union(a: Trie, b: Trie, workspace: Workspace | None = None) -> tuple[Trie, Ints, Ints]:
    """The n-grams of two tries of one order and vocabulary, and the new id of each one's nodes.

    Suffix links are right if each trie holds all suffixes; otherwise call `link_suffixes`.
    """
    workspace = workspace or Workspace()
    most = len(a.word) + len(b.word)
    check_size(most)
    first_child = workspace.zeros(a.histories + b.histories + 1, np.int32)
    word = workspace.zeros(most, np.int32)
    suffix = workspace.zeros(most, np.int32)
    from_a = workspace.zeros(len(a.word), np.int32)
    from_b = workspace.zeros(len(b.word), np.int32)
    first_node = np.zeros(a.order + 2, np.int64)
    _merge(a, b, Trie(first_child, word, suffix, first_node), from_a, from_b)
    histories, size = first_node[-2:]
    merged = Trie(first_child[: histories + 1], word[:size], suffix[:size], first_node)
    return merged, from_a, from_b


@tight_kernel
def _copy_kept(trie: Trie, keep: Mask, out: Trie, old_node: Ints) -> None:
    """Fill in `out` but for its suffixes, and `old_node`, from the kept children of each node."""
    size = 1
    for history in range(len(out.first_child) - 1):
        out.first_child[history] = size
        old = old_node[history]
        for node in children(trie, old):
            if size < len(old_node):  # the next node overwrites one that is not kept
                out.word[size] = trie.word[node]
                old_node[size] = node
            size += keep[node]
    out.first_child[len(out.first_child) - 1] = size


@tight_kernel
def _merge(a: Trie, b: Trie, out: Trie, from_a: Ints, from_b: Ints) -> None:
    """Merge the two lists of children of each history. Merging keeps each trie's sequence."""
    size = out.first_node[1] = 1
    history_a = history_b = 0  # the next history of each trie
    child_a = child_b = 1  # the next child of each trie
    past_last_word = len(a.word)
    for order in range(len(a.first_node) - 2):
        for history in range(out.first_node[order], out.first_node[order + 1]):
            out.first_child[history] = size
            # A trie that has this history moves past it, and so its children come into range.
            history_a += history_a < a.first_node[order + 1] and from_a[history_a] == history
            history_b += history_b < b.first_node[order + 1] and from_b[history_b] == history
            stop_a, stop_b = a.first_child[history_a], b.first_child[history_b]
            while child_a < stop_a or child_b < stop_b:
                word_a = a.word[child_a] if child_a < stop_a else past_last_word
                word_b = b.word[child_b] if child_b < stop_b else past_last_word
                out.word[size] = min(word_a, word_b)
                if word_a <= word_b:
                    from_a[child_a] = size
                    child_a += 1
                if word_b <= word_a:
                    from_b[child_b] = size
                    child_b += 1
                size += 1
        out.first_node[order + 2] = size
    out.first_child[out.first_node[-2]] = size
    for node in range(len(a.word)):
        out.suffix[from_a[node]] = from_a[a.suffix[node]]
    for node in range(len(b.word)):
        out.suffix[from_b[node]] = from_b[b.suffix[node]]
