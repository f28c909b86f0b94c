"""Audio that a program holds in memory, as one channel of floats."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bbos_asr.errors import InputError

Samples = NDArray[np.float32]

_LEAST_RATE, _MOST_RATE = 1_000, 768_000


def as_samples(audio: ArrayLike | bytes) -> Samples:
    """From floats, 16-bit integers, or the little-endian bytes of those integers."""
    if isinstance(audio, bytes | bytearray):
        if len(audio) % 2:
            raise InputError("16-bit samples take two bytes each, and this audio has one over.")
        audio = np.frombuffer(audio, "<i2")
    given = np.asarray(audio)
    if given.ndim == 2 and 1 in given.shape:  # as sounddevice and torchaudio give one channel
        given = given.ravel()
    if given.ndim != 1 or not (given.dtype.kind == "f" or given.dtype == np.int16):
        found = f"{given.dtype} with shape {given.shape}"
        raise InputError(f"a waveform is one channel of floats or of int16, and this is {found}.")
    check_finite(given, "the waveform")
    full_scale = 32768 if given.dtype == np.int16 else 1
    return np.divide(given, full_scale, dtype=np.float32)


def check_finite(samples: Samples, name: str) -> None:
    if not np.isfinite(samples).all():
        raise InputError(f"the audio of {name} holds NaN or infinity. Make it again.")


def checked_rate(rate: float) -> int:
    if not _LEAST_RATE <= rate <= _MOST_RATE or rate != int(rate):
        raise InputError(f"the rate is in samples per second, such as 16000, and this is {rate}.")
    return int(rate)
