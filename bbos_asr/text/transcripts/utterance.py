"""One row of a manifest, or one line of another file that says more than an id and its words."""

from __future__ import annotations

from typing import NamedTuple


class Utterance(NamedTuple):
    """What a file does not state is empty, or None. Times are seconds into the recording."""

    id: str
    line: int
    text: str | None = None
    predicted: str | None = None  # a system's output, where the file holds both sides
    speaker: str = ""
    recording: str = ""
    channel: str = ""
    audio: str = ""
    start: float = 0.0
    end: float | None = None


def id_from_name(name: str) -> str:
    """An id holds no blanks, as a file's name may."""
    return "_".join(name.encode(errors="replace").decode().split())
