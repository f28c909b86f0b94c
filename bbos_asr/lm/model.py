"""The interface that every language model answers."""

from __future__ import annotations

from abc import ABC, abstractmethod

from bbos_asr.kernel import Floats, Ints
from bbos_asr.lm.vocabulary import Vocabulary


class Scorer(ABC):
    """Maps (state, word) to (log probability, next state), a batch at a time.

    States are int64 handles that mean something to this scorer alone. A scorer may keep every
    state that it has given out, so take a new one for each batch of work and for each thread.
    """

    start: int
    """The state after `<s>`."""

    @abstractmethod
    def advance(self, states: Ints, words: Ints) -> tuple[Floats, Ints]:
        """float64 log10 P(word | state), and the int64 state after the word.

        `words` are int32 ids in the model's vocabulary; `EOS` ends a sentence.
        """

    def merge_keys(self, states: Ints) -> Ints:
        """int64 keys that are equal where a search may keep one state in place of several.

        That loses nothing if the model has `exact_merging`. Otherwise such states share their
        last few words, and the search should keep the state of the better path.
        """
        return states


class LanguageModel(ABC):
    """A distribution over the next word: any of `vocabulary` but `<s>`."""

    vocabulary: Vocabulary

    exact_merging: bool = True
    """Whether states with equal `Scorer.merge_keys` score every continuation alike."""

    @abstractmethod
    def scorer(self) -> Scorer: ...
