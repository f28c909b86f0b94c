"""Which parts of a test set count as independent samples, and so how far a verdict reaches.

One speaker's errors go together, so a claim about new speakers needs several of them, however many
words each has said. With too few, smaller parts are resampled, and the claim is narrowed to match.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bbos_asr.arrays.ragged import Integers, offsets, owners
from bbos_asr.score.slots import slot_errors
from bbos_asr.score.speakers import Groups, recordings_of, speakers_in_ids
from bbos_asr.score.system import Score

FEWEST_SAMPLES = 5
FEWEST_EFFECTIVE_SAMPLES = 3
BLOCKS = 20  # few and long, since errors come in runs
SHORTEST_BLOCK = 10
_WORDS_OF_A_RECORDING = 200


class Samples(NamedTuple):
    errors: Integers
    words: Integers


@dataclass(frozen=True)
class Sampling:
    """How to part a system's errors into samples.

    Args:
        unit: "speakers", "recordings", "utterances" or "blocks".
        scope: what a verdict is confined to, such as "these 3 speakers". Empty if it is not.
        sample_of: the sample that each utterance belongs to, or for blocks each slot.
    """

    unit: str
    scope: str
    sample_of: Integers

    def samples(self, score: Score) -> Samples:
        if self.unit != "blocks":
            return Samples(_sums(self.sample_of, score.errors), _sums(self.sample_of, score.words))
        slots = slot_errors(score)
        is_word = slots.used & ~slots.is_end
        return Samples(_sums(self.sample_of, slots.errors), _sums(self.sample_of, is_word))


def effective_samples(words: Integers) -> float:
    """Kish's count: fewer than there are, as far as some samples outweigh the others."""
    shares = words / max(int(words.sum()), 1)
    return float(1 / (shares @ shares)) if words.any() else 0.0


def choose_sampling(score: Score, speakers: Groups | None) -> Sampling:
    """The largest parts that the test set has enough of."""
    scope = ""
    for unit, group_of_row in _levels(score, speakers):
        words = _sums(group_of_row, score.words)
        count = int(np.count_nonzero(words))
        if count >= FEWEST_SAMPLES and effective_samples(words) >= FEWEST_EFFECTIVE_SAMPLES:
            return Sampling(unit, scope, group_of_row)
        scope = scope or (f"these {count} {unit}" if count > 1 else f"this {unit[:-1]}")
    return Sampling("blocks", scope, _block_of_each_slot(score))


def _block_of_each_slot(score: Score) -> Integers:
    """Cut each utterance evenly, into blocks of about one length."""
    block_length = max(score.total.words // BLOCKS, SHORTEST_BLOCK)
    blocks_in_row = np.maximum(score.words // block_length, 1)
    slots_in_row = score.reference.word_keys.lengths + 1
    first_slots = offsets(slots_in_row)
    row = owners(first_slots)
    place_in_row = np.arange(len(row)) - first_slots[row]
    return offsets(blocks_in_row)[row] + place_in_row * blocks_in_row[row] // slots_in_row[row]


def _levels(score: Score, speakers: Groups | None) -> Iterator[tuple[str, Integers]]:
    """Ways to group the utterances, the coarsest first."""
    reference, rows = score.reference, len(score.words)
    if speakers is not None and len(speakers.names) == rows:
        speakers = speakers_in_ids(reference)  # Kaldi's way to say that the speakers are unknown
    if speakers is not None:
        yield "speakers", speakers.of_row
    recordings = recordings_of(reference)
    if recordings is not None and len(recordings.names) < rows:
        yield "recordings", recordings.of_row
    are_long = score.total.words >= _WORDS_OF_A_RECORDING * rows
    yield "recordings" if are_long else "utterances", np.arange(rows)


def _sums(group: Integers, values: np.ndarray) -> Integers:
    return np.bincount(group, values).astype(np.int64)
