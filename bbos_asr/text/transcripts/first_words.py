"""Whether the lines of plain files start with ids, as in Kaldi text, or are sentences alone."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath, split_words
from bbos_asr.text.prose import is_formatted
from bbos_asr.text.transcripts.collection import Transcripts
from bbos_asr.text.transcripts.formats import HEAD_BYTES

# So many sentences do not all start with a word that is used nowhere else and is never misheard.
_LINES_THAT_SHOW_IDS = 20
_SAMPLE_LINES = 200
# A digit, an underscore, parts joined by a mark or by camelCase, or a letter that is no word.
_ID_SHAPE = re.compile(r"[\d_]|\w[-/:]\w|[a-z][A-Z]|^[b-hj-zB-HJ-Z]$")


class PlainFile(NamedTuple):
    """The words of the first lines that are not blank."""

    path: StrPath
    lines: list[list[str]]

    @classmethod
    def of(cls, text: bytes, path: StrPath) -> PlainFile:
        head = text[:HEAD_BYTES].decode(errors="ignore").split("\n")
        lines = [line for line in head if line.strip()][:_SAMPLE_LINES]
        return cls(path, [words for line in lines if (words := split_words(line))])

    @property
    def first_words(self) -> list[str]:
        return [words[0] for words in self.lines]

    def has_ids(self) -> bool | None:
        """By this file alone, or None if it does not show."""
        firsts = self.first_words
        shaped_as_ids = sum(map(_is_shaped_as_id, self.lines))
        if not firsts or 2 * shaped_as_ids > len(firsts):
            return True
        later = {word for words in self.lines for word in words[1:]}
        in_use = len(firsts) - len(set(firsts) - later)  # those that repeat, or recur as words
        if not later or 10 * in_use >= len(firsts):
            return False
        capitalised = sum(word[0].isupper() for word in firsts)
        if 2 * capitalised > len(firsts) and is_formatted([" ".join(w) for w in self.lines]):
            return False
        return None


def _is_shaped_as_id(words: list[str]) -> bool:
    is_unspaced_sentence = len(words) == 1 and not words[0].isascii()
    return not is_unspaced_sentence and _ID_SHAPE.search(words[0]) is not None


def have_ids(files: Sequence[PlainFile], marked: Sequence[Transcripts]) -> list[bool]:
    """Judge the plain files of one test set together, beside its files of `marked` formats."""
    verdicts = [file.has_ids() for file in files]
    if all(verdicts):
        return [True] * len(files)
    known = {name for each in marked for name in [*each.ids, *each.recordings.values()]}
    for file, verdict in zip(files, verdicts, strict=True):
        known.update(file.first_words if verdict else ())
    if known or False in verdicts:
        return [
            verdict or 2 * len(known.intersection(file.first_words)) > len(file.lines)
            for file, verdict in zip(files, verdicts, strict=True)
        ]
    first, *others = [file.first_words for file in files if file.lines]
    if others and all(other == first for other in others) and len(first) < _LINES_THAT_SHOW_IDS:
        raise InputError(
            f"{first[0][:80]!r} and the other first words may be utterance ids or words. "
            "Give --ids if each line starts with its id, and --no-ids if the files are parallel.",
            files[0].path,
        )
    return [not any(_are_misheard(first, other) for other in others)] * len(files)


def _are_misheard(said: list[str], heard: list[str]) -> bool:
    """Whether some first words differ in place, as words do. Ids move or go missing instead."""
    if len(said) != len(heard):
        return False
    changed = {theirs for ours, theirs in zip(said, heard, strict=True) if ours != theirs}
    are_mostly_kept = len(said) < _LINES_THAT_SHOW_IDS or 2 * len(changed) < len(said)
    return bool(changed) and changed.isdisjoint(said) and are_mostly_kept
