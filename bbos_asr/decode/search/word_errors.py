"""How many word errors hypotheses have, where it does not matter which."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from bbos_asr.kernel import Ints


def as_strings(first: Ints, words: Ints) -> list[str]:
    """Each sentence with one character for each word, which is a number from -1 on."""
    text = (words + 1).astype("<u4").tobytes().decode("utf-32-le", "surrogatepass")
    return [text[begin:end] for begin, end in pairwise(first.tolist())]


def word_errors(said: Sequence[Sequence[str]], heard: Sequence[Sequence[str]]) -> Ints:
    """The edit distance of each pair of word lists, or faster, of strings from `as_strings`."""
    from rapidfuzz.distance import Levenshtein
    from rapidfuzz.process import cpdist

    return cpdist(said, heard, scorer=Levenshtein.distance, dtype=np.int64)
