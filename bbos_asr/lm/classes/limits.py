"""How much evidence and dev text a product model takes."""

from __future__ import annotations

import math

from bbos_asr.lm.corpus import Corpus

_MAX_TUNING_TOKENS = 100_000


def min_count_for(corpus: Corpus) -> int:
    """A large text has evidence enough without its rarest contexts, which take the most memory."""
    return 1 + round(math.sqrt(len(corpus.tokens) / 1e6))


def tuning_sample(dev: Corpus) -> Corpus:
    """As much of a dev text as it takes to tune a few hundred numbers."""
    lengths = dev.sentence_lengths()
    return dev.select(lengths.cumsum() - lengths < _MAX_TUNING_TOKENS)
