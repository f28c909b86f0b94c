"""Which tags each word may take. The limit is part of the model, so probabilities sum to one."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bbos_asr.arrays.sorting import count_pairs, group_starts, rank_pairs, search
from bbos_asr.kernel import Floats, Ints, tight_kernel
from bbos_asr.lm.vocabulary import BOS, EOS

START_TAG, END_TAG = 0, 1
MAX_TAGS, MAX_TAGS_PER_WORD = 20_000, 24
_CELLS_PER_BLOCK = 1 << 20
_MIN_SHARE = 0.04
_MIN_COUNT = 20  # a common word keeps a tag that it had this often, however small its share
_RARE_WORD_COUNT = 5
_ENDING_LETTERS = 3
_GUESS_COUNT, _CATEGORY_COUNT = 0.7, 10.0  # how many occurrences each prior is worth


class Targets(NamedTuple):
    """For each entry: P(word | tag, history) = P(`target` | tag, history) × `share`."""

    target: Ints
    base: Floats  # P(target | tag) below every level
    share: Floats

    def of(self, entries: Ints) -> Targets:
        return Targets(self.target.take(entries), self.base.take(entries), self.share.take(entries))


class TagLexicon(NamedTuple):
    """Word `w` has entries `first_entry[w]` up to `first_entry[w + 1]`, sorted by tag."""

    first_entry: Ints
    tag: Ints
    word_prob: Floats  # P(word | tag) below every level of a chain

    def words(self) -> Ints:
        """Each entry's word."""
        return np.arange(len(self.first_entry) - 1).repeat(np.diff(self.first_entry))

    def targets(self, classes: Ints) -> Targets:
        """For a chain that predicts a word's class. Each word may be a class of its own."""
        target = classes[self.words()]
        cell = rank_pairs(target, self.tag).rank
        base = np.bincount(cell, self.word_prob).astype(np.float64)[cell]
        return Targets(target, base, self.word_prob / base)


def build_lexicon(
    words: Ints, tags: Ints, category: Ints, spellings: list[str]
) -> tuple[TagLexicon, Ints]:
    """The lexicon of a tagged text, and the text's tags with those that it leaves out replaced.

    A word shares in the tags of its categories, and a rare word in the categories of its ending.
    """
    from scipy.sparse import csr_array

    word, tag, count = count_pairs(words, tags)
    size, tag_count, categories = len(spellings), len(category), int(category.max()) + 1
    seen = csr_array((count, (word, tag)), (size, tag_count), np.float32)
    totals = np.bincount(word, count, size)
    endings = [spelling[-_ENDING_LETTERS:] for spelling in spellings]
    ending = np.unique(np.array(endings, object), return_inverse=True)[1]
    # Rare words are the best guide to unseen ones.
    rarity = np.minimum(1, _RARE_WORD_COUNT / totals[word])
    evidence = rarity * count / totals[word] * (tag > END_TAG)
    by_ending = csr_array((evidence, (ending[word], category[tag])), (size, categories))
    of_rare_words = _shares(np.bincount(category[tag], evidence, categories))
    is_of = np.arange(categories)[:, None] == category
    tag_given_category = _shares(is_of * np.bincount(tag, np.sqrt(count), tag_count))

    entries, block = [], _CELLS_PER_BLOCK // tag_count
    for first in range(0, size, block):
        counts = seen[first : first + block].toarray()
        guess = _shares(by_ending[ending[first : first + block]].toarray() + of_rare_words)
        own_categories = _shares(counts @ is_of.T.astype(np.float32) + _GUESS_COUNT * guess)
        shares = _shares(counts + _CATEGORY_COUNT * own_categories @ tag_given_category)
        if first == 0:
            shares[BOS], shares[EOS] = np.eye(2, tag_count)
        best = np.argsort(-shares, axis=1, kind="stable")[:, :MAX_TAGS_PER_WORD]
        share, times = np.take_along_axis(shares, best, 1), np.take_along_axis(counts, best, 1)
        row, rank = np.nonzero((share >= _MIN_SHARE * share[:, :1]) | (times >= _MIN_COUNT))
        entries.append((row + first, best[row, rank], share[row, rank]))
    word, tag, share = map(np.concatenate, zip(*entries, strict=True))
    word, tag, place = rank_pairs(word.astype(np.int32), tag.astype(np.int32))
    shares = np.empty(len(share))
    shares[place] = share
    # A name that fills one chapter is rarer in new text than its count says, but not its contexts.
    contexts = np.bincount(count_pairs(words[1:], words[:-1])[0], minlength=size)
    mass = shares * (contexts + totals + 1)[word]
    lexicon = TagLexicon(
        group_starts(word, 0, size + 1, 0), tag, mass / np.bincount(tag, mass)[tag]
    )
    listed = tags.copy()
    _retag(lexicon, shares, category, words, listed)
    return lexicon, listed


def _shares(counts: Floats | Ints) -> Floats:
    return counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1e-30)


@tight_kernel
def _retag(lexicon: TagLexicon, shares: Floats, category: Ints, words: Ints, tags: Ints) -> None:
    """Replace each unlisted tag by the word's likeliest, of the same category if it has one."""
    for token, word in enumerate(words):
        first, stop, tag = lexicon.first_entry[word], lexicon.first_entry[word + 1], tags[token]
        if search(lexicon.tag, first, stop, tag) < 0:
            best = 0.0
            for entry in range(first, stop):
                merit = shares[entry] + (category[lexicon.tag[entry]] == category[tag])
                if merit > best:
                    best, tags[token] = merit, lexicon.tag[entry]
