"""A CTC model's posteriors for recorded speech, computed once and then read from the cache."""

from __future__ import annotations

import functools
import json
import logging
import math
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bbos_asr.data.audio import SAMPLE_RATE, open_sound, read_samples
from bbos_asr.data.utterances import Clip, list_utterances
from bbos_asr.decode.first_pass.acoustic.network import Network, Outputs
from bbos_asr.decode.first_pass.acoustic.windows import Posteriors, cut, join
from bbos_asr.decode.pretrained.checkpoint import Checkpoint
from bbos_asr.errors import InputError
from bbos_asr.io.cache import Arrays, cached, digest
from bbos_asr.io.files import StrPath
from bbos_asr.progress import track

log = logging.getLogger(__name__)

_REVISION = 1  # of how audio is presented to the network: a change outdates cached posteriors

_Reader = Callable[[float, float], NDArray[np.float32]]  # the samples at a start, for some seconds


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

    def waveform_posteriors(self, samples: ArrayLike, rate: int = SAMPLE_RATE) -> Posteriors:
        """Frames × tokens log posteriors for one channel of floats or of 16-bit integers."""
        given = np.asarray(samples)
        if given.ndim != 1 or not (given.dtype.kind == "f" or given.dtype == np.int16):
            found = f"{given.dtype} with shape {given.shape}"
            raise InputError(f"a waveform is one row of floats or of int16, and this is {found}.")
        full_scale = 32768 if given.dtype == np.int16 else 1

        def read(start: float, seconds: float) -> NDArray[np.float32]:
            span = given[round(start * rate) :][: round(seconds * rate)]
            return np.divide(span, full_scale, dtype=np.float32)

        return np.concatenate(list(self._pieces("the waveform", read, rate, len(given) / rate)))

    def _pieces_of_all(self, utterances: list[Clip]) -> Iterator[tuple[str, Iterator[Posteriors]]]:
        for (kind, source), spoken in groupby(utterances, lambda each: (each.kind, each.source)):
            with open_sound(kind, source) as sound:
                for utterance in spoken:
                    yield utterance.id, self._pieces_of_one(utterance, sound)

    def _pieces_of_one(self, utterance: Clip, sound: Any) -> Iterator[Posteriors]:
        def read(start: float, seconds: float) -> NDArray[np.float32]:
            start += utterance.start
            return read_samples(sound, utterance.source, utterance.column, start, seconds)

        seconds = utterance.seconds_within(sound.frames / sound.samplerate)
        return self._pieces(utterance.id, read, sound.samplerate, seconds)

    def _pieces(self, name: str, read: _Reader, rate: int, seconds: float) -> Iterator[Posteriors]:
        windows = list(cut(seconds, self.frame_shift))
        computed = (
            (window, self._window(name, read(window.start, window.seconds), rate))
            for window in (track(windows, f"Windows of {name}") if len(windows) > 1 else windows)
        )
        return join(computed, self.blank)

    def _window(self, name: str, samples: NDArray[np.float32], rate: int) -> Posteriors:
        """Half precision halves the cache. A first run rounds too, so that all runs agree."""
        if not np.isfinite(samples).all():
            raise InputError(f"the audio of {name} holds NaN or infinity. Make it again.")

        def compute() -> Arrays:
            frames = math.ceil(len(samples) / rate / self.frame_shift)  # none for any padding
            return {"log": self._network.log_posteriors(samples, rate)[:frames].astype(np.float16)}

        if not len(samples):
            return np.zeros((0, len(self.tokens)), np.float32)
        key = digest(samples.tobytes(), int(rate))
        return cached(f"{self._cache}/{key[:2]}/{key}", compute)["log"].astype(np.float32)

    def _describe(self) -> Arrays:
        return {"json": np.array([json.dumps(self._network.outputs)])}

    @functools.cached_property
    def _network(self) -> Network:
        log.info("Loading %s", self._checkpoint.name)
        return Network(self._checkpoint, self._device)
