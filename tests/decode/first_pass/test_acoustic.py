"""Posteriors from audio, against transformers run by hand."""

import json
import shutil
import subprocess
import sys
import tracemalloc
from functools import partial

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from bbos_asr.data.kaldi import prepare_kaldi
from bbos_asr.data.utterances import list_utterances
from bbos_asr.decode.first_pass.acoustic import AcousticModel, Recognizer, windows
from bbos_asr.decode.first_pass.acoustic.live import LongWindows, ShortWindows
from bbos_asr.errors import InputError
from bbos_asr.lm import train_ngram
from bbos_asr.text.transcripts import read_transcripts
from tests.decode.pretrained.tiny import CTC_TOKENS, save_ctc_model

RATE = 16_000


def noise(seconds, seed=0):
    """Samples that 16 bits hold exactly."""
    integers = np.random.default_rng(seed).integers(-4000, 4000, round(seconds * RATE)) * 2
    return (integers / 32768).astype(np.float32)


pytestmark = pytest.mark.usefixtures("own_cache")


@pytest.fixture(scope="module")
def tiny(tmp_path_factory, library):
    """A model's folder, and a check of posteriors against that model run on a whole waveform."""
    library("transformers")
    network = save_ctc_model(folder := tmp_path_factory.mktemp("model"))

    def check(posteriors, samples):
        logits = network(library("torch").from_numpy(samples)[None]).logits[0]
        np.testing.assert_allclose(posteriors, logits.log_softmax(-1).detach(), atol=0.01)

    return folder, check


@pytest.fixture
def write(library):
    def write(path, samples, rate=RATE):
        path.parent.mkdir(parents=True, exist_ok=True)
        library("soundfile").write(path, samples, rate)
        return path

    return write


@pytest.fixture
def kaldi_folder(tmp_path, write):
    folder = write(tmp_path / "my data/a.wav", noise(3)).parent
    (folder / "wav.scp").write_text("plain a.wav\npiped cat a.wav |\n")
    (folder / "segments").write_text("u1 plain 0.5 1.5\nu2 piped 1 -1\nu3 plain 0 0.5\n")
    return folder


def test_wav2vec2_gives_the_published_posteriors(shared, library):
    library("transformers")
    model = AcousticModel("facebook/wav2vec2-base-960h")
    listed = (shared / "earnings/tokens.txt").read_text().split()[::2]
    assert model.tokens == listed
    assert (model.blank, model.word_separator, model.frame_shift) == (0, "|", 0.02)
    name, posteriors = next(model.posteriors(shared / "earnings/dev"))
    with np.load(shared / "earnings/dev/posteriors.npz") as expected:
        np.testing.assert_allclose(posteriors, expected[name], atol=0.04)


def test_a_model_describes_its_outputs(tiny, tmp_path):
    model = AcousticModel(tiny[0])
    assert (model.tokens, model.blank, model.word_separator) == (CTC_TOKENS, 5, "|")
    assert np.exp(model.waveform_posteriors(noise(1))).sum(axis=1) == pytest.approx(1, abs=0.002)
    save_ctc_model(tmp_path / "slower", add_adapter=True, num_adapter_layers=1)
    assert (model.frame_shift, AcousticModel(tmp_path / "slower").frame_shift) == (0.02, 0.04)


@pytest.mark.parametrize("form", ["kaldi", "lhotse"])
def test_segments_of_files_and_pipes(tiny, kaldi_folder, tmp_path, form):
    folder, check = tiny
    if form == "lhotse":
        prepare_kaldi(kaldi_folder, kaldi_folder := tmp_path / "prepared")
    found = dict(AcousticModel(folder).posteriors(kaldi_folder))
    assert list(found) == ["u1", "u3", "u2"]
    for name, (start, end) in {"u1": (8000, 24000), "u2": (16000, None), "u3": (0, 8000)}.items():
        check(found[name], noise(3)[start:end])


def test_audio_files_and_folders(tiny, tmp_path, write, library):
    folder, check = tiny
    write(tmp_path / "audio/my call.WAV", noise(1))
    write(tmp_path / "audio/deeper/stereo.flac", np.stack([noise(1, 1), noise(1, 2)], axis=1))
    write(tmp_path / "audio/phone.wav", noise(1), RATE // 2)
    write(tmp_path / "audio/empty.wav", noise(0))
    write(tmp_path / "audio/click.wav", noise(0.01))
    for junk in ("._my call.wav", "notes.txt"):
        (tmp_path / "audio" / junk).write_text("not audio")
    encode = [library("imageio_ffmpeg").get_ffmpeg_exe(), "-nostdin", "-i"]
    memo = write(tmp_path / "memo.wav", noise(1, 3))
    subprocess.run([*encode, memo, "-acodec", "alac", tmp_path / "audio/memo.m4a"], check=True)

    model = AcousticModel(folder)
    found = dict(model.posteriors(tmp_path / "audio"))
    frames = {"my_call": 49, "stereo": 49, "memo": 49, "phone": 99, "empty": 0, "click": 1}
    assert {name: len(posteriors) for name, posteriors in found.items()} == frames
    check(found["my_call"], noise(1))
    check(found["stereo"], (noise(1, 1) + noise(1, 2)) / 2)
    check(found["memo"], noise(1, 3))
    assert list(dict(model.posteriors(tmp_path / "audio/phone.wav"))) == ["phone"]

    write(tmp_path / "audio/stereo.wav", noise(1))
    with pytest.raises(InputError, match="both be the utterance stereo"):
        model.pieces(tmp_path / "audio")


def test_a_waveform_is_floats_or_16_bit(tiny):
    folder, check = tiny
    model = AcousticModel(folder)
    check(model.waveform_posteriors((noise(1) * 32768).astype(np.int16)), noise(1))
    check(model.waveform_posteriors(noise(1).tolist()), noise(1))
    with pytest.raises(InputError, match=r"shape \(2, 9\)"):
        model.waveform_posteriors(np.zeros((2, 9)))
    with pytest.raises(InputError, match="NaN"):
        model.waveform_posteriors(np.full(900, np.nan))


def test_windows_join_into_the_whole_recording_in_bounded_memory(tiny, tmp_path, write):
    folder, check = tiny
    model = AcousticModel(folder)
    check(model.waveform_posteriors(noise(83.37)), noise(83.37))

    long = write(tmp_path / "long.wav", noise(600))
    tracemalloc.start()
    frames = sum(len(piece) for _, pieces in model.pieces(long) for piece in pieces)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert frames == 600 * 50 - 1 and peak_bytes < long.stat().st_size


@example(97.0, 0.08, 60)  # no token is placed alike near the middle of one overlap
@given(st.floats(0, 140), st.sampled_from([0.02, 0.03, 0.08]), st.integers(0, 99))
def test_a_token_that_windows_place_differently_is_kept_once(seconds, shift, seed):
    random = np.random.default_rng(seed)
    places = np.arange(2, int(seconds / shift) - 2, 4)

    def heard(window):
        tokens = np.zeros(int(seconds / shift), int)
        tokens[places + random.integers(0, 2, len(places))] = 1 + places % 3
        return np.eye(4)[tokens[window.first_frame :][: int(window.seconds / shift + 1e-6)]]

    pieces = windows.join(((w, heard(w)) for w in windows.cut(seconds, shift)), blank=0)
    tokens = np.concatenate(list(pieces)).argmax(axis=1)
    assert len(tokens) == int(seconds / shift)
    assert tokens[tokens > 0].tolist() == (1 + places % 3).tolist()


@given(st.floats(0, 20), st.sampled_from([0.02, 0.08]), st.floats(0.01, 6), st.integers(0, 99))
def test_a_stream_keeps_each_token_once(seconds, shift, step_seconds, seed):
    """Each sample holds its frame's number, and each window moves the tokens by chance."""
    random, rate, frames = np.random.default_rng(seed), 1000, int(seconds / shift)
    places = np.arange(2, frames - 2, 5)
    longest = 0

    def heard(samples):
        nonlocal longest
        longest = max(longest, len(samples))
        tokens = np.zeros(frames, int)
        tokens[places + random.integers(0, 2, len(places))] = 1 + places % 3
        return np.eye(4)[tokens[samples[:: round(shift * rate)].astype(int)]]

    live = ShortWindows(heard, 0, shift, rate, step_seconds)
    audio = np.repeat(np.arange(frames, dtype=np.float32), round(shift * rate))
    chunks = np.split(audio, np.sort(random.integers(0, len(audio) + 1, 9)))
    pieces = [piece for chunk in chunks for piece in live.feed(chunk)]
    tokens = np.concatenate([np.zeros((0, 4)), *pieces]).argmax(axis=1)
    assert (frames - len(tokens)) * shift <= 1.1 + step_seconds
    assert tokens[tokens > 0].tolist() == (1 + places[places < len(tokens)] % 3).tolist()
    assert longest <= (5.1 + step_seconds) * rate


@pytest.mark.parametrize(("seconds", "rate"), [(0, RATE), (30, RATE), (56.01, 11_025)])
def test_a_streams_long_windows_are_those_of_the_whole(tiny, seconds, rate):
    model, samples = AcousticModel(tiny[0]), noise(seconds * rate / RATE)
    compute = partial(model.window_posteriors, rate=rate)
    live = LongWindows(compute, model.blank, model.frame_shift, rate)
    pieces = [piece for chunk in np.array_split(samples, 7) for piece in live.feed(chunk)]
    joined = np.concatenate([*pieces, *live.finish()])
    assert np.array_equal(joined, model.waveform_posteriors(samples, rate))


@pytest.mark.parametrize("chunk_bytes", [3201, 10**6])
def test_a_stream_of_audio_gives_the_words_of_the_whole(tiny, own_cache, chunk_bytes):
    lm = train_ngram(["AB CAB", "BA AB CA"], "wb", 2)
    recognizer = Recognizer(tiny[0], lm, phrases=["ABBA"], word_penalty=-3)  # for many words
    cached = list(own_cache.rglob("*"))
    pcm = (noise(8) * 32768).astype("<i2").tobytes()
    stream, partials = recognizer.stream(), []
    for first in range(0, len(pcm), chunk_bytes):
        stream.feed(pcm[first : first + chunk_bytes])
        partials.append(stream.partial)
    whole = recognizer.decode(noise(8)[:, None])
    assert stream.finish() == whole and len(whole.words) > 3
    assert partials[-1][:10] == whole.text[:10]
    assert list(own_cache.rglob("*")) == cached
    with pytest.raises(InputError, match="finished"):
        stream.feed(pcm[:2])


def test_a_stream_may_be_empty_and_names_what_is_wrong_with_it(tiny):
    recognizer = Recognizer(tiny[0])
    assert recognizer.stream(8000).finish().text == recognizer.decode(b"").text == ""
    with pytest.raises(InputError, match="samples per second"):
        recognizer.stream(rate=16)
    with pytest.raises(InputError, match="the step is in seconds"):
        recognizer.stream(step_seconds=500)
    with pytest.raises(InputError, match="one channel"):
        recognizer.stream().feed(np.zeros((160, 2)))


def test_a_second_run_imports_no_torch(tiny, kaldi_folder, tmp_path):
    prepare_kaldi(kaldi_folder, tmp_path / "prepared")
    sets = [kaldi_folder, tmp_path / "prepared", kaldi_folder / "a.wav"]
    first = [float(p.max()) for path in sets for _, p in AcousticModel(tiny[0]).posteriors(path)]
    script = (
        "import sys; from bbos_asr.decode.first_pass.acoustic import AcousticModel\n"
        "model = AcousticModel(sys.argv[1])\n"
        "print([float(p.max()) for path in sys.argv[2:] for _, p in model.posteriors(path)])\n"
        "assert 'torch' not in sys.modules"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, tiny[0], *sets])
    assert json.loads(printed) == first


def test_the_cache_follows_the_audio_and_the_model(tiny, tmp_path, write):
    def posteriors():
        return dict(AcousticModel(folder).posteriors(tmp_path / "a.wav"))["a"]

    folder = shutil.copytree(tiny[0], tmp_path / "model")
    for seed in (1, 2):
        write(tmp_path / "a.wav", noise(1, seed))
        tiny[1](before := posteriors(), noise(1, seed))
    for file in (tmp_path / "cache").rglob("*.npz"):
        file.write_bytes(file.read_bytes()[:99])
    assert np.array_equal(posteriors(), before)
    save_ctc_model(folder, seed=1)
    assert np.abs(posteriors() - before).max() > 0.1


def test_an_unusable_cache_costs_one_warning(tiny, kaldi_folder, tmp_path, caplog):
    (tmp_path / "cache").write_text("a file in the way")
    assert len(dict(AcousticModel(tiny[0]).posteriors(kaldi_folder))) == 3
    assert caplog.text.count("results are not kept") == 1


MANIFESTS = {
    "nemo.json": (
        '{"audio_filepath": "clips/a.wav", "duration": 1.0, "text": "a"}\n'
        '{"audio_filepath": "clips/b.wav", "duration": 2.01, "text": "b"}\n'
        '{"audio_filepath": "clips/a.wav", "offset": 1.5, "duration": 1.5, "text": "c"}\n'
    ),
    "excel.csv": (
        "\ufeffID;Path;Start;End;Text\r\nx;a.wav;0;1;a\r\ny;b.wav;0;2;b\r\n\r\nz;a.wav;1,5;3;c\r\n"
    ),
}


@pytest.mark.parametrize("name", MANIFESTS)
def test_a_manifest_has_the_ids_that_score_gives_it(tiny, tmp_path, write, name):
    folder, check = tiny
    write(tmp_path / "clips/a.wav", noise(3))
    write(tmp_path / "clips/b.wav", noise(2, 1))
    (tmp_path / name).write_text(MANIFESTS[name])
    found = dict(AcousticModel(folder).posteriors(tmp_path / name))
    ids = read_transcripts(tmp_path / name).ids
    assert sorted(found) == sorted(ids)
    for utterance, samples in zip(ids, [noise(1), noise(2, 1), noise(3)[24000:]], strict=True):
        check(found[utterance], samples)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,text\nx,a\n", r"m\.csv:2: this row names no audio"),
        ("path\n", "there are no rows"),
        ("path\nb.wav\n", r"m\.csv:2: there is no file 'b\.wav'"),
        ("path\na.wav\na.wav\n", r"m\.csv:3: the id 'a' is repeated"),
        ("path,duration\na.wav,-1\n", "negative"),
        ("path,duration\na.wav,1000\n", r"runs past the end of this audio, at 1\.00 s"),
        ("path\nm.csv\n", "cannot read audio"),
    ],
)
def test_a_bad_manifest_is_located(tiny, tmp_path, write, content, message):
    write(tmp_path / "a.wav", noise(1))
    (tmp_path / "m.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        list(AcousticModel(tiny[0]).posteriors(tmp_path / "m.csv"))


@pytest.mark.parametrize("kind", ["recordings", "supervisions"])
def test_either_lhotse_manifest_names_the_pair(kaldi_folder, tmp_path, kind):
    prepare_kaldi(kaldi_folder, tmp_path / "prepared")
    clips = list_utterances(tmp_path / f"prepared/kaldi_{kind}_all.jsonl.gz")
    assert clips == list_utterances(kaldi_folder)
