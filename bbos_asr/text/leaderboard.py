"""The form in which the Open ASR Leaderboard compares transcripts: that of Whisper's normalisers.

It is for counting errors, and is not what is said: "twenty dollars" becomes `$20`.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable

from bbos_asr.errors import InputError

_ELLIPSIS = re.compile(r"…|\.{2,}")


def leaderboard_form(utterance: str, english: bool = True) -> str:
    """One utterance in lower case, without punctuation or anything in brackets.

    English also loses its fillers, and has one spelling for numbers, contractions and titles.
    """
    # The library would count "it’s" and "it's" apart, and keep a dot of a closing "..." as a word.
    tidy = " ".join(_ELLIPSIS.sub(" ", utterance.replace("’", "'")).split())
    try:
        return " ".join(_normalizer(english)(tidy).split())
    except (AssertionError, ValueError) as error:  # Python reads at most 4,300 digits
        raise InputError(
            f"{tidy[:40]!r}... has too long a number to normalise. Give --normalize none."
        ) from error


@functools.cache
def _normalizer(english: bool) -> Callable[[str], str]:
    from whisper_normalizer.basic import BasicTextNormalizer

    from bbos_asr.text.whisper_english import english_normalizer

    # Without its marks, a word of Hindi or Thai would fall apart at each vowel sign.
    return english_normalizer() if english else BasicTextNormalizer(preserve_marks=True)
