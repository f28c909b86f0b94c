"""Kaldi's `%WER` lines and `wer_details` files, all from the one alignment."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bbos_asr.io.files import StrPath, write_text
from bbos_asr.io.scratch import write_together
from bbos_asr.score.significance import bootstrap
from bbos_asr.score.speakers import speakers_of
from bbos_asr.score.system import ErrorCounts, Score
from bbos_asr.text.transcripts.trn import write_trn

LETTERS = np.array(list("SDIC"))  # by operation
_KINDS = ["substitution", "deletion", "insertion", "correct"]
_GAP = "***"


def wer_line(score: Score) -> str:
    """The first line of `compute-wer --mode=all`."""
    total = score.total
    return (
        f"%{score.conventions.metric} {np.float32(total.wer):.2f} "
        f"[ {total.errors} / {total.words}, "
        f"{total.insertions} ins, {total.deletions} del, {total.substitutions} sub ]"
    ) + (" [PARTIAL]" if len(score.missing) else "")


def kaldi_summary(score: Score) -> str:
    """All that `compute-wer --mode=all` prints."""
    total = score.total
    return (
        f"{wer_line(score)}\n"
        f"%SER {np.float32(total.ser):.2f} [ {total.wrong_utterances} / {total.utterances} ]\n"
        f"Scored {total.utterances} sentences, {len(score.missing)} not present in hyp.\n"
    )


class Confusion(NamedTuple):
    """How often an operation pairs these words. An absent word is the empty string."""

    operation: int
    said: str
    heard: str
    times: int


def confusions(score: Score) -> list[Confusion]:
    """The commonest first."""
    operations, said, heard, _ = score.columns
    counts = Counter(zip(operations.tolist(), said, heard, strict=True))
    entries = sorted(Confusion(*key, times) for key, times in counts.items())
    return sorted(entries, key=lambda entry: -entry.times)


def write_details(score: Score, folder: StrPath, utt2spk: StrPath | None = None) -> None:
    """Write `wer`, `per_utt`, `per_spk`, `ops` and `wer_bootci`, and both sides as trn."""
    low, high, _ = bootstrap(score.errors, score.words)
    rate = f"%{score.conventions.metric} {score.total.wer:.2f}"
    files = {
        "wer": [kaldi_summary(score)],
        "per_utt": _per_utterance(score),
        "per_spk": _per_speaker(score, utt2spk),
        "ops": _operations(score),
        "wer_bootci": [f"Set1: {rate} 95% Conf Interval [ {low:.2f}, {high:.2f} ]\n"],
    }
    with write_together(folder, last=["wer"]) as scratch:
        for name, lines in files.items():
            with write_text(scratch / name) as stream:
                stream.writelines(lines)
        for name, words in (("scored_ref.trn", score.said), ("scored_hyp.trn", score.heard)):
            utterances = {utterance: words(row) for row, utterance in enumerate(score.reference)}
            write_trn(utterances, scratch / name)


def _per_utterance(score: Score) -> Iterator[str]:
    operations, said, heard, spans = score.columns
    said, heard = (np.where(side == "", _GAP, side).tolist() for side in (said, heard))
    widths = list(map(max, map(len, said), map(len, heard)))
    rows = {"ref": said, "hyp": heard, "op ": LETTERS[operations].tolist()}
    lengths, edits = score.words.tolist(), score.alignment.counts.tolist()
    for utterance, span, words, counts in zip(score.reference, spans, lengths, edits, strict=True):
        for label, cells in rows.items():
            yield f"{utterance} {label}  {'  '.join(map(_centred, cells[span], widths[span]))}\n"
        substituted, deleted, inserted = counts
        correct = words - substituted - deleted
        yield f"{utterance} #csid {correct} {substituted} {inserted} {deleted}\n"


def _centred(cell: str, width: int) -> str:
    return (cell + " " * ((width - len(cell)) // 2)).rjust(width)


def _per_speaker(score: Score, utt2spk: StrPath | None) -> Iterator[str]:
    def line(speaker: str, kind: str, *fields: object) -> str:
        return f"{speaker:15} {kind:3} {' '.join(f'{field:>10}' for field in fields)}\n"

    def lines(speaker: str, counts: ErrorCounts) -> Iterator[str]:
        sizes = counts.utterances, counts.words
        raw = counts.correct, counts.substitutions, counts.insertions, counts.deletions
        yield line(speaker, "raw", *sizes, *raw, counts.errors, counts.wrong_utterances)
        if counts.words:
            rates = *map(counts.percent, raw), counts.wer, counts.ser
            yield line(speaker, "sys", *sizes, *(f"{rate:.2f}" for rate in rates))

    yield line("SPEAKER", "id", "#SENT", "#WORD", "Corr", "Sub", "Ins", "Del", "Err", "S.Err")
    speakers = speakers_of(score.reference, utt2spk)
    by_speaker = score.by_group(speakers) if speakers else {}
    for speaker, counts in [*by_speaker.items(), ("SUM", score.total)]:
        yield from lines(speaker, counts)


def _operations(score: Score) -> Iterator[str]:
    by_kind = sorted(confusions(score), key=lambda entry: _KINDS[entry.operation])
    for operation, said, heard, count in by_kind:
        yield f"{_KINDS[operation]:13} {said or _GAP:>16}    {heard or _GAP:>16}    {count:6}\n"
