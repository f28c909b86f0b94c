"""Labels for pauses and noises, which a recogniser has in its lexicon and an LM seldom does."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from bbos_asr.decode.lattice.lattices import EPSILON, Lattices
from bbos_asr.kernel import Mask
from bbos_asr.lm.vocabulary import UNKNOWN_SPELLINGS

_SILENCES = frozenset(["<sil>", "[sil]", "<silence>", "[silence]", "!sil", "!silence", "<sp>"])
_BRACKETED = re.compile(r"<.+>|\[.+\]|\+\+.+\+\+")
_UNKNOWN_WORDS = frozenset(map(str.lower, UNKNOWN_SPELLINGS))


def fillers(words: Sequence[str]) -> Mask:
    """Which of a batch's words are silences, or noises such as `[laughter]` and `++BREATH++`."""
    return _marked(words, lambda word: word in _SILENCES or _is_noise(word))


def unknown_word_labels(words: Sequence[str]) -> Mask:
    """Which of a batch's words are the recogniser's own unknown word."""
    return _marked(words, _UNKNOWN_WORDS.__contains__)


def without_silences(lattices: Lattices) -> Lattices:
    """The same arcs, with no word on those of a silence."""
    is_silence = _marked(lattices.words, _SILENCES.__contains__)
    if not is_silence.any():
        return lattices
    word = lattices.arcs.word
    spoken = np.where(is_silence[word.clip(0)], EPSILON, word)
    return replace(lattices, arcs=replace(lattices.arcs, word=spoken))


def _is_noise(word: str) -> bool:
    return word not in _UNKNOWN_WORDS and _BRACKETED.fullmatch(word) is not None


def _marked(words: Sequence[str], is_such: Callable[[str], bool]) -> Mask:
    """Letter case does not count. The first word, `<eps>`, is never marked."""
    marked = np.zeros(len(words), np.bool_)
    marked[[i for i, w in enumerate(words) if w[:1] in "<[!+" and i and is_such(w.lower())]] = True
    return marked
