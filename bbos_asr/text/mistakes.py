"""Files that are given as text by mistake, and would train a useless model without a word."""

from __future__ import annotations

import re

from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath
from bbos_asr.text.blocks import Block

_SAMPLE_BYTES = 1 << 16
_FEWEST_TELLING_LINES = 3
_OTHER_FORMATS = {
    rb"^[ \t]*\\data\\\s+ngram\s": "this is an ARPA model, not text. "
    "Give one sentence a line; to combine models, use `bbos-asr mix`.",
    rb"^1\t(?:[^\t\n]+\t){5}(?:\d+|_)(?:\t[^\t\n]+){3}$": "this is CoNLL-U, not plain text. "
    "Give one sentence a line.",
    rb"\A<eps>[ \t]+0$": "this is a words.txt, not text. Give one sentence a line.",
}
_COUNT_AT_END = re.compile(rb"\t\d[\d.e+-]* *$").search
_UTTERANCE_ID = re.compile(rb"(?=.*\d)(utt|.+[-_].|\d[a-z\d]{7}$)").match


def refuse_other_formats(block: Block, name: StrPath) -> None:
    """Refuse a file whose first block is that of a model or a treebank."""
    if block.first_line > 1:
        return
    for pattern, message in _OTHER_FORMATS.items():
        if found := re.compile(pattern, re.MULTILINE).search(block.data, 0, _SAMPLE_BYTES):
            raise InputError(message, name, block.line_at(found.start()))


def refuse_extra_columns(block: Block, name: StrPath) -> None:
    """Refuse a file whose first lines all hold a count or an utterance id besides their words."""
    if block.first_line > 1:
        return
    sample = bytes(block.data[: block.data.rfind(b"\n", 0, _SAMPLE_BYTES) + 1])
    lines = [line for line in sample.splitlines() if line.strip()]
    if len(lines) < _FEWEST_TELLING_LINES:
        return
    if all(map(_COUNT_AT_END, lines)):
        raise InputError(
            "every line ends in a tab and a number, as in a count file. "
            "Train on counts with --counts, or give one sentence a line.",
            *(name, 1),
        )
    firsts = {line.split()[0][:200] for line in lines}
    if len(firsts) < len(lines) or not all(map(_UTTERANCE_ID, firsts)):
        return
    others = [word[:200] for line in lines for word in line.split()[1:]]
    if 2 * sum(bool(_UTTERANCE_ID(word)) for word in others) < len(others):
        raise InputError(
            "every line starts with an utterance id, as in Kaldi's `text`. "
            "Give the folder that holds it, or remove the ids with `bbos-asr prepare text`.",
            *(name, 1),
        )
