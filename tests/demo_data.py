"""Inputs for the tests and the benchmark, made from the demo's text and voices, and cached.

They stand in for the public data in ../shared/data, and so keep its layout: "novels" is Reuters
newswire here, and all speech is synthetic. The training text holds the spoken sentences, and the
first pass's LM does not. So rescoring surely gains, and its gain says nothing of a model.
"""

import fcntl
import gzip
import shutil
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np

from bbos_asr.data import demo, newswire
from bbos_asr.data.audio import SAMPLE_RATE, to_pcm
from bbos_asr.data.text import commonest_words, write_lines
from bbos_asr.errors import require
from bbos_asr.io.files import cache_dir
from bbos_asr.io.symbols import write_symbols
from bbos_asr.resources import VOICES, nltk_corpus, voice_path

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

SPOKEN_LENGTHS = range(8, 15)
PAUSE_SECONDS = 0.2
ACOUSTIC_MODEL = "facebook/wav2vec2-base-960h"
# chapter.flac: each of these sentences, and the second at which its stretch of the recording ends.
CHAPTER = {"CHAPTER ONE": 1.5, "THE OLD MAN IS SURPRISED": 4.2, "HE WENT HOME AT NIGHT": 7.0}


class DemoData:
    """`DemoData() / "speech/text"` is a path. Each top folder is made when it is first named."""

    def __init__(self, stories=2000, utterances=24):
        self.stories, self.utterances = stories, utterances
        sources = __file__, demo.__file__, newswire.__file__
        recipe = zlib.crc32(b"".join(Path(source).read_bytes() for source in sources))
        self.root = cache_dir() / "demo-data" / f"{stories or 'all'}-{utterances}-{recipe:08x}"

    def __truediv__(self, name):
        top = Path(name).parts[0]
        self.root.mkdir(parents=True, exist_ok=True)
        with (self.root / f".{top}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # another worker may be making it
            if not (self.root / top).exists():
                partial = self.root / f".partial-{top}"
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir()
                MAKERS[top](self, partial)
                partial.rename(self.root / top)
        return self.root / name

    def make_all(self):
        return [self / top for top in MAKERS]


def _bbos(*arguments):
    subprocess.run([sys.executable, "-m", "bbos_asr", "-q", *map(str, arguments)], check=True)


def _lines(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as stream:
        return stream.read().splitlines()


def _make_text(data, folder):
    text = demo.demo_text(data.stories)
    for name in ("small.txt.gz", "train.txt.gz"):
        write_lines(text["train"], folder / name)
    for part in ("dev", "test"):
        write_lines(text[part], folder / f"{part}.txt")
    write_lines(commonest_words(text["train"], 20_000), folder / "vocab.txt")


def _speak(voice, sentence):
    without_noise = require("piper", "demo").SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0)
    pause = np.zeros(int(PAUSE_SECONDS * voice.config.sample_rate), np.float32)
    chunks = voice.synthesize(f"{sentence.lower()}.", without_noise)
    samples = np.concatenate([pause, *(chunk.audio_float_array for chunk in chunks), pause])
    return to_pcm(0.9 * samples, voice.config.sample_rate)


def _voices():
    load = require("piper", "demo").PiperVoice.load
    return {name.split("-")[1]: load(voice_path(name)) for name in VOICES}


def _make_chapter(data, folder):
    voice, _ = _voices().values()
    length, start = int(max(CHAPTER.values()) * SAMPLE_RATE), 0
    samples = np.random.default_rng(0).integers(-20, 21, length, np.int16)  # a room's hiss
    for sentence, end_seconds in CHAPTER.items():
        spoken = _speak(voice, sentence)
        samples[start : start + len(spoken)] += spoken
        start = int(end_seconds * SAMPLE_RATE)
    require("soundfile", "audio").write(folder / "chapter.flac", samples, SAMPLE_RATE)


def _make_speech(data, folder):
    """A Kaldi data folder of the training text's last short sentences, bar those with initials."""
    sentences = [
        sentence
        for sentence in _lines(data / "novels/small.txt.gz")
        if len(words := sentence.split()) in SPOKEN_LENGTHS
        and all(word.isalpha() and len(word) > 1 for word in words)
    ][-data.utterances :]
    voices, text = list(_voices().items()), {}
    (folder / "audio").mkdir()
    for number, sentence in enumerate(sentences):
        speaker, voice = voices[number % len(voices)]
        text[key := f"{speaker}-{number:03}"] = sentence
        samples = _speak(voice, sentence)
        require("soundfile", "audio").write(folder / f"audio/{key}.flac", samples, SAMPLE_RATE)
    write_lines((f"{key} {text[key]}" for key in sorted(text)), folder / "text")
    write_lines((f"{key} audio/{key}.flac" for key in sorted(text)), folder / "wav.scp")
    write_lines((f"{key} {key.split('-')[0]}" for key in sorted(text)), folder / "utt2spk")


def _split_speech(data, folder):
    """Deal the speech into two Kaldi data folders, `dev` and `test`, and yield each."""
    for first, part in enumerate(("dev", "test")):
        for table in ("text", "wav.scp", "utt2spk"):
            write_lines(_lines(data / "speech" / table)[first::2], folder / part / table)
        shutil.copytree(data / "speech/audio", folder / part / "audio")
        yield folder / part


def _make_lattices(data, top):
    """pocketsphinx's lattices, under a bigram of a quarter of the text, as Kaldi archives."""
    folder, work = top / "librispeech", top / "work"
    bigram, words = folder / "first-pass.arpa.gz", folder / "words.txt"
    vocabulary, text = data / "novels/vocab.txt", _lines(data / "novels/small.txt.gz")
    symbols = ["<eps>", "<UNK>", *sorted(_lines(vocabulary)), "#0", "<s>", "</s>"]
    write_symbols({word: label for label, word in enumerate(symbols)}, words)
    write_lines(text[: len(text) // 4], work / "text")
    _bbos("train", "kn", work / "text", "--order", 2, "--vocab", vocabulary, "-o", bigram)
    write_lines([line.replace("<unk>", "<UNK>") for line in _lines(bigram)], bigram)
    for speech in _split_speech(data, work):
        decoded, part = speech / "decoded", folder / speech.name
        _bbos("decode", speech, "--lm", bigram, "--lattice-beam", 12, "-o", decoded)
        _bbos("convert", decoded, "--words", words, "--to", "kaldi", "-o", part / "lat.1.gz")
        shutil.copy(speech / "text", part / "ref.txt")
    shutil.rmtree(work)


def _make_lists(data, folder):
    """The lattices' ten best hypotheses, as ESPnet writes its own."""
    lattices = data / "lattices/librispeech"
    for part in ("dev", "test"):
        lists = folder / f"{part}_other"
        options = "--words", lattices / "words.txt", "--to", "espnet", "-n", 10
        _bbos("convert", lattices / part, *options, "-o", lists / "logdir/output.1")
        shutil.copy(lattices / part / "ref.txt", lists / "ref.txt")


def _as_prose(transcripts):
    return [f"{line.partition(' ')[2].capitalize()}." for line in _lines(transcripts)]


def _write_calls(data, folder):
    """The test speech as one long call, with the three best hypotheses as three vendors."""
    lists = data / "nbest/test_other"
    write_lines(_as_prose(lists / "ref.txt"), folder / "reference/call.txt")
    for rank, vendor in enumerate(("amazon", "google", "microsoft"), 1):
        heard = _as_prose(lists / f"logdir/output.1/{rank}best_recog/text")
        write_lines(heard, folder / vendor / "call.txt")


def _make_posteriors(data, folder):
    """wav2vec2's posteriors of the speech, with text as it is printed and as it is spoken."""
    from bbos_asr.decode.first_pass.acoustic import AcousticModel

    reuters = nltk_corpus("reuters")
    stories = (" ".join(reuters.raw(name).split()) for name in reuters.fileids()[: data.stories])
    write_lines([*_as_prose(data / "speech/text"), *stories], folder / "text/train-raw.txt.gz")
    shutil.copy(data / "novels/small.txt.gz", folder / "text/train.txt.gz")
    _write_calls(data, folder / "calls")
    model = AcousticModel(ACOUSTIC_MODEL)
    write_lines((f"{token} {i}" for i, token in enumerate(model.tokens)), folder / "tokens.txt")
    for speech in _split_speech(data, folder):
        np.savez(speech / "posteriors.npz", **dict(model.posteriors(speech)))


MAKERS = {
    "novels": _make_text,
    "chapter": _make_chapter,
    "speech": _make_speech,
    "lattices": _make_lattices,
    "nbest": _make_lists,
    "earnings": _make_posteriors,
}
