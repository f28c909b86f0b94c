"""Showing a plain transcript to a pretrained LM as the prose that it was trained on."""

from __future__ import annotations

import re
from collections.abc import Sequence

from bbos_asr.text.prose import IDEOGRAPHS

_TAG = re.compile(r"[<\[]\S+")  # such as <UNK> or [laughter]
_BLANK_BETWEEN_IDEOGRAPHS = re.compile(rf"(?<=[{IDEOGRAPHS}]) (?=[{IDEOGRAPHS}])")
_ENDS_IN_IDEOGRAPH = re.compile(rf"[{IDEOGRAPHS}]$")


def as_prose(entries: Sequence[str]) -> list[str]:
    """One list's entries in sentence case with a full stop, unless they have both cases already.

    They are all shown alike, or their scores could not be compared.
    """
    spoken = _TAG.sub("", " ".join(entries))
    if spoken not in (spoken.upper(), spoken.lower()):
        return list(entries)
    return list(map(_as_sentence, entries))


def _as_sentence(words: str) -> str:
    text = _BLANK_BETWEEN_IDEOGRAPHS.sub("", words.capitalize())
    return f"{text}。" if _ENDS_IN_IDEOGRAPH.search(text) else f"{text.removesuffix('.')}."
