"""Cutting a long recording into overlapping windows, and joining their posteriors."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

WINDOW_SECONDS, OVERLAP_SECONDS = 30.0, 5.0

Posteriors = NDArray[np.float32]


class Window(NamedTuple):
    first_frame: int
    start: float
    seconds: float


def cut(seconds: float, frame_shift: float) -> Iterator[Window]:
    """Windows that cover so many seconds. Each starts on a frame, so that their frames line up."""
    step_frames = round((WINDOW_SECONDS - OVERLAP_SECONDS) / frame_shift)
    first_frame = 0
    while seconds - (start := first_frame * frame_shift) > WINDOW_SECONDS:
        yield Window(first_frame, start, WINDOW_SECONDS)
        first_frame += step_frames
    yield Window(first_frame, start, seconds - start)


def join(windows: Iterable[tuple[Window, Posteriors]], blank: int) -> Iterator[Posteriors]:
    """Consecutive pieces of the recording's posteriors, which hold each frame once."""
    pending, pending_from = None, 0  # what is not yet given of the last window
    for window, posteriors in windows:
        if pending is not None:
            overlap_from = window.first_frame - pending_from
            overlap = pending[overlap_from:]
            seam = _seam(overlap, posteriors[: len(overlap)], blank)
            yield pending[: overlap_from + seam]
            posteriors, pending_from = posteriors[seam:], window.first_frame + seam
        pending = posteriors
    if pending is not None:
        yield pending


def _seam(earlier: Posteriors, later: Posteriors, blank: int) -> int:
    """The frame of an overlap at which the later window takes over.

    Two windows may place a token a few frames apart, and a seam between those places would drop or
    double it. So the seam is on a token that both place alike, as near the middle as there is one.
    Failing that, it is on a frame that both leave blank.
    """
    frames = min(len(earlier), len(later))
    tokens = earlier[:frames].argmax(axis=1)
    distance = np.abs(np.arange(frames) - frames // 2)
    is_agreed = (tokens == later[:frames].argmax(axis=1)) & (distance <= frames // 4)
    for is_candidate in (is_agreed & (tokens != blank), is_agreed):
        if is_candidate.any():
            return int(np.where(is_candidate, distance, frames).argmin())
    return frames // 2
