"""One system's errors. One alignment feeds its totals, its details and its significance tests."""

from __future__ import annotations

import logging
import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bbos_asr.arrays.ragged import Integers, Sequences
from bbos_asr.errors import InputError
from bbos_asr.score.alignment import ALIGNERS, DEL, INS, MAX_LENGTH, align
from bbos_asr.score.alternations import Reading, align_alternations
from bbos_asr.score.conventions import Conventions, words_parted_by_case
from bbos_asr.score.speakers import Groups
from bbos_asr.text.transcripts import Source, Transcripts, read_test_set

log = logging.getLogger(__name__)

_WORDS_THAT_SHOW_CASE = 10


@dataclass(frozen=True)
class ErrorCounts:
    """Counts add up correctly, as rates do not."""

    words: int = 0
    substitutions: int = 0
    deletions: int = 0
    insertions: int = 0
    utterances: int = 0
    wrong_utterances: int = 0

    def __add__(self, other: ErrorCounts) -> ErrorCounts:
        return ErrorCounts(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    @property
    def errors(self) -> int:
        return self.substitutions + self.deletions + self.insertions

    @property
    def correct(self) -> int:
        return self.words - self.substitutions - self.deletions

    @property
    def wer(self) -> float:
        return self.percent(self.errors)

    @property
    def ser(self) -> float:
        return 100 * self.wrong_utterances / self.utterances if self.utterances else math.nan

    def percent(self, count: int) -> float:
        """`count` for each hundred reference words, or NaN if there are none."""
        return 100 * count / self.words if self.words else math.nan


class Columns(NamedTuple):
    """All the alignments end to end. An absent word is the empty string."""

    operations: Integers
    said: NDArray[Any]
    heard: NDArray[Any]
    spans: list[slice]  # of each utterance


class Score:
    """A hypothesis file aligned with its reference. Arrays follow the reference's order."""

    def __init__(
        self, reference: Transcripts, hypothesis: Transcripts, conventions: Conventions
    ) -> None:
        """Both sides have had `conventions` applied."""
        self.reference, self.hypothesis, self.conventions = reference, hypothesis, conventions
        self.hypothesis_rows = _matching_rows(reference, hypothesis)
        self.missing = np.flatnonzero(self.hypothesis_rows < 0)
        self.extra = len(hypothesis) - len(reference) + len(self.missing)

        self.readings = {row: self._best_reading(row) for row in reference.alternating_rows()}
        keys, starts, lengths = hypothesis.word_keys
        with_empty_last = Sequences(keys, np.append(starts, 0), np.append(lengths, 0))
        heard = with_empty_last.select(self.hypothesis_rows)
        alignment = align(reference.word_keys, heard, conventions.aligner)
        self.alignment = alignment.replacing({r: x.operations for r, x in self.readings.items()})
        self.errors = self.alignment.counts.sum(axis=1)
        self.words = reference.word_keys.lengths.copy()
        self.words[list(self.readings)] = [len(x.words) for x in self.readings.values()]
        self.total = self.counts()

    def counts(self, rows: Sequence[int] | slice = slice(None)) -> ErrorCounts:
        """The counts of some utterances, by their places in the reference."""
        errors, edits = self.errors[rows], self.alignment.counts[rows].sum(axis=0).tolist()
        counts = [int(self.words[rows].sum()), *edits, len(errors), int(np.count_nonzero(errors))]
        return ErrorCounts(*counts)

    def by_group(self, groups: Groups) -> dict[str, ErrorCounts]:
        """The counts of each speaker or recording."""
        rows: list[list[int]] = [[] for _ in groups.names]
        for row, group in enumerate(groups.of_row.tolist()):
            rows[group].append(row)
        return dict(zip(groups.names, map(self.counts, rows), strict=True))

    @cached_property
    def columns(self) -> Columns:
        operations, rows = self.alignment.operations.flat(), range(len(self.words))
        said, heard = np.full((2, len(operations)), "", object)
        stops = np.cumsum(self.alignment.operations.lengths).tolist()
        spans = list(map(slice, [0, *stops], stops))
        is_heard = operations != DEL
        for row, reading in self.readings.items():
            is_heard[spans[row]][reading.unspoken] = False
        said[operations != INS] = np.fromiter(chain.from_iterable(map(self.said, rows)), object)
        heard[is_heard] = np.fromiter(chain.from_iterable(map(self.heard, rows)), object)
        return Columns(operations, said, heard, spans)

    def _best_reading(self, row: int) -> Reading:
        aligner = ALIGNERS[self.conventions.aligner]
        try:
            return align_alternations(self.reference.tokens(row), self.heard(row), aligner)
        except InputError as error:
            place = f"utterance {self.reference.ids[row][:80]}"
            raise InputError(f"{place}: {error}", self.reference.path) from error

    def said(self, row: int) -> list[str]:
        return self.readings[row].words if row in self.readings else self.reference.tokens(row)

    def heard(self, row: int) -> list[str]:
        found = self.hypothesis_rows[row]
        return self.hypothesis.tokens(found) if found >= 0 else []


def score_systems(
    reference: Source,
    hypotheses: Sequence[Source],
    conventions: Conventions | None = None,
    has_ids: bool | None = None,
) -> list[Score]:
    """Score files, folders, or mappings from id to sentence. A missing hypothesis is deletions.

    `has_ids` says whether the lines of plain files start with ids, if their words do not show it.
    """
    asked = conventions or Conventions()
    said, heard = read_test_set(reference, hypotheses, has_ids)
    if asked.normalize != "english":
        for hypothesis in heard:
            _refuse_word_ids(said, hypothesis)
    settled = asked.settled(said, heard)

    def scored(conventions: Conventions) -> list[Score]:
        prepared = _prepared(said, conventions)
        return [Score(prepared, _prepared(each, conventions), conventions) for each in heard]

    scores = scored(settled)
    may_fold = asked.ignore_case is None and asked.normalize == "auto"
    if may_fold and (other := next(filter(_in_other_case, scores), None)):
        log.info(
            "%s is in another letter case than the reference, so all systems are scored with "
            "--ignore-case. To count case as an error, give --keep-case.",
            other.hypothesis.path or "A system",
        )
        scores = scored(replace(settled, ignore_case=True))
    for score in scores:
        _warn_of_mismatches(score)
    return scores


def _refuse_word_ids(reference: Transcripts, hypothesis: Transcripts) -> None:
    heard = " ".join(hypothesis.sample).split()
    if not heard or not all(map(str.isdigit, heard)):
        return
    said = " ".join(reference.sample).split()
    if 2 * sum(map(str.isdigit, said)) < len(said):
        raise InputError(
            "these hypotheses are integers, as in Kaldi's .tra files, and the reference is words. "
            "Spell them with `utils/int2sym.pl -f 2- words.txt`, or if they are spoken numbers, "
            "give --normalize english.",
            hypothesis.path,
        )


def _in_other_case(score: Score) -> bool:
    if 2 * score.total.substitutions <= score.total.words - score.total.deletions:
        return False
    rows = np.flatnonzero(score.hypothesis_rows >= 0)[:100]
    said = {word for row in rows for word in score.said(row)}
    heard = {word for row in rows for word in score.heard(row)}
    parted = words_parted_by_case(said, heard)
    shares_a_cased_word = any(word.lower() != word.upper() for word in said & heard)
    return len(parted) >= (_WORDS_THAT_SHOW_CASE if shares_a_cased_word else 1)


def _prepared(transcripts: Transcripts, conventions: Conventions) -> Transcripts:
    transcripts = conventions.apply(transcripts)
    for row in np.flatnonzero(transcripts.word_keys.lengths > MAX_LENGTH)[:1]:
        raise InputError(
            f"{transcripts.ids[row][:80]} is too long: an utterance may hold {MAX_LENGTH:,} "
            f"{conventions.counted}. Cut it into segments.",
            transcripts.path,
        )
    return transcripts


def _matching_rows(reference: Transcripts, hypothesis: Transcripts) -> Integers:
    """The hypothesis's row for each of the reference's, or -1."""
    if np.array_equal(reference.id_keys, hypothesis.id_keys):
        return np.arange(len(reference))
    _, wanted, found = np.intersect1d(reference.id_keys, hypothesis.id_keys, True, True)
    rows = np.full(len(reference), -1)
    rows[wanted] = found
    return rows


def _warn_of_mismatches(score: Score) -> None:
    name, reference = score.hypothesis.path or "hypotheses", score.reference
    if len(score.missing):
        log.warning(
            "%s: %d of %d hypotheses are missing, and their words count as deletions: %s",
            *(name, len(score.missing), len(reference)),
            _some([reference.ids[row] for row in score.missing]),
        )
    if score.extra:
        unused = np.setdiff1d(np.arange(len(score.hypothesis)), score.hypothesis_rows)
        log.warning(
            "%s: %d hypotheses have no reference and are not scored: %s",
            *(name, score.extra, _some([score.hypothesis.ids[row] for row in unused])),
        )


def _some(ids: list[str]) -> str:
    return ", ".join(ids[:5]) + (", ..." if len(ids) > 5 else "")
