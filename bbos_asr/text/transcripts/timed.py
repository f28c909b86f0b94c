"""NIST's formats with times: stm, with a segment a line, and ctm, with a word a line."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath
from bbos_asr.text.transcripts import trn
from bbos_asr.text.transcripts.utterance import Utterance

_NUMBER = r"-?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,2})?"
STM_LINE = re.compile(
    rf"(?P<recording>\S+)\s+(?P<channel>\S+)\s+(?P<speaker>\S+)\s+"
    rf"(?P<times>{_NUMBER}\s+{_NUMBER})(?:\s+<\S*>(?!\S))?(?P<words>\s.*)?",
    re.ASCII,
)
CTM_LINE = re.compile(
    rf"(?P<recording>\S+)\s+(?P<channel>\S+)\s+(?P<times>{_NUMBER}\s+{_NUMBER})\s+(?P<words>\S+)"
    rf"(?:\s+(?:{_NUMBER}|NA|nan)(?:\s+\S+){{0,2}})?",  # a confidence, a type and a speaker
    re.ASCII,
)
_IGNORED = "IGNORE_TIME_SEGMENT_IN_SCORING"
_OPTIONAL = re.compile(r"(?<!\S)\(([^\s()]+)\)(?!\S)")


def parse_stm(text: str, path: StrPath, alternations: bool) -> list[Utterance]:
    """The segments. One that is not to be scored has None for its text."""
    segments, seen = [], Counter[str]()
    for number, found in _lines(text, path, STM_LINE, "file channel speaker start end words"):
        start, end = map(float, found["times"].split())
        if end < start:
            raise InputError("this segment ends before it starts.", path, number)
        words = found["words"] or ""
        if alternations:
            words = trn.mark_alternations(words, path, number)
            words = _OPTIONAL.sub(rf"{trn.OPTIONAL} \1 {trn.CLOSE}", words)
        name = f"{found['recording']}-{found['channel']}-{start:.2f}-{end:.2f}"
        seen[name] += 1  # two people may speak at once
        segment = Utterance(
            id=name if seen[name] == 1 else f"{name}-{seen[name]}",
            line=number,
            text=None if _IGNORED in words.upper() else words,
            speaker=found["speaker"],
            recording=found["recording"],
            channel=found["channel"],
            start=start,
            end=end,
        )
        segments.append(segment)
    return segments


def parse_ctm(text: str, path: StrPath) -> list[Utterance]:
    """The words, each as an utterance with no id."""
    words = []
    for number, found in _lines(text, path, CTM_LINE, "file channel start duration word"):
        start, duration = map(float, found["times"].split())
        word = Utterance(
            id="",
            line=number,
            text=found["words"],
            recording=found["recording"],
            channel=found["channel"],
            start=start,
            end=start + duration,
        )
        words.append(word)
    return words


def _lines(
    text: str, path: StrPath, pattern: re.Pattern[str], layout: str
) -> Iterator[tuple[int, re.Match[str]]]:
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if not line or line.startswith(";;"):
            continue
        if found := pattern.fullmatch(line):
            yield number, found
        elif "<ALT" in line:
            raise InputError("a ctm may not offer alternatives. Keep one of each.", path, number)
        else:
            raise InputError(f"expected `{layout}`, with times in seconds.", path, number)


def by_channel(pieces: Iterable[Utterance]) -> dict[str, list[Utterance]]:
    """Each channel's pieces in order of time, under the name of its recording.

    Where a recording has several channels, each is named `recording-channel`.
    """
    channels: dict[tuple[str, str], list[Utterance]] = {}
    for piece in pieces:
        channels.setdefault((piece.recording or piece.id, piece.channel), []).append(piece)
    sizes = Counter(recording for recording, _ in channels)
    named = {}
    for (recording, channel), members in channels.items():
        name = recording if sizes[recording] == 1 else f"{recording}-{channel}"
        named[name] = sorted(members, key=lambda piece: piece.start)
    return named


def whole_recordings(pieces: Iterable[Utterance]) -> list[Utterance]:
    """One utterance for each channel."""
    wholes = []
    for name, members in by_channel(pieces).items():
        text = " ".join(piece.text or "" for piece in members)
        speakers = {piece.speaker for piece in members}
        speaker = speakers.pop() if len(speakers) == 1 else ""
        first = members[0]
        wholes.append(Utterance(name, first.line, text, speaker=speaker, recording=first.recording))
    return wholes


def words_in_segments(words: Sequence[Utterance], segments: Sequence[Utterance]) -> list[Utterance]:
    """Share a ctm's words among the segments of a reference, as sclite does.

    A word goes to the first segment that ends after the word's middle, or else to the last. The
    words of a channel that the reference lacks come back as one utterance.
    """
    by_name, hypotheses = by_channel(segments), []
    by_place = {(said[0].recording, said[0].channel): said for said in by_name.values()}
    for name, heard in by_channel(words).items():
        # A recording's only channel may be `A` in one file and `1` in the other.
        said = by_place.get((heard[0].recording, heard[0].channel)) or by_name.get(name)
        if said is None:
            hypotheses += [whole._replace(id=name) for whole in whole_recordings(heard)]
            continue
        place = 0
        shares: list[list[str]] = [[] for _ in said]
        # sclite rounds the ends to single precision, which settles a word that lies right on one.
        ends = np.array([segment.end for segment in said], np.float32).tolist()
        for word in heard:
            middle = (word.start + (word.end or 0)) / 2
            while place < len(said) - 1 and middle >= ends[place]:
                place += 1
            shares[place].append(word.text or "")
        for segment, share in zip(said, shares, strict=True):
            if segment.text is not None:
                hypotheses.append(segment._replace(text=" ".join(share)))
    return hypotheses
