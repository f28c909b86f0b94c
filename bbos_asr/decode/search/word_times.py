"""Whether lattices know when their words were said, and the CTM that tells it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from bbos_asr.decode.lattice.lattices import FINAL, Lattices
from bbos_asr.decode.search.mbr import TimedWord
from bbos_asr.errors import InputError


def check_word_times(lattices: Lattices) -> float:
    """The seconds of one frame. Refuses lattices whose words would get wrong times."""
    origin, arcs = lattices.origin, lattices.arcs
    if not (arcs.word > 0).any():
        return origin.frame_shift or 0.0
    if not arcs.frames.any():
        raise InputError("this input has no times for a CTM. Leave out --ctm.", origin.path)
    if origin.word_aligned is False:
        raise InputError(
            "a word's label may lie on any of its frames here, so a CTM would have wrong times. "
            "Leave out --ctm.",
            origin.path,
        )
    if origin.word_aligned is None and (culprit := _not_word_aligned(lattices)):
        raise InputError(
            f"{culprit} is not word-aligned, so a CTM would have wrong times. Pass the lattices "
            "through lattice-align-words first, or leave out --ctm.",
            origin.path,
        )
    if origin.frame_shift is None:
        raise InputError(
            "nothing here says how long a frame is. Give --frame-shift, which for Kaldi is 0.01, "
            "or 0.03 with a chain model.",
            origin.path,
        )
    return origin.frame_shift


def _not_word_aligned(lattices: Lattices) -> str | None:
    """A lattice whose frames have left their words, if there is one.

    Determinisation leaves words without frames, and frames after the last arc. A lattice that has
    an arc for each frame gives a word only the first of its frames.
    """
    arcs = lattices.arcs
    is_word = arcs.word > 0
    is_astray = np.where(is_word, arcs.frames == 0, (arcs.word == FINAL) & (arcs.frames > 0))
    if arcs.frames.max() == 1 and arcs.frames[~is_word].any():
        is_astray |= is_word
    if not is_astray.any():
        return None
    return lattices.ids[np.searchsorted(lattices.arc_offsets, is_astray.argmax(), "right") - 1]


def ctm_lines(hypotheses: Mapping[str, Sequence[TimedWord]], frame_shift: float) -> str:
    return "".join(
        f"{name} 1 {start * frame_shift:.2f} {(end - start) * frame_shift:.2f} {word} {sure:.3f}\n"
        for name, words in hypotheses.items()
        for word, start, end, sure in words
    )
