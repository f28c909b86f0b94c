"""A CTC model's posteriors for recorded speech, computed once and then read from the cache."""

from __future__ import annotations

import functools
import json
import logging
import math
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bbos_asr.data.audio import SAMPLE_RATE, open_sound, read_samples
from bbos_asr.data.utterances import Clip, list_utterances
from bbos_asr.decode.first_pass.acoustic.network import Network, Outputs
from bbos_asr.decode.first_pass.acoustic.samples import (
    Samples,
    as_samples,
    check_finite,
    checked_rate,
)
from bbos_asr.decode.first_pass.acoustic.windows import Posteriors, Window, cut, join
from bbos_asr.decode.first_pass.ctc.tokens import Tokens
from bbos_asr.decode.pretrained.checkpoint import Checkpoint
from bbos_asr.io.cache import Arrays, cached, digest
from bbos_asr.io.files import StrPath
from bbos_asr.progress import track

log = logging.getLogger(__name__)

_REVISION = 1  # of how audio is presented to the network: a change outdates cached posteriors


class AcousticModel:
    """A Hugging Face CTC model. It is loaded, and torch imported, only for audio that is new.

    Args:
        name_or_dir: a folder, or `OWNER/NAME` or `OWNER/NAME@REVISION` on the hub.
        device: where torch runs the model, such as `cpu`, `cuda` or `cuda:1`.

    Attributes:
        tokens: the token of each column, as the tokenizer spells it.
        blank: the blank's column.
        word_separator: the token between words, or None if the tokens are pieces of words.
        frame_shift: seconds from one frame to the next.
    """

    def __init__(self, name_or_dir: StrPath, device: str = "cpu") -> None:
        self._checkpoint, self._device = Checkpoint.find(name_or_dir), device
        self._cache = f"posteriors/{digest(self._checkpoint.version, _REVISION)}"
        outputs = Outputs(*json.loads(cached(f"{self._cache}/outputs", self._describe)["json"][0]))
        self.tokens, self.blank, self.word_separator, self.frame_shift = outputs

    @property
    def ctc_tokens(self) -> Tokens:
        """The tokens with their roles, for a `Decoder`."""
        return Tokens.of(self.tokens, self.blank, self.word_separator)

    def posteriors(self, speech: StrPath) -> Iterator[tuple[str, Posteriors]]:
        """The id and the frames × tokens log posteriors of each utterance.

        `speech` is lhotse manifests, a Kaldi data folder, a NeMo, CSV or TSV manifest, an audio
        file, or a folder of audio files. The utterances of one recording come together.
        """
        for name, pieces in self.pieces(speech):
            yield name, np.concatenate(list(pieces))

    def pieces(self, speech: StrPath) -> Iterator[tuple[str, Iterator[Posteriors]]]:
        """`posteriors` in consecutive pieces of about half a minute, in bounded memory.

        Take an utterance's pieces before asking for the next utterance.
        """
        utterances = list_utterances(speech)  # a fault in a manifest shows before any work
        return track(self._pieces_of_all(utterances), "Posteriors", len(utterances))

    def waveform_posteriors(self, audio: ArrayLike | bytes, rate: int = SAMPLE_RATE) -> Posteriors:
        """Frames × tokens log posteriors for one channel of floats or of 16-bit integers.

        They are not cached, or a server would keep on its disk all that it ever heard.
        """
        samples, rate = as_samples(audio), checked_rate(rate)

        def compute(window: Window) -> Posteriors:
            span = samples[round(window.start * rate) :][: round(window.seconds * rate)]
            return self.window_posteriors(span, rate)

        windows = cut(len(samples) / rate, self.frame_shift)
        return np.concatenate(list(join(((w, compute(w)) for w in windows), self.blank)))

    def window_posteriors(self, samples: Samples, rate: int) -> Posteriors:
        """One run of the network, rounded to the cache's half precision so that all runs agree."""
        if not len(samples):
            return np.zeros((0, len(self.tokens)), np.float32)
        frames = math.ceil(len(samples) / rate / self.frame_shift)  # none for any padding
        exact = self._network.log_posteriors(samples, rate)[:frames]
        return exact.astype(np.float16).astype(np.float32)

    def _pieces_of_all(self, utterances: list[Clip]) -> Iterator[tuple[str, Iterator[Posteriors]]]:
        for (kind, source), spoken in groupby(utterances, lambda each: (each.kind, each.source)):
            with open_sound(kind, source) as sound:
                for utterance in spoken:
                    yield utterance.id, self._pieces_of_one(utterance, sound)

    def _pieces_of_one(self, utterance: Clip, sound: Any) -> Iterator[Posteriors]:
        def compute(window: Window) -> Posteriors:
            start = utterance.start + window.start
            samples = read_samples(sound, utterance.source, utterance.column, start, window.seconds)
            check_finite(samples, utterance.id)
            return self._cached_window(samples, sound.samplerate)

        seconds = utterance.seconds_within(sound.frames / sound.samplerate)
        windows = list(cut(seconds, self.frame_shift))
        tracked = track(windows, f"Windows of {utterance.id}") if len(windows) > 1 else windows
        return join(((window, compute(window)) for window in tracked), self.blank)

    def _cached_window(self, samples: Samples, rate: int) -> Posteriors:
        def compute() -> Arrays:
            return {"log": self.window_posteriors(samples, rate).astype(np.float16)}

        key = digest(samples.tobytes(), int(rate))
        return cached(f"{self._cache}/{key[:2]}/{key}", compute)["log"].astype(np.float32)

    def _describe(self) -> Arrays:
        return {"json": np.array([json.dumps(self._network.outputs)])}

    @functools.cached_property
    def _network(self) -> Network:
        log.info("Loading %s", self._checkpoint.name)
        return Network(self._checkpoint, self._device)
