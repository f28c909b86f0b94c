"""A whole text in spoken form, one sentence a line."""

from __future__ import annotations

import itertools
import logging
import re
import statistics
import tempfile
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Literal

from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath, write_text
from bbos_asr.io.inputs import Inputs
from bbos_asr.text.prose import (
    IDEOGRAPHS,
    SAMPLE_LINE_CHARACTERS,
    SAMPLE_LINES,
    Case,
    is_english,
    is_formatted,
    sample_lines,
)
from bbos_asr.text.reading import text_lines
from bbos_asr.text.sentences import unwrapped, wrapping_width
from bbos_asr.text.spoken import SpokenForm

log = logging.getLogger(__name__)

Language = Literal["auto", "english", "other"]

_CHARACTERS_OF_A_LONG_WORD = 3


def normalize(
    text: StrPath,
    output: StrPath,
    case: Literal["upper", "lower"] | None = None,
    language: Language = "auto",
) -> None:
    """Write a text in spoken form, one sentence a line, with its blank lines between documents.

    Args:
        text: Prose, or transcripts in a form such as a manifest.
        output: The file to write.
        case: By default upper, but lower for other languages or a text mostly without capitals.
        language: `other` only removes case and punctuation. `auto` judges by the words.
    """
    if case not in ("upper", "lower", None):
        raise InputError(f"the case is 'upper' or 'lower', not {case!r}.")
    if language not in ("auto", "english", "other"):
        raise InputError(f"the language is 'auto', 'english' or 'other', not {language!r}.")
    Inputs([text]).protect(output)
    with sampled(text_lines(text)) as (sample, lines):
        sentences = spoken_sentences(lines, sample, spoken_form_for(sample, case, (), language))
        if (first := next(sentences, None)) is None:
            raise InputError("there are no words.", text)
        with write_text(output) as stream:
            stream.writelines(f"{sentence}\n" for sentence in itertools.chain([first], sentences))


@contextmanager
def sampled(lines: Iterable[str]) -> Iterator[tuple[list[str], Iterator[str]]]:
    """Lines from all over a text, and then all of them again, from a scratch file."""
    sample: list[str] = []
    step = 1
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="\n") as scratch:
        for number, line in enumerate(lines):
            scratch.write(f"{line}\n")
            if number % step == 0:
                sample.append(line[:SAMPLE_LINE_CHARACTERS])
                if len(sample) == 2 * SAMPLE_LINES:
                    sample, step = sample[::2], 2 * step
        scratch.seek(0)
        yield sample, (line[:-1] for line in scratch)


def spoken_form_for(
    sample: Sequence[str],
    case: Case | None = None,
    known: Container[str] = (),
    language: Language = "auto",
) -> SpokenForm:
    """The spoken form that suits the language of some lines. `SpokenForm` explains the rest."""
    english = is_english(sample) if language == "auto" else language == "english"
    runs = re.findall(f"[{IDEOGRAPHS}]+", " ".join(sample_lines(sample)))
    is_unsegmented = bool(runs) and statistics.mean(map(len, runs)) > _CHARACTERS_OF_A_LONG_WORD
    is_lower_already = 2 * sum(map(str.islower, sample)) > sum(map(bool, sample))
    # Outside English, capitals lose letters: Straße and Strasse are both STRASSE.
    case = case or ("upper" if english and not is_lower_already else "lower")
    return SpokenForm(case, english, known, by_character=is_unsegmented)


def announce(name: object, form: SpokenForm) -> None:
    """Tell the user that a text is not taken as it is."""
    log.info("%s is formatted prose, so it is read in spoken form, in %s case.", name, form.case)


def spoken_sentences(
    lines: Iterable[str], sample: Sequence[str], form: SpokenForm
) -> Iterator[str]:
    """The sentences of stripped lines, with an empty one wherever blank lines part two of them."""
    if is_formatted(sample) and (width := wrapping_width(sample)):
        lines = unwrapped(lines, width)
    has_started = follows_blank = False
    for line in lines:
        follows_blank |= not line.strip()
        for sentence in form.sentences(line):
            if has_started and follows_blank:
                yield ""
            yield sentence
            has_started, follows_blank = True, False
