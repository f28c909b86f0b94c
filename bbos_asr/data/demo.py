"""The demo corpus: Reuters newswire, with held-out sentences spoken by synthetic voices."""

from __future__ import annotations

import functools
import io
import json
import logging
import re
from collections.abc import Iterable
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from bbos_asr.data.audio import SAMPLE_RATE, to_pcm
from bbos_asr.data.folders import MARKS_OF_A_SET, Manifests, manifests, write_folder
from bbos_asr.data.newswire import story_sentences
from bbos_asr.data.text import commonest_words, shuffled, unseen, write_lines
from bbos_asr.errors import InputError, require
from bbos_asr.io.files import StrPath, write_bytes
from bbos_asr.io.scratch import write_together
from bbos_asr.parallel import Workers, available_cores
from bbos_asr.progress import track
from bbos_asr.resources import VOICES, nltk_corpus, voice_path

log = logging.getLogger(__name__)

HELD_OUT_SHARE = 0.05
SPOKEN_LENGTHS = range(6, 31)
PAUSE_SECONDS = 0.2


def demo_text(stories: int | None = None) -> dict[str, list[str]]:
    """Distinct `train`, `dev` and `test` sentences, split by story, from so many stories."""
    return {part: list(scripts) for part, scripts in _scripts(stories).items()}


def _scripts(stories: int | None) -> dict[str, dict[str, str]]:
    """Each sentence as recognisers write it, `U S`, and as the voices need it, `U. S.`."""
    reuters = nltk_corpus("reuters")
    names = shuffled(reuters.fileids())[:stories]
    held = max(round(HELD_OUT_SHARE * len(names)), 1)
    dev, test, train = (
        {
            line.replace(".", ""): line
            for name in part
            for line in story_sentences(reuters.raw(name))
        }
        for part in (names[:held], names[held : 2 * held], names[2 * held :])
    )
    dev = {line: dev[line] for line in unseen(dev, train)}
    test = {line: test[line] for line in unseen(test, [*train, *dev])}
    parts = {"train": train, "dev": dev, "test": test}
    if not all(parts.values()):
        raise InputError(f"{stories} stories are too few to split. Use 100 or more.")
    return parts


def prepare_demo(
    output_dir: StrPath,
    *,
    stories: int | None = None,
    spoken_words: int = 2000,
    dev_words: int | None = None,
    vocab_size: int = 20_000,
    num_jobs: int | None = None,
) -> dict[str, Manifests]:
    """Write `lm/{train,dev,test,vocab}.txt` and the spoken sets, `dev` and `test`.

    :param output_dir: the folder to write into.
    :param stories: how many of the 10,788 stories to use; all by default.
    :param spoken_words: about how many words of each held-out text are spoken.
    :param dev_words: a lower number for dev, which only tunes a few weights.
    :param vocab_size: how many of the training text's commonest words make the vocabulary.
    :param num_jobs: how many sentences are spoken at once; by default, one a core.
    :return: for each spoken set, its `recordings` and `supervisions`.
    """
    output = Path(output_dir).resolve()
    voices = [_load_voice(name) for name in VOICES]
    text = _scripts(stories)
    words = {"dev": min(dev_words or spoken_words, spoken_words), "test": spoken_words}
    prepared = {}
    # An earlier run's transcripts go with its audio. The new ones need theirs in place.
    earlier = [f"{part}/{mark}" for part in ("dev", "test") for mark in MARKS_OF_A_SET]
    with write_together(output, last=MARKS_OF_A_SET, stale=earlier) as scratch:
        for part, sentences in text.items():
            write_lines(sentences, scratch / "lm" / f"{part}.txt")
            log.info("%s text: %d words", part, sum(line.count(" ") + 1 for line in sentences))
        write_lines(commonest_words(text["train"], vocab_size), scratch / "lm" / "vocab.txt")
        for part in ("dev", "test"):
            speak = functools.partial(_speak, voices, text[part], scratch, output / part)
            chosen = list(enumerate(_choose(text[part], words[part])))
            spoken = Workers(num_jobs or available_cores()).map(speak, chosen, threads=True)
            pairs = list(track(spoken, f"Speaking {part}", len(chosen)))
            prepared[part] = manifests([pair[0] for pair in pairs], [pair[1] for pair in pairs])
    for part, pair in prepared.items():
        write_folder(pair, output / part, "demo", part)
    return prepared


def _choose(sentences: Iterable[str], words: int) -> list[str]:
    """Sentences of a length that is read aloud, whatever their words, up to so many words."""
    fitting = [line for line in shuffled(sentences) if line.count(" ") + 1 in SPOKEN_LENGTHS]
    before = accumulate((line.count(" ") + 1 for line in fitting), initial=0)
    return [line for line, count in zip(fitting, before, strict=False) if count < words]


def _load_voice(name: str) -> Any:
    piper, runtime = require("piper", "demo"), require("onnxruntime", "demo")
    path = voice_path(name)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1  # sums then round alike on any number of cores
    session = runtime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    settings = piper.PiperConfig.from_dict(json.loads(Path(f"{path}.json").read_bytes()))
    return piper.PiperVoice(session=session, config=settings)


def _speak(
    voices: list[Any],
    scripts: dict[str, str],
    scratch: Path,
    folder: Path,
    numbered: tuple[int, str],
) -> tuple[Any, Any]:
    lhotse, soundfile = require("lhotse", "audio"), require("soundfile", "audio")
    number, sentence = numbered
    voice, speaker = voices[number % len(voices)], VOICES[number % len(voices)].split("-")[1]
    # Initials are closed up, or each full stop would end a sentence.
    script = re.sub(r"(?<=\b[a-z]\.) (?=[a-z]\.)", "", scripts[sentence].lower()).rstrip(".") + "."
    without_noise = require("piper", "demo").SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0)
    pause = np.zeros(int(PAUSE_SECONDS * voice.config.sample_rate), np.float32)
    speech = [chunk.audio_float_array for chunk in voice.synthesize(script, without_noise)]
    samples = to_pcm(0.9 * np.concatenate([pause, *speech, pause]), voice.config.sample_rate)
    name = f"{speaker}-{folder.name}-{number:04}"
    path = folder / "audio" / f"{name}.wav"
    soundfile.write(wav := io.BytesIO(), samples, SAMPLE_RATE, format="WAV")
    with write_bytes(scratch / path.relative_to(folder.parent)) as stream:
        stream.write(wav.getvalue())
    seconds = len(samples) / SAMPLE_RATE
    source = lhotse.AudioSource("file", [0], str(path))
    return (
        lhotse.Recording(name, [source], SAMPLE_RATE, len(samples), seconds),
        lhotse.SupervisionSegment(name, name, 0.0, seconds, text=sentence, speaker=speaker),
    )
