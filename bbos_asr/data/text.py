"""Text for language models: its vocabulary, and held-out sentences that it does not contain."""

from __future__ import annotations

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain

from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath, split_words, write_text
from bbos_asr.io.inputs import Inputs
from bbos_asr.text.normalizer import Normalizer

OVERLAP_WORDS = 8
_RESERVED = {"<s>", "</s>", "<unk>", "<UNK>", "<eps>", "#0"}


def write_lines(lines: Iterable[str], path: StrPath) -> None:
    with write_text(path) as stream:
        stream.writelines(f"{line}\n" for line in lines)


def commonest_words(sentences: Iterable[str], size: int) -> list[str]:
    """The `size` commonest words, sorted. Ties go to the word that sorts first."""
    counts = Counter(chain.from_iterable(map(split_words, sentences)))
    ranked = sorted(sorted(counts.keys() - _RESERVED), key=counts.__getitem__, reverse=True)
    return sorted(ranked[:size])


def prepare_vocabulary(text: StrPath, size: int, output: StrPath) -> None:
    """Write the commonest words of a text, one a line. Prose counts in spoken form."""
    from bbos_asr.text.reading import text_lines

    Inputs([text]).protect(output)
    words = commonest_words(Normalizer().apply(text_lines(text), text), size)
    if not words:
        raise InputError("there are no words. Give one sentence a line.", text)
    write_lines(words, output)


def shuffled(keys: Iterable[str]) -> list[str]:
    """An order that looks random, and is the same on every machine and Python."""
    return sorted(keys, key=lambda key: (zlib.crc32(key.encode()), key))


def unseen(held_out: Iterable[str], seen: Iterable[str]) -> list[str]:
    """The held-out sentences that do not repeat seen ones, even with small edits.

    A sentence repeats if it stands in `seen`, or if most of its runs of eight words do.
    """
    runs = {sentence: list(_runs(sentence)) for sentence in held_out}
    sentences = set(seen)
    repeated = set(chain.from_iterable(runs.values())).intersection(
        chain.from_iterable(map(_runs, sentences))
    )
    return [
        sentence
        for sentence, own in runs.items()
        if sentence not in sentences and 2 * sum(run in repeated for run in own) <= len(own)
    ]


def _runs(sentence: str) -> Iterator[tuple[str, ...]]:
    words = sentence.split(" ")
    return zip(*(words[start:] for start in range(OVERLAP_WORDS)), strict=False)
