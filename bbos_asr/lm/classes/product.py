"""A class model whose two factors are each a normalised product of estimates.

A mean of estimates can only side with one of them. A product lets the word before, the word
before that and the run of classes each rule candidates out, which suits evidence that is nearly
independent (Klakow 1998). Normalising is cheap, since it runs over the classes and then over one
class's words, and never over the vocabulary. The estimates come from counts, and from a network
if the model has one.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np

from bbos_asr.arrays.hashing import hash_rows
from bbos_asr.kernel import Floats, Ints, vector_kernel
from bbos_asr.lm.classes.choices import Choices, Partition, softmax
from bbos_asr.lm.classes.columns import PREDICTED, stored_maps, words_back
from bbos_asr.lm.classes.experts import REACHES, Expert, add_scores, reaches
from bbos_asr.lm.classes.listing import listed_ngrams
from bbos_asr.lm.classes.network import Network, add_scaled
from bbos_asr.lm.fields import Fields, array_field, check, narrowed
from bbos_asr.lm.vocabulary import BOS, Vocabulary
from bbos_asr.lm.window import WindowModel

OF_CLASS, OF_WORD = FACTORS = range(2)
"""P(class | history), and P(word | class, history)."""

_CANDIDATES_PER_PIECE = 1 << 17  # their scores stay in the processor's cache


@dataclass(frozen=True)
class Questions:
    """Windows whose candidates one factor is to score."""

    words: Ints
    reach: Ints
    summaries: Floats  # the network's, of each history
    contexts: list[Ints]  # each expert's

    def __getitem__(self, rows: slice | Ints) -> Questions:
        contexts = [own[rows] for own in self.contexts]
        return Questions(self.words[rows], self.reach[rows], self.summaries[rows], contexts)


@dataclass(eq=False, repr=False)
class ProductModel(WindowModel):
    """P(class | history) × P(word | class, history), each a softmax over a sum of scores."""

    vocabulary: Vocabulary
    maps: Ints  # (maps, words)
    class_experts: list[Expert]
    word_experts: list[Expert]
    network: Network | None = None
    network_exponents: Floats = field(  # (factors, reaches)
        default_factory=lambda: np.ones((len(FACTORS), REACHES), np.float32)
    )

    tokens_per_batch = 1 << 17  # the more there are, the more histories and words they share

    def __post_init__(self) -> None:
        of_experts = words_back([e.columns for e in self.class_experts + self.word_experts])
        self.history_words = max(of_experts, len(self.network.slots.start) if self.network else 1)

    @cached_property
    def partition(self) -> Partition:
        return Partition.of(self.maps[PREDICTED])

    def experts(self, factor: int) -> list[Expert]:
        return self.class_experts if factor == OF_CLASS else self.word_experts

    def choices(self, factor: int) -> Choices:
        return self.partition.of_class if factor == OF_CLASS else self.partition.of_word

    def window_probs(self, rows: Ints) -> Floats:
        rows, probs = rows[:, : 1 + self.history_words], np.empty(len(rows))
        # Equal histories then share a normaliser, and like ones find their contexts in the cache.
        order = np.argsort(rows[:, 1].astype(np.int64) << 32 | hash_rows(rows[:, 2:]) & 0xFFFFFFFF)
        probs[order] = self._sorted_probs(rows[order])
        return probs

    def _sorted_probs(self, rows: Ints) -> Floats:
        words, histories = rows[:, 0], rows[:, 1:]
        is_new = np.ones(len(rows), np.bool_)
        is_new[1:] = (histories[1:] != histories[:-1]).any(axis=1)
        history, distinct = np.cumsum(is_new) - 1, rows[is_new]
        summaries = self.summaries(distinct)
        probs = self._probs(OF_CLASS, self.ask(OF_CLASS, distinct, summaries), history, words)

        # Words of one class after one history share their second normaliser as well.
        in_doubt = np.flatnonzero(self.partition.of_word.candidates[words] > 1)
        classes = self.partition.of_class.target[words[in_doubt]].astype(np.int64)
        keys = classes * len(rows) + history[in_doubt]
        order = np.argsort(keys)
        in_doubt, is_new = in_doubt[order], np.diff(keys[order], prepend=-1) != 0
        asked = in_doubt[is_new]
        questions = self.ask(OF_WORD, rows[asked], summaries[history[asked]])
        probs[in_doubt] *= self._probs(OF_WORD, questions, np.cumsum(is_new) - 1, words[in_doubt])
        return probs * (words != BOS)

    def _probs(self, factor: int, questions: Questions, row_of_word: Ints, words: Ints) -> Floats:
        """The probability of each word's target in its row. `row_of_word` never falls."""
        probs, choices = np.empty(len(words)), self.choices(factor)
        for first, stop in self.pieces(factor, questions):
            piece = questions[first:stop]
            starts = choices.offsets(piece.words)
            scores = self.scores(factor, piece, starts, self.network_scores(factor, piece))
            asked = slice(*row_of_word.searchsorted([first, stop]))
            slots = starts[row_of_word[asked] - first] + choices.target[words[asked]]
            probs[asked] = softmax(scores, starts)[slots]
        return probs

    def summaries(self, rows: Ints) -> Floats:
        if self.network is None:
            return np.zeros((len(rows), 0), np.float32)
        return self.network.summaries(rows)

    def ask(self, factor: int, rows: Ints, summaries: Floats) -> Questions:
        contexts = [expert.contexts(self.maps, rows) for expert in self.experts(factor)]
        return Questions(rows[:, 0], reaches(rows), summaries, contexts)

    def pieces(self, factor: int, questions: Questions) -> Iterator[tuple[int, int]]:
        """Ranges of the questions that are small enough to score at once."""
        starts = self.choices(factor).offsets(questions.words)
        edges = starts.searchsorted(range(0, starts[-1], _CANDIDATES_PER_PIECE)).tolist()
        return pairwise(dict.fromkeys([*edges, len(questions.words)]))

    def network_scores(self, factor: int, questions: Questions) -> Floats | None:
        """Of each question's candidates, end to end, before the network's exponent."""
        if self.network is None:
            return None
        if factor == OF_CLASS:
            return self.network.class_scores(questions.summaries).reshape(-1)
        words = questions.words
        return self.network.word_scores_by_class(questions.summaries, words, self.partition)

    def scores(
        self, factor: int, questions: Questions, starts: Ints, network_scores: Floats | None
    ) -> Floats:
        """The log of the product for each candidate. A question's lie from its start on."""
        # The slack takes the targets of a forged table, which may belong to a larger class.
        scores = np.zeros(starts[-1] + self._most_candidates, np.float32)
        if network_scores is not None:
            exponents = self.network_exponents[factor, questions.reach]
            _scale_runs(network_scores, exponents, starts, scores)
        for expert, contexts in zip(self.experts(factor), questions.contexts, strict=True):
            add_scores(expert, contexts, questions.reach, starts, scores)
        return scores[: starts[-1]]

    @cached_property
    def _most_candidates(self) -> int:
        return max(self.partition.classes, int(self.partition.of_word.candidates.max()))

    def seen_ngrams(self, order: int) -> list[Ints]:
        if self.network is None:  # such a model is mixed with a word n-gram, which lists them
            return []
        return listed_ngrams(self.class_experts, self.word_experts, self.maps, order)

    def to_fields(self) -> Fields:
        fields = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return fields | {"maps": narrowed(self.maps)}

    @classmethod
    def from_fields(cls, fields: Fields) -> ProductModel:
        maps = stored_maps(fields)
        check(maps.shape[1] > BOS + 1, "vocabulary")
        bare = cls(fields["vocabulary"], maps, [], [])
        class_experts, word_experts = (
            [Expert.from_fields(stored, maps, bare._most_candidates) for stored in fields[name]]
            for name in ("class_experts", "word_experts")
        )
        if fields.get("network") is None:
            return cls(bare.vocabulary, maps, class_experts, word_experts)
        network = Network.from_fields(fields["network"], maps.shape[1], bare.partition.classes)
        exponents = array_field(fields, "network_exponents", np.float32, len(FACTORS), ndim=2)
        check(exponents.shape[1] == REACHES, "exponents")
        return cls(bare.vocabulary, maps, class_experts, word_experts, network, exponents)


@vector_kernel
def _scale_runs(values: Floats, scales: Floats, starts: Ints, out: Floats) -> None:
    for row, scale in enumerate(scales):
        add_scaled(out[starts[row] : starts[row + 1]], scale, values[starts[row] :])
