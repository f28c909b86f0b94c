"""Giving each hypothesis the id of its reference, where the two files name or cut them apart."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np

from bbos_asr.errors import InputError
from bbos_asr.text.transcripts import timed
from bbos_asr.text.transcripts.collection import Transcripts
from bbos_asr.text.transcripts.utterance import Utterance

_WIDE_BLANK = re.compile(r"(?<![^\0])([^\0\s]*)(\s)")
_CUT_NUMBER = re.compile(r"-\d+$")


def matched(
    reference: Transcripts, hypotheses: Sequence[Transcripts]
) -> tuple[Transcripts, list[Transcripts]]:
    """The same transcripts under common ids.

    If a system shares only recordings with the reference, each recording becomes one utterance for
    every system, so that they can still be compared with each other.
    """
    found = [_under_ids_of(reference, hypothesis) for hypothesis in hypotheses]
    if all(each is not None for each in found):
        return _without_blank_lines(reference, [each for each in found if each is not None])
    whole_reference = _by_recording(reference, _segments(reference))
    wholes = []
    for hypothesis, in_segments in zip(hypotheses, found, strict=True):
        if in_segments is None:
            whole = _by_recording(hypothesis, _segments(hypothesis))
            _check_shares_recordings(reference, whole_reference, whole)
        else:
            whole = _by_recording(in_segments, _segments(reference))
        wholes.append(whole)
    return whole_reference, wholes


def references_under(reference: Transcripts, ids: Sequence[str]) -> dict[str, list[str]]:
    """The references of the utterances with these ids. Those that it lacks are absent."""
    if reference.origin.is_numbered:
        return dict(_in_order(Transcripts.of(dict.fromkeys(ids, "?")), reference))
    if all(name in reference for name in ids):
        return {name: reference[name] for name in ids}
    wanted = Transcripts.of(dict.fromkeys(ids, ""))
    names = _names_by_row(reference, wanted)
    if not names:
        reference = _by_recording(reference, _segments(reference))
        names = _names_by_row(reference, wanted)
    return {wanted.ids[row]: reference[name] for row, name in sorted(names.items())}


def _under_ids_of(reference: Transcripts, hypothesis: Transcripts) -> Transcripts | None:
    """None if the hypothesis has no utterance in common with the reference."""
    if not hypothesis or np.array_equal(reference.id_keys, hypothesis.id_keys):
        return hypothesis
    if reference.origin.is_numbered or hypothesis.origin.is_numbered:
        return None if _are_one_text(reference, hypothesis) else _in_order(reference, hypothesis)
    segments = reference.origin.pieces
    if hypothesis.origin.format == "ctm" and _are_timed_segments(reference):
        heard = timed.words_in_segments(hypothesis.origin.pieces, segments)
        if any(each.id in reference for each in heard):
            return Transcripts.from_utterances(heard, replace(hypothesis.origin, pieces=heard))
    shared = np.isin(hypothesis.id_keys, reference.id_keys).sum()
    if shared == len(hypothesis):
        return hypothesis
    if _are_cut_differently(reference, hypothesis):
        return None
    names = _names_by_row(reference, hypothesis)
    if len(names) < len(reference):
        _refuse_wide_blanks(reference)
        _refuse_wide_blanks(hypothesis)
    if len(names) == shared:
        return hypothesis if shared else None
    taken = set(names.values())
    extra = {row: name for row, name in enumerate(hypothesis.ids) if name not in taken}
    return hypothesis.renamed(extra | names)


def _are_cut_differently(reference: Transcripts, hypothesis: Transcripts) -> bool:
    """Whether in some recording each side has a segment that the other lacks."""
    said, heard = reference.recordings, hypothesis.recordings
    only_said = {said[name] for name in said.keys() - heard.keys() if name in reference}
    return any(heard[name] in only_said for name in heard.keys() - said.keys())


def _refuse_wide_blanks(transcripts: Transcripts) -> None:
    if blank := _WIDE_BLANK.search("\0".join(transcripts.ids)):
        raise InputError(
            f"the id {blank[1][:80]!r} runs on through the blank {blank[2]!r}, so it matches "
            "nothing. Put a plain space or a tab after each id.",
            transcripts.path,
        )


def _are_timed_segments(reference: Transcripts) -> bool:
    pieces = reference.origin.pieces
    are_timed = bool(pieces) and all(each.recording and each.end is not None for each in pieces)
    return are_timed and reference.origin.format != "ctm"


def _are_one_text(*sides: Transcripts) -> bool:
    """Whether one side has on a single line what the other breaks into several."""
    lines = sorted(int(np.count_nonzero(side.word_keys.lengths)) for side in sides)
    return all(side.origin.format == "lines" for side in sides) and lines[0] == 1 < lines[-1]


def _in_order(reference: Transcripts, hypothesis: Transcripts) -> Transcripts:
    """Pair parallel lines. Blank ones count, unless the files only match without them."""
    said, heard = (np.flatnonzero(side.word_keys.lengths) for side in (reference, hypothesis))
    shorter = min(len(reference), len(hypothesis))
    ends_in_blanks = max(said.max(initial=-1), heard.max(initial=-1)) < shorter
    if len(reference) == len(hypothesis) or (ends_in_blanks and len(said) != len(heard)):
        said = heard = np.arange(shorter)
    elif len(said) != len(heard):
        raise InputError(
            f"this has {len(hypothesis):,} utterances and the other side {len(reference):,}, and "
            "without ids they can only be paired in order. Give each utterance one line, which "
            "is blank if it has no words. If each file is one recording, give it one line.",
            hypothesis.path,
        )
    pairs = zip(heard.tolist(), said.tolist(), strict=True)
    return hypothesis.renamed({row: reference.ids[partner] for row, partner in pairs})


def _without_blank_lines(
    reference: Transcripts, hypotheses: list[Transcripts]
) -> tuple[Transcripts, list[Transcripts]]:
    """A line that is blank in every file is no utterance."""
    if reference.origin.format != "lines":
        return reference, hypotheses
    sides = [reference, *hypotheses]
    spoken = {side.ids[row] for side in sides for row in np.flatnonzero(side.word_keys.lengths)}
    reference, *hypotheses = (
        side.renamed({row: name for row, name in enumerate(side.ids) if name in spoken})
        for side in sides
    )
    return reference, hypotheses


def _names_by_row(reference: Transcripts, hypothesis: Transcripts) -> dict[int, str]:
    """The reference's id for each row of the hypothesis, by the spelling that matches most."""
    said = {name: row for row, name in enumerate(reference.ids)}
    heard = {name: row for row, name in enumerate(hypothesis.ids)}
    spellings = [(said, heard), (_aliases(reference), heard), (said, _aliases(hypothesis))]
    if "trn" in (reference.origin.format, hypothesis.origin.format):  # sclite's ids ignore case
        spellings.append((_folded(said), _folded(heard)))
    matches = [
        {theirs[name]: row for name, row in ours.items() if name in theirs}
        for theirs, ours in spellings
    ]
    best = max(matches, key=len)
    return {row: reference.ids[partner] for partner, row in best.items()}


def _folded(rows: dict[str, int]) -> dict[str, int]:
    return {name.lower(): row for name, row in rows.items()}


def _aliases(transcripts: Transcripts) -> dict[str, int]:
    """The other names that stand for one utterance alone, with its row."""
    aliases = list(_other_names(transcripts))
    uses = Counter(alias for alias, _ in set(aliases))
    return {alias: row for alias, row in aliases if uses[alias] == 1}


def _other_names(transcripts: Transcripts) -> Iterator[tuple[str, int]]:
    format = transcripts.origin.format
    for row, name in enumerate(transcripts.ids):
        if format == "trn":  # ESPnet writes `speaker-utterance`
            yield from ((name[dash.end() :], row) for dash in re.finditer("-", name[:200]))
        elif format == "recogs":  # lhotse numbers the cut that it makes of an utterance
            yield _CUT_NUMBER.sub("", name), row
        elif format in ("JSON", "table"):
            audio = PurePosixPath(transcripts.origin.pieces[row].audio)
            yield from ((alias, row) for alias in (str(audio), audio.name, audio.stem))


def _segments(transcripts: Transcripts) -> Sequence[Utterance]:
    """Where each utterance lies. Parallel lines are one recording, and Kaldi text one a line."""
    origin = transcripts.origin
    if origin.format == "lines":
        return [line._replace(recording="1") for line in origin.pieces]
    if origin.pieces and origin.format != "ctm":
        return origin.pieces
    return [Utterance(name, row + 1, "") for row, name in enumerate(transcripts.ids)]


def _by_recording(transcripts: Transcripts, segments: Sequence[Utterance]) -> Transcripts:
    words = {name: " ".join(transcripts.tokens(row)) for row, name in enumerate(transcripts.ids)}
    whole = timed.whole_recordings(each._replace(text=words.get(each.id)) for each in segments)
    return Transcripts.from_utterances(whole, replace(transcripts.origin, pieces=whole))


def _check_shares_recordings(
    reference: Transcripts, whole_reference: Transcripts, hypothesis: Transcripts
) -> None:
    if not np.isin(hypothesis.id_keys, whole_reference.id_keys).any():
        raise InputError(
            f"no utterance id is in the reference: its first is {reference.ids[0][:80]!r}, and "
            f"this one's is {hypothesis.ids[0][:80]!r}. Give the reference of the same test set.",
            hypothesis.path,
        )
    if any(segment.text is None for segment in reference.origin.pieces):
        raise InputError(
            "the reference has spans that are not to be scored, and this does not say which of its "
            "words lie in them. Give a ctm, or delete those spans to count such words as errors.",
            hypothesis.path,
        )
