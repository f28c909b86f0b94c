"""Posteriors of audio that is still arriving, from a network that reads whole windows."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from bbos_asr.decode.first_pass.acoustic.samples import Samples
from bbos_asr.decode.first_pass.acoustic.windows import Posteriors

_PAST_SECONDS = 4.0  # that the network hears before the first frame that is taken from it
_FUTURE_SECONDS = 0.5  # and at least this much after the last
_CUT_RANGE_SECONDS = 0.5


class LivePosteriors:
    """Gives each frame once. The windows do not depend on how the audio is split into chunks.

    Args:
        compute: the posteriors of a window's samples.
        step_seconds: how much new audio makes the next window.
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

    def finish(self) -> Posteriors:
        """The frames that are left."""
        return self._new_frames(self._samples)

    def _next_piece(self) -> Posteriors:
        window = self._samples[: self._samples_before(self._window_stop)]
        new = self._new_frames(window)
        latest_cut = self._window_stop - self._future - self._frames_given
        piece = new[: _cut(new.argmax(axis=1) == self._blank, latest_cut, self._cut_range)]

        self._frames_given += len(piece)
        start = max(self._frames_given - self._past, 0)
        self._samples = self._samples[self._samples_before(start) :]
        self._window_start = start
        self._window_stop += self._step
        return piece

    def _new_frames(self, window: Samples) -> Posteriors:
        return self._compute(window)[self._frames_given - self._window_start :]

    def _samples_before(self, frame: int) -> int:
        """How many lie between the window's start and this frame."""
        per_frame = self._samples_per_frame
        return round(frame * per_frame) - round(self._window_start * per_frame)


def _cut(is_blank: np.ndarray, latest: int, frames: int) -> int:
    """Of so many `frames` up to `latest`, the last one that is farthest from any token.

    The next window may place a token a few frames away, and a cut between the two places would
    drop or double it.
    """
    candidates = np.arange(latest, max(latest - frames, -1), -1)
    tokens = np.flatnonzero(~is_blank)
    # A cut at a frame lies half a frame before it.
    distances = np.abs(candidates[:, None] - 0.5 - tokens).min(axis=1, initial=frames)
    return int(candidates[distances.argmax()])
