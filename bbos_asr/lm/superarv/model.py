"""P(word, tag | history) = P(tag | history) × P(word | tag, history), summed over tags."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bbos_asr.arrays.growing import Growing
from bbos_asr.arrays.hashing import RowIndex, hash_rows
from bbos_asr.arrays.ragged import offsets, spans
from bbos_asr.kernel import Floats, Ints
from bbos_asr.lm.estimation.chain import SmoothedChain
from bbos_asr.lm.fields import Fields, array_field, check, check_offsets, check_range
from bbos_asr.lm.model import LanguageModel, Scorer, checked_queries
from bbos_asr.lm.superarv.forward import MAX_BEAM
from bbos_asr.lm.superarv.lexicon import START_TAG, TagLexicon, Targets
from bbos_asr.lm.superarv.lookup import Lookup
from bbos_asr.lm.superarv.step import Step, Tables
from bbos_asr.lm.vocabulary import BOS, EOS, Vocabulary

WORDS = 0
"""The first map, in which each word stands for itself."""

MAX_ORDER = 5


class Chain(NamedTuple):
    """One estimate of a factor. A factor is the weighted mean of its chains."""

    columns: Ints  # (columns, 2): a map, and the place in a hypothesis that it reads
    target_map: int  # of a word chain, which may predict the word's class and then share that out
    smoothed: SmoothedChain
    weight: float

    def to_fields(self) -> Fields:
        fields = self._asdict()
        return {"table": fields.pop("smoothed"), **fields}


class Factors(NamedTuple):
    tag_chains: list[Chain]
    word_chains: list[Chain]


@dataclass(eq=False, repr=False)
class SuperArvModel(LanguageModel):
    """A chain's columns are a map and a place in a hypothesis: `order - 1` words, then their tags.

    A word chain's table has the predicted tag as one more column, before those.
    """

    vocabulary: Vocabulary
    tags: list[str]  # as `describe` spells them
    lexicon: TagLexicon
    maps: Ints  # (maps, words or tags)
    order: int
    tag_chains: list[Chain]
    word_chains: list[Chain]
    beam: int  # the most hypotheses in a state
    min_share: float  # of the likeliest hypothesis, below which another is dropped
    short: list[Factors] = field(default_factory=list)
    """For states that know only 0, 1 and 2 words, as compiling asks for. The lower levels of a
    whole chain are no stand-in: Kneser-Ney makes them far too flat."""

    tokens_per_batch = 1 << 19  # its sentences advance together, and the longest go on alone

    @cached_property
    def tag_probs(self) -> Floats:
        """P(tag) below every level: even among the tags that some word after `<s>` may take."""
        is_possible = np.bincount(self.lexicon.tag, minlength=len(self.tags)) > 0
        is_possible[START_TAG] = False
        return is_possible / is_possible.sum()

    @cached_property
    def remembered(self) -> Ints:
        """For each lag and tag, the first tag that no column tells from it at that lag or later."""
        lags, tags = self.order - 1, len(self.tags)
        columns = np.concatenate([chain.columns for chain in self.tag_chains + self.word_chains])
        remembered = np.zeros((lags, tags), np.int32)
        for lag in range(lags):
            used = np.unique(columns[columns[:, 1] >= lags + lag, 0])
            keys = hash_rows(self.maps[used, :tags].T)
            _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
            remembered[lag] = first[inverse]
        return remembered

    @cached_property
    def targets(self) -> dict[int, Targets]:
        factors = [Factors(self.tag_chains, self.word_chains), *self.short]
        used = {chain.target_map for own in factors for chain in own.word_chains}
        return {map_: self.lexicon.targets(self.maps[map_]) for map_ in used}

    def tables(self, known_words: int) -> Tables:
        return self._tables[min(known_words, len(self.short))]

    @cached_property
    def _tables(self) -> list[Tables]:
        """For each of the short factors, and then for the whole ones."""

        def for_tags(chain: Chain) -> Lookup:
            table = chain.smoothed.table
            return Lookup.for_tags(table, chain.columns, chain.weight, self.tag_probs)

        def for_words(chain: Chain) -> Lookup:
            table, entries = chain.smoothed.table, self.targets[chain.target_map]
            return Lookup.for_words(table, chain.columns, chain.weight, entries, self.lexicon.tag)

        whole = Tables(
            list(map(for_tags, self.tag_chains)),
            list(map(for_words, self.word_chains)),
            self.lexicon,
            self.maps,
            self.remembered,
            self.beam,
            self.min_share,
        )
        short = [
            whole._replace(  # the whole chains stand in for a factor that has no short ones
                tag_chains=list(map(for_tags, factors.tag_chains)) or whole.tag_chains,
                word_chains=list(map(for_words, factors.word_chains)) or whole.word_chains,
            )
            for factors in self.short
        ]
        return [*short, whole]

    def scorer(self) -> SuperArvScorer:
        return SuperArvScorer(self)

    def score_batch(self, tokens: Ints) -> Floats:
        """As with a scorer, but each beam is forgotten as soon as the next one is made."""
        probs, lags = np.ones(len(tokens)), self.order - 1
        at = np.flatnonzero(tokens == BOS) + 1
        rows: Ints = np.array([[BOS] * lags + [START_TAG] * lags], np.int32)
        weights: Floats = np.ones(1)
        first_row, size = np.zeros(len(at), np.int64), np.ones(len(at), np.int64)
        while len(at):
            step = Step(self.tables(lags), rows, weights)
            probs[at], beams = step.probs_and_beams(first_row, size, tokens[at])
            # Sentences that stand after the same word find each other's contexts in the cache.
            going_on = np.flatnonzero(tokens[at] != EOS)
            going_on = going_on[np.argsort(tokens[at[going_on]])]
            at, rows, weights = at[going_on] + 1, beams.rows, beams.weight
            first_row, size = offsets(beams.size)[going_on], beams.size[going_on]
        return np.log10(np.maximum(probs, 1e-99))

    def tag(self, tokens: Ints, rng: np.random.Generator | None = None) -> Ints:
        """Likely tags for whole sentences, or with `rng` a draw from their posterior."""
        scorer = SuperArvScorer(self, rng)
        at = np.flatnonzero(tokens == BOS) + 1
        states, last = np.full(len(at), scorer.start), np.zeros(len(tokens), np.int64)
        while len(at):
            last[at] = states = scorer.advance(states, tokens[at])[1]
            unfinished = tokens[at] != EOS
            at, states = at[unfinished] + 1, states[unfinished]
        tags = np.full(len(tokens), START_TAG, np.int32)
        at = np.flatnonzero(tokens == EOS)
        rows = scorer.beams(last[at])[0]
        while len(at):
            tags[at], rows = scorer.step_back(rows)
            unfinished = tokens[at - 1] != BOS
            at, rows = at[unfinished] - 1, rows[unfinished]
        return tags

    def seen_ngrams(self, order: int) -> list[Ints]:
        by_length: dict[int, Ints] = {}
        for chain in self.word_chains:
            by_length |= _ngrams_of(chain, order, set(by_length))
        size = len(self.vocabulary)  # a stored table's values are not checked when it is opened
        return [rows[(rows.view(np.uint32) < size).all(axis=1)] for rows in by_length.values()]

    def to_fields(self) -> Fields:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @classmethod
    def from_fields(cls, fields: Fields) -> SuperArvModel:
        words, tags = len(fields["vocabulary"].words), fields["tags"]
        check(isinstance(tags, list) and all(tag.count("\t") == 3 for tag in tags), "tags")
        order, beam, min_share = fields["order"], fields["beam"], float(fields["min_share"])
        check(isinstance(order, int) and 2 <= order <= MAX_ORDER, "order")
        check(isinstance(beam, int) and 1 <= beam <= MAX_BEAM and 0 <= min_share <= 1, "beam")
        tag = array_field(fields["lexicon"], "tag", np.int32)
        first_entry = array_field(fields["lexicon"], "first_entry", np.int32, words + 1)
        word_prob = array_field(fields["lexicon"], "word_prob", np.float64, len(tag))
        check_offsets(first_entry, 0, len(tag), "lexicon")
        check_range(np.diff(first_entry), 1, len(tags) + 1, "lexicon")
        check_range(tag, 0, len(tags), "lexicon")
        check(tag.any(), "lexicon")
        maps = array_field(fields, "maps", np.int32, ndim=2)
        check(maps.shape[1] == max(words, len(tags)), "maps")
        check_range(maps, 0, maps.shape[1], "maps")
        check_range(word_prob, 1e-300, 1.001, "lexicon")

        def chain(stored: Fields) -> Chain:
            columns = array_field(stored, "columns", np.int32, ndim=2)
            check(columns.shape[1] == 2 and len(columns) <= 64, "chain")
            check(0 <= stored["weight"] <= 1, "chain")
            check_range(columns[:, 0], 0, len(maps), "columns")
            check_range(columns[:, 1], 0, 2 * (order - 1), "columns")
            smoothed = SmoothedChain.from_fields(stored["table"], maps.shape[1])
            target_map = stored["target_map"]
            check(isinstance(target_map, int) and 0 <= target_map < len(maps), "chain")
            return Chain(columns, target_map, smoothed, float(stored["weight"]))

        def factors(stored: Fields) -> Factors:
            return Factors(*(list(map(chain, stored[name])) for name in Factors._fields))

        tag_chains, word_chains = factors(fields)
        check(tag_chains and word_chains, "chains")
        lexicon = TagLexicon(first_entry, tag, word_prob)
        return cls(
            fields["vocabulary"],
            tags,
            lexicon,
            maps,
            order,
            tag_chains,
            word_chains,
            beam,
            min_share,
            list(map(factors, fields["short"])),
        )


def _ngrams_of(chain: Chain, order: int, known: set[int]) -> dict[int, Ints]:
    """The n-grams that a word chain holds, by their length, other than the `known` lengths."""
    ngrams: dict[int, Ints] = {}
    column_of_place: dict[int, int] = {}  # for the words read so far. Column 0 is the tag.
    columns = chain.columns.tolist() if chain.target_map == WORDS else []
    for column, (map_, place) in enumerate(columns, 1):
        if map_ == WORDS:
            column_of_place[place] = column
        length = len(column_of_place) + 1
        is_new = 1 < length <= order and length not in known and length not in ngrams
        if not is_new or set(column_of_place) != set(range(length - 1)):
            continue
        values, targets = chain.smoothed.table.tree.events_at(column + 1)
        if len(targets):
            history = [values[column_of_place[place]] for place in reversed(range(length - 1))]
            rows = np.column_stack([*history, targets])
            rows = rows[(rows[:, 1:] != BOS).all(axis=1)]
            ngrams[length] = rows[np.unique(hash_rows(rows), return_index=True)[1]]
    return ngrams


class SuperArvScorer(Scorer):
    """A state is a beam of tag hypotheses, or until it is needed just its parent and its word."""

    def __init__(self, model: SuperArvModel, rng: np.random.Generator | None = None) -> None:
        self._model, self._rng, self._lags = model, rng, model.order - 1
        first_rows = np.array([[BOS, START_TAG], [-1, -1]]).repeat(self._lags, axis=1)
        self.start, self.no_history = self._start_over(np.ones(2, np.int64), first_rows, np.ones(2))

    def _start_over(self, sizes: Ints, rows: Ints, weights: Floats) -> list[int]:
        """Hold these beams and no others, as states with no parent. Return their handles."""
        self._parent_and_word = RowIndex(2)
        self._first_row, self._size = Growing(np.int64), Growing(np.int64)
        self._first_row.extend(offsets(sizes)[:-1])
        self._size.extend(sizes)
        self._rows = Growing(np.int32, 2 * self._lags)
        self._weight, self._previous = Growing(np.float64), Growing(np.int64)
        self._rows.extend(rows)
        self._weight.extend(weights)
        self._previous.grow(len(rows), 0)
        no_parents = np.column_stack([~np.arange(len(sizes)), np.zeros_like(sizes)])
        return self._parent_and_word.numbers(no_parents).tolist()

    def keep_only(self, states: Ints) -> Ints:
        kept, place = np.unique([self.start, self.no_history, *states], return_inverse=True)
        first_row, size = self.beams(kept)
        rows = spans(first_row, size)
        self._start_over(size, self._rows.values[rows], self._weight.values[rows])
        return place[2:]

    def advance(self, states: Ints, words: Ints) -> tuple[Floats, Ints]:
        states, words = checked_queries(states, words, len(self._size), self._model.vocabulary)
        # Each sentence's draw of tags is its own, so two that begin alike share no state then.
        draw = 0 if self._rng is None else np.arange(len(words)) << 32
        next_states = self._parent_and_word.numbers(np.column_stack([states, words + draw]))
        self._first_row.grow(len(self._parent_and_word), 0)
        self._size.grow(len(self._parent_and_word), 0)
        # Where many words are asked of each state, few of the next states will be used.
        runs = np.count_nonzero(np.diff(states)) + 1
        probs = self._step(states, words, next_states if len(states) <= 3 * runs else None)
        return np.log10(np.maximum(probs, 1e-99)), next_states

    def beams(self, states: Ints) -> tuple[Ints, Ints]:
        """Each state's first row and number of rows."""
        closed = np.unique(states[self._size.values[states] == 0])
        if len(closed):
            parents, words = self._parent_and_word[closed].T
            self._step(parents, words.astype(np.int32), closed)
        return self._first_row.values[states], self._size.values[states]

    def step_back(self, rows: Ints) -> tuple[Ints, Ints]:
        """Each hypothesis's last tag, and the hypothesis that it continues."""
        return self._rows.values[rows, self._lags], self._previous.values[rows]

    def _step(self, states: Ints, words: Ints, to_open: Ints | None) -> Floats:
        first_row, size = self.beams(states)
        known = (self._rows.values[first_row, : self._lags] >= 0).sum(axis=1)
        if len(known) and known.min() < known.max():
            probs: Floats = np.empty(len(words))
            for at in (known == known.min(), known != known.min()):
                probs[at] = self._step(
                    states[at], words[at], None if to_open is None else to_open[at]
                )
            return probs
        tables = self._model.tables(int(known.max(initial=0)))
        step = Step(tables, self._rows.values, self._weight.values)
        if to_open is None:
            return step.probs(first_row, size, words)
        probs, beams = step.probs_and_beams(first_row, size, words, self._rng)
        self._first_row.values[to_open] = len(self._rows) + offsets(beams.size)[:-1]
        self._size.values[to_open] = beams.size
        self._rows.extend(beams.rows)
        self._weight.extend(beams.weight)
        self._previous.extend(beams.previous)
        return probs
