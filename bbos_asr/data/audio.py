"""Recordings from files, SPHERE files and Kaldi's pipes, and their samples."""

from __future__ import annotations

import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bbos_asr.errors import InputError, require

SAMPLE_RATE = 16_000
MISSING = "the audio file is missing. If it moved, prepare the data again."
_SPHERE_MAGIC, _SPHERE_HEADER_BYTES = b"NIST_1A\n", 1024
_SPHERE_COUNTS = (b"sample_rate", b"sample_count", b"channel_count")


class Audio(NamedTuple):
    """What is known of a recording before its samples are read."""

    kind: str
    """`file` or `command`, as in lhotse."""
    source: str
    rate: int
    samples: int
    channels: int

    @property
    def seconds(self) -> float:
        return self.samples / self.rate

    def recording(self, name: str) -> Any:
        """The same as a lhotse recording. Importing lhotse imports torch."""
        lhotse = require("lhotse", "audio")
        sources = [lhotse.AudioSource(self.kind, list(range(self.channels)), self.source)]
        return lhotse.Recording(name, sources, self.rate, self.samples, self.seconds)


def to_pcm(samples: NDArray[np.float32], rate: int) -> NDArray[np.int16]:
    """Samples between -1 and 1 as 16-bit integers at `SAMPLE_RATE`."""
    if rate != SAMPLE_RATE:
        from scipy.signal import resample_poly

        samples = resample_poly(samples, SAMPLE_RATE, rate)
    return np.clip(np.rint(samples * 32768), -32768, 32767).astype(np.int16)


def file_recording(name: str, path: Path) -> Any:
    """A lhotse recording of an audio file."""
    return probe_file(path).recording(name)


def probe_file(path: Path) -> Audio:
    """Describe an audio file. Only the header is read, so no decoder is needed."""
    header = _header(path)
    if not header.startswith(_SPHERE_MAGIC):
        return probe("file", str(path))
    found = [re.search(rb"\n%s -i 0*([1-9]\d{0,11})\s" % key, header) for key in _SPHERE_COUNTS]
    counts = [int(match[1]) for match in found if match]
    if len(counts) < len(found) or counts[2] > 64:
        raise InputError("the SPHERE header lacks its rate or counts. Copy the file again.", path)
    return Audio(*file_source(path), *counts)


def _header(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(_SPHERE_HEADER_BYTES)


def file_source(path: Path) -> tuple[str, str]:
    """The kind and text of the lhotse source that reads a file."""
    header = _header(path)
    # libsndfile cannot read shorten, and lhotse looks for a decoder only on `.sph` names.
    if header.startswith(_SPHERE_MAGIC) and b"shorten" in header:
        return "command", wav_command(str(path))
    return "file", str(path)


def base_folders(listing: Path) -> list[Path]:
    """Where the relative paths in a wav.scp or a manifest may start: recipes run from above it."""
    return [listing.parent, Path.cwd(), *listing.parent.parents]


def wav_command(file: str = "-", columns: Sequence[int] = ()) -> str:
    """A command that prints a file or its own input as 16-bit WAV, or the mean of some channels."""
    terms = "+".join(f"c{column}" for column in columns)
    channel = ["-af", f"pan=mono|c0<{terms}"] if columns else []  # with <, the gains sum to one
    ffmpeg = shlex.join([_ffmpeg(), "-nostdin", "-v", "error", "-i", file, *channel])
    # Into a pipe, ffmpeg cannot go back to put the length in the header, which Kaldi's
    # wav-to-duration reads. So it writes a scratch file.
    scratch = """wav=$(mktemp) && trap 'rm -f "$wav"' EXIT"""
    return f'( {scratch} && {ffmpeg} -f wav -y "$wav" && cat "$wav" )'


def kaldi_entry(source: Any, channel: int) -> str:
    """One channel of a lhotse source as wav.scp has it. Kaldi's recipes read mono 16-bit WAV."""
    columns = [source.channels.index(channel)] if len(source.channels) > 1 else []
    if source.type == "command":
        picked = f" {wav_command(columns=columns)} |" if columns else ""
        return f"{source.source} |{picked}"
    with open_sound("file", source.source) as sound:
        as_it_is = (sound.format, sound.subtype, sound.channels) == ("WAV", "PCM_16", 1)
    return source.source if as_it_is else f"{wav_command(source.source, columns)} |"


def probe_command(command: str) -> Audio:
    """Describe what a shell command prints. The command is run to learn its length."""
    return probe("command", command)


def probe(kind: str, source: str) -> Audio:
    """Describe a `file` that libsndfile reads, or what a `command` prints."""
    with open_sound(kind, source) as sound:
        return Audio(kind, source, sound.samplerate, sound.frames, sound.channels)


def _ffmpeg() -> str:
    try:
        return require("imageio_ffmpeg", "audio").get_ffmpeg_exe()
    except (ImportError, RuntimeError):
        return shutil.which("ffmpeg") or "ffmpeg"


@contextmanager
def open_sound(kind: str, source: str) -> Iterator[Any]:
    """A `soundfile.SoundFile` of a file, or of what a command prints.

    lhotse would run a command again for each segment, and would not say why one failed.
    """
    soundfile = require("soundfile", "audio")
    if kind == "file" and not Path(source).is_file():
        raise InputError(MISSING, source)
    with _output(source) if kind == "command" else nullcontext(Path(source)) as file:
        try:
            sound = soundfile.SoundFile(file)
        except (soundfile.SoundFileError, TypeError) as error:
            reason = getattr(error, "error_string", error)
            message = f"cannot read audio ({reason}). Give WAV, FLAC or SPHERE."
            raise InputError(message, source) from None
        with sound:
            yield sound


@contextmanager
def _output(command: str) -> Iterator[IO[bytes]]:
    """What a command prints, in a file, since hours of audio would fill the memory."""
    with tempfile.TemporaryFile() as file:
        done = subprocess.run(
            command, shell=True, stdin=subprocess.DEVNULL, stdout=file, stderr=subprocess.PIPE
        )
        if done.returncode:
            printed = done.stderr.decode(errors="replace").strip()[-300:]
            reason = printed or f"status {done.returncode}"
            raise InputError(f"the audio command `{command}` failed ({reason}). Try it by hand.")
        file.seek(0)
        yield file


def read_samples(
    sound: Any, source: str, column: int | None, start: float, seconds: float
) -> NDArray[np.float32]:
    """A span of one channel of an open sound, or of the channels' mean, at its own rate."""
    try:
        sound.seek(round(start * sound.samplerate))
        samples = sound.read(round(seconds * sound.samplerate), "float32", always_2d=True)
    except RuntimeError as error:
        raise InputError(f"the audio is damaged ({error}). Copy it again.", source) from None
    if len(samples) < (seconds - 0.1) * sound.samplerate or (column or 0) >= sound.channels:
        raise InputError("there is less audio than the manifest says. Prepare it again.", source)
    return samples.mean(axis=1) if column is None else samples[:, column]


def read_segments(
    kind: str, source: str, column: int, spans: list[tuple[float, float]]
) -> list[NDArray[np.int16]]:
    """`to_pcm` of each (start, duration) in seconds, from one channel of a file or a command."""
    with open_sound(kind, source) as sound:
        segments = (read_samples(sound, source, column, *span) for span in spans)
        return [to_pcm(samples, sound.samplerate) for samples in segments]
