"""From samples to text in one object, for a server: whole waveforms, and streams of audio."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bbos_asr.data.audio import SAMPLE_RATE
from bbos_asr.decode.first_pass.acoustic.live import LongWindows, ShortWindows
from bbos_asr.decode.first_pass.acoustic.model import AcousticModel
from bbos_asr.decode.first_pass.acoustic.samples import as_samples, checked_rate
from bbos_asr.decode.first_pass.acoustic.windows import WINDOW_SECONDS
from bbos_asr.decode.first_pass.ctc.decoder import Decoder, Transcript
from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath
from bbos_asr.lm.model import LanguageModel


class Recognizer:
    """A Hugging Face CTC model with a `Decoder`. Threads may share one, and it stores no audio.

    Args:
        acoustic_model: an `AcousticModel`, or the name or folder of one to run on the CPU.
        lm: a model of any kind, or its file. Without one, decoding is greedy.
        options: those of `Decoder`, such as `weights` and `phrases`.
    """

    def __init__(
        self,
        acoustic_model: StrPath | AcousticModel,
        lm: StrPath | LanguageModel | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(acoustic_model, AcousticModel):
            acoustic_model = AcousticModel(acoustic_model)
        self.model = acoustic_model
        self.decoder = Decoder(
            self.model.ctc_tokens, lm, frame_shift=self.model.frame_shift, **options
        )
        self.decode(np.zeros(SAMPLE_RATE // 4))  # so that no request waits for the loading

    def decode(self, audio: ArrayLike | bytes, rate: int = SAMPLE_RATE) -> Transcript:
        """Decode one channel of floats, of 16-bit integers, or of their little-endian bytes."""
        return self.decoder.decode(self.model.waveform_posteriors(audio, rate))

    def stream(self, rate: int = SAMPLE_RATE, step_seconds: float = 1.0) -> AudioStream:
        """Start an utterance whose audio comes a chunk at a time.

        The partial result grows once in `step_seconds` of audio.
        """
        if not 0 < step_seconds <= WINDOW_SECONDS:
            raise InputError(f"the step is in seconds, above 0 and up to {WINDOW_SECONDS:g}.")
        return AudioStream(self.model, self.decoder, checked_rate(rate), step_seconds)


class AudioStream:
    """One utterance, for one thread. It keeps about half a minute of audio at most.

    The network is less accurate on a few seconds than on a whole utterance. So one search follows
    short windows for the partial results, and another the usual windows for the final result.
    """

    def __init__(
        self, model: AcousticModel, decoder: Decoder, rate: int, step_seconds: float
    ) -> None:
        compute = partial(model.window_posteriors, rate=rate)
        self._short = ShortWindows(compute, model.blank, model.frame_shift, rate, step_seconds)
        self._long = LongWindows(compute, model.blank, model.frame_shift, rate)
        self._partial_search, self._final_search = decoder.stream(), decoder.stream()
        self._half_sample = b""

    def feed(self, audio: ArrayLike | bytes) -> None:
        """Take a chunk of any length, in a form that `Recognizer.decode` takes."""
        self._final_search.check_open()
        if isinstance(audio, bytes | bytearray):  # a socket may deliver half of a sample
            joined = self._half_sample + audio
            whole = len(joined) - len(joined) % 2
            audio, self._half_sample = joined[:whole], joined[whole:]
        samples = as_samples(audio)
        for piece in self._short.feed(samples):
            self._partial_search.feed(piece)
        for piece in self._long.feed(samples):
            self._final_search.feed(piece)

    @property
    def partial(self) -> str:
        """The best text so far. It lags behind the audio, and the final result may differ."""
        self._final_search.check_open()
        return self._partial_search.partial

    def finish(self) -> Transcript:
        """End the utterance. The result is what `Recognizer.decode` gives for all of its audio."""
        self._final_search.check_open()
        for piece in self._long.finish():
            self._final_search.feed(piece)
        return self._final_search.finish()
