"""Annotated sentences as flat arrays."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bbos_asr.kernel import Ints, kernel

ROOT = -1
COLUMNS = ("form", "lemma", "upos", "xpos", "feats", "deprel")


@dataclass(frozen=True, eq=False)
class Column:
    """One string a token: token `i` has `values[ids[i]]`. The values are distinct and all used."""

    ids: Ints
    values: list[str]

    @classmethod
    def of(cls, ids: Ints, values: Sequence[str]) -> Column:
        """Merge equal values, drop unused ones and sort, so equal contents give equal ids."""
        used = np.zeros(len(values), np.bool_)
        used[ids] = True
        distinct = sorted({values[i] for i in np.flatnonzero(used).tolist()})
        index = dict(zip(distinct, range(len(distinct)), strict=True))
        return cls(np.array([index.get(value, 0) for value in values], np.int32)[ids], distinct)

    @classmethod
    def concatenate(cls, columns: Sequence[Column]) -> Column:
        starts = np.cumsum([0, *(len(column.values) for column in columns)]).tolist()
        ids = [column.ids + start for column, start in zip(columns, starts, strict=False)]
        return cls.of(np.concatenate(ids), [value for c in columns for value in c.values])

    def strings(self, first: int = 0, last: int | None = None) -> list[str]:
        """The strings of tokens `first` up to `last`."""
        return list(map(self.values.__getitem__, self.ids[first:last].tolist()))


@dataclass(frozen=True, eq=False)
class Treebank:
    """Sentence `s` holds tokens `offsets[s]` up to `offsets[s + 1]`, and is never empty.

    `head` is the index of a token's governor among all tokens, or `ROOT` (-1); the heads form no
    cycle. A missing annotation is `_`. Tokens are the text's own, so a contraction is one token
    whose `xpos` joins the tags of its pieces: DON'T is `VBP+RB`, and FATHER'S is `NN+POS`.
    `document_starts` are the sentences that followed a blank line in plain text.
    """

    offsets: Ints
    form: Column
    lemma: Column
    upos: Column
    xpos: Column
    feats: Column
    deprel: Column
    head: Ints
    document_starts: Ints = field(default_factory=lambda: np.zeros(0, np.int64))

    @property
    def sentences(self) -> int:
        return len(self.offsets) - 1

    @property
    def tokens(self) -> int:
        return len(self.head)

    def sentence_starts(self) -> Ints:
        """For each token, the index of the first token of its sentence."""
        return np.repeat(self.offsets[:-1], np.diff(self.offsets))

    def select(self, sentences: Ints | slice) -> Treebank:
        """The given sentences, in the given order."""
        lengths = np.diff(self.offsets)[sentences]
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        shift = np.repeat(self.offsets[:-1][sentences] - offsets[:-1], lengths)
        tokens = np.arange(offsets[-1]) + shift
        head = np.where(self.head[tokens] == ROOT, ROOT, self.head[tokens] - shift)
        columns: dict[str, Any] = {name: _take(getattr(self, name), tokens) for name in COLUMNS}
        return Treebank(offsets, head=head.astype(np.int32), **columns)


def _take(column: Column, tokens: Ints) -> Column:
    return Column.of(column.ids[tokens], column.values)


def concatenate(treebanks: Iterable[Treebank]) -> Treebank:
    """One treebank with the sentences of several, of which there is at least one."""
    parts = list(treebanks)
    if len(parts) == 1:
        return parts[0]
    starts = np.cumsum([0, *(part.tokens for part in parts)]).tolist()
    placed = list(zip(parts, starts, strict=False))
    columns: dict[str, Any] = {
        name: Column.concatenate([getattr(part, name) for part in parts]) for name in COLUMNS
    }
    return Treebank(
        np.concatenate([[0], *(part.offsets[1:] + start for part, start in placed)]),
        head=np.concatenate([np.where(p.head == ROOT, p.head, p.head + s) for p, s in placed]),
        **columns,
    )


@kernel
def depths(head: Ints) -> Ints:
    """Each token's depth, a root's being 1. The first token that leads into a cycle gets -1."""
    depth = np.zeros(len(head), np.int32)
    for token in range(len(head)):
        above, steps = np.int64(token), 0
        while above != ROOT and depth[above] == 0:
            above, steps = np.int64(head[above]), steps + 1
            if steps > len(head):
                depth[token] = -1
                return depth
        known = 0 if above == ROOT else depth[above]
        above = np.int64(token)
        for left in range(steps, 0, -1):
            depth[above] = known + left
            above = np.int64(head[above])
    return depth


def join_pieces(pieces: Treebank, firsts: Ints, form: Column) -> Treebank:
    """Make token `i`, spelt as in `form`, from pieces `firsts[i]` up to `firsts[i + 1]`.

    A token keeps the lemma, category and features of its first piece. It keeps the governor and
    relation of the piece nearest the root, which cannot close a cycle.
    """
    counts = np.diff(firsts, append=pieces.tokens)
    token_of = np.repeat(np.arange(len(firsts), dtype=np.int32), counts)
    ranks = depths(pieces.head).astype(np.int64) << 32 | np.arange(pieces.tokens)
    is_mark = np.array([label == "punct" for label in pieces.deprel.values])[pieces.deprel.ids]
    is_mark[pieces.head[pieces.head != ROOT]] = False
    ranks[is_mark] |= 1 << 62  # a full stop hangs from the root, but does not speak for its word
    top = np.minimum.reduceat(ranks, firsts) & 0xFFFFFFFF
    head = np.where(pieces.head[top] == ROOT, ROOT, token_of[pieces.head[top]])
    return Treebank(
        np.searchsorted(firsts, pieces.offsets),
        form,
        _take(pieces.lemma, firsts),
        _take(pieces.upos, firsts),
        _joined_tags(pieces.xpos, firsts, counts),
        _take(pieces.feats, firsts),
        _take(pieces.deprel, top),
        head.astype(np.int32),
    )


def _joined_tags(xpos: Column, firsts: Ints, counts: Ints) -> Column:
    ids, values = xpos.ids[firsts], list(xpos.values)
    longer = np.flatnonzero(counts > 1)
    for piece in range(1, min(int(counts.max()), 4)):  # SHOULDN'T'VE has three
        longer = longer[counts[longer] > piece]
        keys = ids[longer].astype(np.int64) << 32 | xpos.ids[firsts[longer] + piece]
        pairs, inverse = np.unique(keys, return_inverse=True)
        ids[longer] = len(values) + inverse
        joined = [f"{values[key >> 32]}+{values[key & 0xFFFFFFFF]}" for key in pairs.tolist()]
        values += [tag.removesuffix("+_") for tag in joined]
    return Column.of(ids, values)
