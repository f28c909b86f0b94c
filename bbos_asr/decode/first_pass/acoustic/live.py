"""Posteriors of audio that is still arriving, from a network that reads whole windows."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from bbos_asr.decode.first_pass.acoustic.samples import Samples
from bbos_asr.decode.first_pass.acoustic.windows import Joiner, Posteriors, Window, full_windows
from bbos_asr.kernel import Mask

_PAST_SECONDS = 4.0  # that the network hears before the first frame that is taken from it
_FUTURE_SECONDS = 0.5  # and at least this much after the last
_CUT_RANGE_SECONDS = 0.5


class LongWindows:
    """The posteriors of a whole recording, each piece as soon as its windows have arrived.

    `compute` gives the posteriors of a window's samples.
    """

    def __init__(
        self, compute: Callable[[Samples], Posteriors], blank: int, frame_shift: float, rate: int
    ) -> None:
        self._compute, self._rate, self._joiner = compute, rate, Joiner(blank)
        self._windows = full_windows(frame_shift)
        self._window = next(self._windows)
        self._chunks = [np.zeros(0, np.float32)]  # from that window's start
        self._samples_fed = 0

    def feed(self, samples: Samples) -> list[Posteriors]:
        """The pieces of the posteriors that these samples complete."""
        self._chunks.append(samples)
        self._samples_fed += len(samples)
        pieces = []
        while not self._window.is_last_of(self._samples_fed / self._rate):
            held, done = np.concatenate(self._chunks), self._window
            posteriors = self._compute(held[: round(done.seconds * self._rate)])
            pieces += self._joiner.add(done, posteriors)
            self._window = next(self._windows)
            self._chunks = [held[self._first_sample(self._window) - self._first_sample(done) :]]
        return pieces

    def finish(self) -> list[Posteriors]:
        """The pieces that are left."""
        last = self._compute(np.concatenate(self._chunks))
        return [*self._joiner.add(self._window, last), *self._joiner.rest()]

    def _first_sample(self, window: Window) -> int:
        return round(window.start * self._rate)


class ShortWindows:
    """Posteriors that come sooner and are less accurate: a piece for each `step_seconds` of audio.

    The pieces hold each frame once, and do not depend on how the audio is split into chunks.
    """

    def __init__(
        self,
        compute: Callable[[Samples], Posteriors],
        blank: int,
        frame_shift: float,
        rate: int,
        step_seconds: float,
    ) -> None:
        def frames(seconds: float) -> int:
            return max(round(seconds / frame_shift), 1)

        self._compute, self._blank, self._samples_per_frame = compute, blank, frame_shift * rate
        self._past, self._future = frames(_PAST_SECONDS), frames(_FUTURE_SECONDS)
        self._step, self._cut_range = frames(step_seconds), frames(_CUT_RANGE_SECONDS)
        self._samples = np.zeros(0, np.float32)  # from the next window's start
        # These three count frames from the start of the stream.
        self._window_start = self._frames_given = 0
        self._window_stop = self._future + self._cut_range + self._step

    def feed(self, samples: Samples) -> list[Posteriors]:
        """The pieces of the posteriors that these samples complete."""
        self._samples = np.concatenate([self._samples, samples])
        pieces = []
        while self._samples_before(self._window_stop) <= len(self._samples):
            pieces.append(self._next_piece())
        return pieces

    def _next_piece(self) -> Posteriors:
        window = self._samples[: self._samples_before(self._window_stop)]
        new = self._compute(window)[self._frames_given - self._window_start :]
        latest_cut = self._window_stop - self._future - self._frames_given
        piece = new[: _cut(new.argmax(axis=1) == self._blank, latest_cut, self._cut_range)]

        self._frames_given += len(piece)
        start = max(self._frames_given - self._past, 0)
        self._samples = self._samples[self._samples_before(start) :]
        self._window_start = start
        self._window_stop += self._step
        return piece

    def _samples_before(self, frame: int) -> int:
        """How many lie between the window's start and this frame."""
        per_frame = self._samples_per_frame
        return round(frame * per_frame) - round(self._window_start * per_frame)


def _cut(is_blank: Mask, latest: int, frames: int) -> int:
    """Of so many `frames` up to `latest`, the last one that is farthest from any token.

    The next window may place a token a few frames away, and a cut between the two places would
    drop or double it.
    """
    candidates = np.arange(latest, max(latest - frames, -1), -1)
    tokens = np.flatnonzero(~is_blank)
    # A cut at a frame lies half a frame before it.
    distances = np.abs(candidates[:, None] - 0.5 - tokens).min(axis=1, initial=frames)
    return int(candidates[distances.argmax()])
