"""Sentences as one array of word ids."""

from __future__ import annotations

import logging
import os
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from bbos_asr.arrays.workspace import Workspace
from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath
from bbos_asr.kernel import Bytes, Floats, Ints, Mask, tight_kernel
from bbos_asr.lm.subwords import check_same_units
from bbos_asr.lm.vocabulary import (
    BOS,
    EOS,
    RESERVED,
    UNK,
    UNKNOWN_SPELLINGS,
    Vocabulary,
    sorted_vocabulary,
)
from bbos_asr.parallel import for_ranges, thread_map
from bbos_asr.progress import track
from bbos_asr.text.blocks import Block, read_blocks
from bbos_asr.text.normalizer import Normalize, Normalizer
from bbos_asr.text.prose import is_formatted, letter_case
from bbos_asr.text.reading import blocks_of, text_blocks
from bbos_asr.text.scan import NEWLINE, skip_blanks, word_end
from bbos_asr.text.spellings import SpellingTable, add_word, grown, merged, spelling_table

log = logging.getLogger(__name__)

MAX_TOKENS = (1 << 31) - 1
_WORDS_TO_JUDGE_BY = 1000
_SAMPLED_PLACES, _TOKENS_AT_EACH_PLACE = 50, 150


@dataclass(frozen=True)
class Corpus:
    """`tokens` holds `<s>`, the words and `</s>` of each sentence, as int32 vocabulary ids.

    `is_prose` marks formatted text, which is put into spoken form when it meets a vocabulary.
    `document_starts` are the sentences that follow a blank line. `targets` narrows `is_target`.
    """

    tokens: Ints
    vocabulary: Vocabulary
    name: str = "the text"
    is_prose: bool = False
    document_starts: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    targets: Mask | None = None

    @property
    def is_target(self) -> Mask:
        """The tokens to tune on, for a model that could otherwise learn dev's unknown words."""
        return self.tokens != BOS if self.targets is None else self.targets

    @classmethod
    def from_words(cls, words: Ints, offsets: Ints, vocabulary: Vocabulary) -> Corpus:
        """Put markers around `words[offsets[i] : offsets[i + 1]]`."""
        edges = np.repeat(offsets, 2)[1:-1]
        markers = np.tile([BOS, EOS], len(offsets) - 1)
        return cls(np.insert(words.astype(np.int32), edges, markers), vocabulary)

    def on(self, vocabulary: Vocabulary, workspace: Workspace | None = None) -> Corpus:
        """The same text in another vocabulary, whose unknown word stands for the words it lacks."""
        if vocabulary == self.vocabulary:
            return self
        new_ids = vocabulary.ids(self.vocabulary.words)
        tokens = (workspace or Workspace()).zeros(len(self.tokens), np.int32)

        def convert(first: int, stop: int) -> None:
            new_ids.take(self.tokens[first:stop], out=tokens[first:stop], mode="clip")

        for_ranges(convert, 0, len(tokens))
        return replace(self, tokens=tokens, vocabulary=vocabulary, is_prose=False)

    def sentence_lengths(self) -> Ints:
        """In tokens, with both markers."""
        return np.diff(np.flatnonzero(self.tokens == BOS), append=len(self.tokens))

    def share_of(self, sentences: Mask) -> float:
        """The share of the tokens that these sentences hold."""
        return float(self.sentence_lengths()[sentences].sum() / len(self.tokens))

    def select(self, sentences: Mask) -> Corpus:
        """These sentences, as one document."""
        kept = sentences.repeat(self.sentence_lengths())
        targets = None if self.targets is None else self.targets[kept]
        return Corpus(self.tokens[kept], self.vocabulary, self.name, self.is_prose, targets=targets)

    def word_counts(self) -> Ints:
        counts = np.zeros(len(self.vocabulary), np.int64)
        for piece in split_sentences(self.tokens, 1 << 22):
            counts += np.bincount(piece, minlength=len(counts))
        return counts

    def sample(self) -> list[str]:
        """Some sentences from all over the text, whole or cut short."""
        places = split_sentences(self.tokens, len(self.tokens) // _SAMPLED_PLACES + 1)
        return list(self._spelt(piece[:_TOKENS_AT_EACH_PLACE] for piece in places))

    def sentences(self) -> Iterator[str]:
        return self._spelt(split_sentences(self.tokens, 1 << 16))

    def lines(self) -> Iterator[str]:
        """The sentences, with an empty line before each new document."""
        starts = set(self.document_starts.tolist())
        for number, sentence in enumerate(self.sentences()):
            if number in starts:
                yield ""
            yield sentence

    def _spelt(self, pieces: Iterable[Ints]) -> Iterator[str]:
        spellings = list(self.vocabulary.words)
        spellings[BOS], spellings[EOS] = "", "\n"
        for piece in pieces:
            text = " ".join(map(spellings.__getitem__, piece.tolist()))
            yield from filter(None, (line.strip(" ") for line in text.split("\n")))


Text = StrPath | Iterable[str] | Corpus
"""A file of sentences or transcripts, the sentences themselves, or a corpus that is read."""


def split_sentences(tokens: Ints, size: int) -> Iterator[Ints]:
    """Consecutive views of whole sentences, each `size` tokens long or a little longer."""
    start = 0
    while start < len(tokens):
        stop = min(start + size, len(tokens))
        while tokens[stop - 1] != EOS:
            ends = np.flatnonzero(tokens[stop : stop + 4096] == EOS)
            stop += int(ends[0]) + 1 if len(ends) else 4096
        yield tokens[start:stop]
        start = stop


def read_corpus(text: Text, workspace: Workspace | None = None) -> Corpus:
    """Read sentences, on a vocabulary of their own words.

    Blank lines part documents. A literal `<s>` or `</s>` marks the edge of a sentence.
    """
    if isinstance(text, Corpus):
        return text
    if isinstance(text, str | os.PathLike):
        return _read(text_blocks(text), os.fspath(text), workspace or Workspace())
    return _read(blocks_of(text, "the text"), "the text", workspace or Workspace())


def normalizer_for(
    normalize: Normalize, vocabulary: Vocabulary | None, dev: Corpus | None = None
) -> Normalizer:
    """Prose to train on follows the vocabulary, or else the letter case of a plain dev text."""
    if vocabulary is not None:
        return Normalizer(normalize, vocabulary.index)
    case = None if dev is None or dev.is_prose else letter_case(dev.vocabulary.words)
    return Normalizer(normalize, case=None if case == "mixed" else case)


def normalized(
    corpus: Corpus,
    normalizer: Normalizer,
    workspace: Workspace | None = None,
    keep_lines: bool = False,
) -> Corpus:
    """Prose as `normalizer` wants it. With `keep_lines`, each line stays one sentence."""
    if not corpus.is_prose:
        return corpus
    sample = corpus.sample()
    if (form := normalizer.form_for_prose(sample)) is None:
        return replace(corpus, is_prose=False)
    from bbos_asr.text.normalizing import announce, spoken_sentences

    announce(corpus.name, form)
    sentences = spoken_sentences(corpus.lines(), sample, form)
    if keep_lines:
        sentences = (form(line) or RESERVED[UNK] for line in corpus.sentences())
    with tempfile.TemporaryFile() as scratch:
        scratch.writelines(f"{sentence}\n".encode() for sentence in sentences)
        scratch.seek(0)
        spoken = _read(read_blocks(scratch, corpus.name), corpus.name, workspace or Workspace())
    return replace(spoken, is_prose=False)


def read_for(text: Text, vocabulary: Vocabulary, workspace: Workspace | None = None) -> Corpus:
    """Read sentences on their own words, in the form that a model of `vocabulary` takes."""
    corpus = read_corpus(text, workspace)
    if not corpus.is_prose:
        return corpus
    return normalized(corpus, Normalizer(words=vocabulary.index), workspace)


def choose_vocabulary(
    words: Vocabulary, counts: Ints | Floats | None = None, size: int | None = None
) -> Vocabulary:
    """The words in sorted order, or the `size` commonest, with one spelling of the unknown word."""
    if counts is None or size is None:
        return sorted_vocabulary(words.words)
    markers = {*RESERVED, *UNKNOWN_SPELLINGS}
    ids = [i for i, word in enumerate(words.words) if word not in markers]
    ids.sort(key=words.words.__getitem__)  # which settles ties
    ids.sort(key=(-counts).tolist().__getitem__)
    commonest = [words.words[i] for i in ids[:size]]
    return sorted_vocabulary([*markers.intersection(words.words), *commonest])


def _check_overlap(corpus: Corpus, vocabulary: Vocabulary, mapped: Corpus) -> None:
    """Refuse a text that the vocabulary hardly covers, by the cause if that can be told."""
    sample = slice(1 << 16)
    is_word = corpus.tokens[sample] > EOS
    is_known = mapped.tokens[sample][is_word] != UNK
    if not is_word.any() or is_known.mean() > 0.25:
        return
    folded = {word.casefold() for word in vocabulary.words}
    would_match = np.array([word.casefold() in folded for word in corpus.vocabulary.words])
    if would_match[corpus.tokens[sample][is_word]].mean() > 0.5:
        raise InputError(
            "the text is in another letter case than the vocabulary, so nearly every word is "
            "unknown. Convert it with `bbos-asr normalize --case`.",
            corpus.name,
        )
    check_same_units(vocabulary, corpus.vocabulary.words[len(RESERVED) :], "the vocabulary")
    if len(is_known) >= _WORDS_TO_JUDGE_BY and is_known.mean() < 0.01:
        raise InputError(
            "the vocabulary has hardly a word of this text. Check that both are of one language.",
            corpus.name,
        )
    log.warning("%s: most words are unknown. Is the vocabulary the right one?", corpus.name)


def read_on(text: Text, vocabulary: Vocabulary, workspace: Workspace | None = None) -> Corpus:
    """Read sentences on a given vocabulary. Prose is put into the form that its words have."""
    corpus = read_for(text, vocabulary, workspace)
    mapped = corpus.on(vocabulary, workspace)
    _check_overlap(corpus, vocabulary, mapped)
    return mapped


class _Piece(NamedTuple):
    """One block's sentences, on a table of its own words."""

    tokens: Ints
    table: SpellingTable
    breaks: Ints  # the number of tokens before each blank line


def _read(blocks: Iterator[Block], name: str, workspace: Workspace) -> Corpus:
    """Blocks are read apart, on threads. Words still get their ids in the order of the text."""
    table = spelling_table(RESERVED, 1 << 14, 1 << 20)
    tokens = workspace.zeros(1 << 24, np.int32)
    size = 0
    breaks = []
    for piece in track(thread_map(_read_block, blocks), f"Blocks of {name}"):
        stop = size + len(piece.tokens)
        if stop > MAX_TOKENS:
            raise InputError(f"a text may hold {MAX_TOKENS:,} tokens. Split it, and mix.", name)
        if stop > len(tokens):
            larger = workspace.zeros(2 * stop, np.int32)
            larger[:size] = tokens[:size]
            tokens = larger
        table, new_ids = merged(table, piece.table)
        new_ids.take(piece.tokens, out=tokens[size:stop], mode="clip")
        breaks.append(size + piece.breaks)
        size = stop
    if size == 0:
        raise InputError("the text is empty. Give one sentence a line.", name, 1)
    starts = _sentences_at(tokens[:size], np.concatenate(breaks))
    corpus = Corpus(tokens[:size], Vocabulary(table.words), name, document_starts=starts)
    return replace(corpus, is_prose=is_formatted(corpus.sample()))


def _read_block(block: Block) -> _Piece:
    table = spelling_table(RESERVED, 1 << 13, 1 << 18)
    tokens = np.empty(2 * block.stop + 2, np.int32)  # "a\n" makes three tokens of two bytes
    breaks = np.empty(block.lines, np.int64)
    at = size = blank_lines = 0
    while True:
        at, size, found = _tokenise(
            table, block.array, at, block.stop, tokens, size, breaks[blank_lines:]
        )
        blank_lines += found
        if at == block.stop:
            return _Piece(tokens[:size], table, breaks[:blank_lines])
        table = grown(table, block.stop)


def _sentences_at(tokens: Ints, offsets: Ints) -> Ints:
    """The distinct sentences that start at these offsets, but for the first."""
    offsets = np.unique(offsets[(offsets > 0) & (offsets < len(tokens))])
    return np.flatnonzero(tokens == BOS).searchsorted(offsets) if len(offsets) else offsets


@tight_kernel
def _tokenise(
    table: SpellingTable, data: Bytes, at: int, stop: int, tokens: Ints, size: int, breaks: Ints
) -> tuple[int, int, int]:
    """Append ids to `tokens[:size]`, until `stop` or until the table is full.

    A line's end, `<s>` and `</s>` all part sentences. A marker is written wherever words begin or
    cease, so no sentence is empty. `breaks` gets the size at each blank line.

    Returns the offset reached, the new size, and the number of breaks.
    """
    in_sentence = size > 0 and tokens[size - 1] != EOS
    blank_lines = 0
    while at < stop:
        start = at
        at = skip_blanks(data, at)
        word, end = EOS, at + 1
        if data[at] != NEWLINE:
            end = word_end(data, at)
            word = add_word(table, data, at, end)
            if word < 0:
                break
            end += data[end] != NEWLINE  # past the blank, but not past the line's end
        elif start == 0 or data[start - 1] == NEWLINE:
            breaks[blank_lines] = size
            blank_lines += 1
        at = end
        is_word = word != BOS and word != EOS
        if is_word != in_sentence:
            tokens[size] = BOS if is_word else EOS
            size += 1
            in_sentence = is_word
        tokens[size] = word
        size += is_word  # or the next token overwrites this one
    return at, size, blank_lines
