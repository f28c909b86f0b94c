"""Cutting a long recording into overlapping windows, and joining their posteriors."""

from __future__ import annotations

import itertools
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

    def is_last_of(self, recording_seconds: float) -> bool:
        return recording_seconds - self.start <= self.seconds


def full_windows(frame_shift: float) -> Iterator[Window]:
    """Those of an endless recording. Each starts on a frame, so that their frames line up."""
    step_frames = round((WINDOW_SECONDS - OVERLAP_SECONDS) / frame_shift)
    for first_frame in itertools.count(0, step_frames):
        yield Window(first_frame, first_frame * frame_shift, WINDOW_SECONDS)


def cut(seconds: float, frame_shift: float) -> Iterator[Window]:
    """Windows that cover so many seconds."""
    for window in full_windows(frame_shift):
        if window.is_last_of(seconds):
            yield window._replace(seconds=seconds - window.start)
            return
        yield window


class Joiner:
    """Turns windows' posteriors into consecutive pieces, which hold each frame once."""

    def __init__(self, blank: int) -> None:
        self._blank = blank
        self._pending: Posteriors | None = None  # what is not yet given of the last window
        self._pending_from = 0

    def add(self, window: Window, posteriors: Posteriors) -> list[Posteriors]:
        """The piece that ends where this window takes over, unless it is the first."""
        pieces = []
        if self._pending is not None:
            overlap_from = window.first_frame - self._pending_from
            overlap = self._pending[overlap_from:]
            seam = _seam(overlap, posteriors[: len(overlap)], self._blank)
            pieces.append(self._pending[: overlap_from + seam])
            posteriors, self._pending_from = posteriors[seam:], window.first_frame + seam
        self._pending = posteriors
        return pieces

    def rest(self) -> list[Posteriors]:
        return [] if self._pending is None else [self._pending]


def join(windows: Iterable[tuple[Window, Posteriors]], blank: int) -> Iterator[Posteriors]:
    """Consecutive pieces of a whole recording's posteriors."""
    joiner = Joiner(blank)
    for window, posteriors in windows:
        yield from joiner.add(window, posteriors)
    yield from joiner.rest()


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
