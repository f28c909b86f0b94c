"""Asking a model about many words after each of many short histories."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from bbos_asr.arrays.ragged import offsets
from bbos_asr.kernel import Floats, Ints
from bbos_asr.lm.model import IMPOSSIBLE_LOG10_PROB, LanguageModel, Scorer
from bbos_asr.lm.vocabulary import BOS
from bbos_asr.parallel import thread_map
from bbos_asr.progress import track

_WORDS_PER_BATCH = 1 << 16


def log10_probs_after(
    model: LanguageModel, histories: Ints, sizes: Ints, words: Ints, label: str
) -> Floats:
    """float32 log10 P(word | history). Each row of `histories` is asked its next `sizes` words.

    A row's oldest word comes first, and the model knows nothing of what stood before it. `label`
    names the work in lines of progress.
    """
    first = offsets(sizes)
    starts = first.searchsorted(np.arange(0, len(words), _WORDS_PER_BATCH))
    edges = np.union1d(starts, [len(sizes)]).tolist()

    def ask(rows: tuple[int, int]) -> Floats:
        scorer, (start, stop) = model.scorer(), rows
        states = _states_after(scorer, histories[start:stop]).repeat(sizes[start:stop])
        asked = words[first[start] : first[stop]]
        log10_probs = scorer.advance(states, asked)[0]
        return np.where(asked == BOS, IMPOSSIBLE_LOG10_PROB, log10_probs).astype(np.float32)

    batches = track(thread_map(ask, pairwise(edges)), label, len(edges) - 1)
    return np.concatenate([np.zeros(0, np.float32), *batches])


def _states_after(scorer: Scorer, histories: Ints) -> Ints:
    """The state after each row. Neighbouring rows that begin alike are advanced once."""
    states = np.full(len(histories), scorer.no_history)
    is_new = np.arange(len(histories)) == 0
    for words in histories.T:
        is_new[1:] |= words[1:] != words[:-1]
        following = scorer.advance(states[is_new], words[is_new])[1]
        states = np.where(words == BOS, scorer.start, following[np.cumsum(is_new) - 1])
    return states
