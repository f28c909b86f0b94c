import gzip
import hashlib
import io
import random
import shutil
import subprocess

import pytest

from bbos_asr.data import audio
from bbos_asr.data.wsj import KALDI_SETS, prepare_wsj
from bbos_asr.errors import InputError
from tests.data import miniature_wsj
from tests.data.miniature_wsj import TRANSCRIPTS

MEMBERS = {
    "train_si84": ["01ic0201", "01ic0202"],
    "train_si284": ["01ic0201", "01ic0202", "460c0201"],
    "test_dev93": ["4k0c0301"],
    "test_dev93_5k": ["4k0c0201"],
    "test_eval92": ["440c0401"],
    "test_eval92_5k": ["440c0201"],
    "test_eval93": ["4oac0201"],
    "test_eval93_5k": ["4oac0301"],
    "test_hub1_spokes": ["4oac0201", "4pas0101"],
}


@pytest.fixture(autouse=True)
def _libraries(library):
    library("lhotse")


@pytest.fixture
def discs(tmp_path, demo_data):
    return miniature_wsj.build(tmp_path / "it's $(x)", demo_data)


def lines(path):
    return path.read_text().splitlines()


@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize("merged", [False, True])
def test_every_layout_gives_kaldis_sets_and_transcripts(tmp_path, demo_data, merged, upper):
    roots = miniature_wsj.build(tmp_path / "corpus", demo_data, merged=merged, upper=upper)
    out = tmp_path / "data"
    prepared = prepare_wsj(roots, out, list(MEMBERS), check_counts=False)
    for part, names in MEMBERS.items():
        assert lines(out / part / "text") == [f"{name} {TRANSCRIPTS[name][1]}" for name in names]
        assert lines(out / part / "utt2spk") == [f"{name} {name[:3]}" for name in names]
        assert (out / part / f"wsj_recordings_{part}.jsonl.gz").is_file()
    from_above = prepare_wsj(tmp_path / "corpus", check_counts=False)
    assert list(from_above) == list(KALDI_SETS)
    assert list(from_above["test_eval93"]["recordings"]) == list(
        prepared["test_eval93"]["recordings"]
    )


def test_newspaper_text_vocabulary_and_baseline(discs, tmp_path):
    prepare_wsj(discs, tmp_path, ["test_eval92"], check_counts=False)
    train, dev = (set(lines(tmp_path / f"lm/{part}.txt")) for part in ("train", "dev"))
    assert not train & dev
    assert train | dev == {
        "CHAPTER ONE",
        "MR. RACHEL IS SURPRISED",
        "CHAPTER ONE TWO",
        "ONE TWO THREE",
        "MISSUS RACHEL IS SURPRISED",
    }
    assert lines(tmp_path / "lm/vocab.txt") == miniature_wsj.WORDS
    assert lines(tmp_path / "lm/test_eval92.txt") == ["CHAPTER ONE"]
    baseline = gzip.decompress((tmp_path / "lm/tcb20onp.arpa.gz").read_bytes()).decode()
    assert baseline.strip() == miniature_wsj.BASELINE.partition("\n")[2].strip()


def test_training_transcripts_as_lm_text(discs, tmp_path):
    prepare_wsj(discs, tmp_path, [], lm_text="transcripts")
    train, dev = (set(lines(tmp_path / f"lm/{part}.txt")) for part in ("train", "dev"))
    spoken = {text for name, (_, text) in TRANSCRIPTS.items() if name[:3] in ("460", "470")}
    assert len(dev) == 1 and not train & dev
    assert train | dev == spoken - {"<NOISE> CHAPTER ONE"}


def test_another_vocabulary_stands_in_only_when_asked_for(discs, tmp_path):
    with pytest.raises(InputError, match=r"no wlist64o\.nvp"):
        prepare_wsj(discs, tmp_path, [], lm_text="newspaper", word_list="wlist64o")
    prepare_wsj(discs, tmp_path, [], lm_text="newspaper", word_list="commonest")
    said = set(" ".join(lines(tmp_path / "lm/train.txt")).split())
    assert set(lines(tmp_path / "lm/vocab.txt")) == said


@pytest.mark.parametrize("disc", ["11-13.1", "11-14.1", "13-33.1", "13-34.1"])
def test_a_missing_disc_is_named(discs, disc):
    shutil.rmtree(discs[disc[1] == "3"] / disc)
    with pytest.raises(InputError, match=f"needs disc {disc},"):
        prepare_wsj(discs, check_counts=False)


def test_wrong_counts_are_refused(bbos, discs, tmp_path):
    arguments = ["--wsj0", discs[0], "--wsj1", discs[1], "-o", tmp_path / "data"]
    result = bbos("prepare", "wsj", *arguments, fails=True)
    assert "train_si84 has 2 utterances, where 7,138 are expected" in result.stderr
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize(
    ("pattern", "content", "message"),
    [
        ("si_et_20.ndx", b";;\nrubbish\n", "si_et_20.ndx:2: expected a line"),
        ("si_et_20.ndx", b"", "has 0 utterances"),
        ("440c0400.dot", b"", "440c0401, which belongs in 440c0400.dot"),
        ("440c0401.wv1", b"NIST_1A\n   1024\nend_head\n", "SPHERE header lacks"),
        ("440c0401.wv1", b"", "cannot read audio"),
        ("w88_001.z", b"\x1f\x9d\x90" + b"\xff" * 20, "damaged"),
    ],
)
def test_damaged_files_are_named(discs, tmp_path, pattern, content, message):
    next(discs[0].parent.rglob(pattern)).write_bytes(content)
    with pytest.raises(InputError, match=message):
        prepare_wsj(discs, tmp_path / "data", check_counts=False)


def test_a_folder_without_the_corpus_is_explained(tmp_path):
    with pytest.raises(InputError, match="neither disc folders"):
        prepare_wsj(tmp_path)


@pytest.mark.parametrize("name", ["123_1pcle_shn.sph", "123_1pcbe_shn.sph"])
def test_shortened_sphere_decodes_exactly(shared, tmp_path, library, name):
    path = shutil.copy(shared / "sphere" / name, tmp_path / "it's $(x).WV1")
    recording = audio.file_recording("a", path)
    assert (recording.num_samples, recording.sampling_rate) == (37_120, 20_000)
    wav = subprocess.run(recording.sources[0].source, shell=True, capture_output=True).stdout
    samples, _ = library("soundfile").read(io.BytesIO(wav), dtype="int16")
    # The header records these three. The digest is of what pydrobert-speech's decoder gives.
    assert (samples.min(), samples.max(), samples.sum(dtype=int) % 65_536) == (-2677, 2234, 55_857)
    assert hashlib.md5(samples.astype("<i2")).hexdigest() == "e2e1bacd948ee7db132c08bdc4e942e3"
    assert (recording.load_audio()[0] * 32768 == samples).all()


def test_only_audio_needs_a_decoder(shared, monkeypatch):
    monkeypatch.setattr(audio, "_ffmpeg", lambda: "absent-ffmpeg")
    recording = audio.file_recording("a", shared / "sphere/123_1pcle_shn.sph")
    assert recording.duration == 1.856
    with pytest.raises(InputError, match=r"absent-ffmpeg.*not found"):
        audio.read_segments("command", recording.sources[0].source, 0, [(0, 1)])


def test_mutated_sphere_headers_are_read_or_refused(shared, tmp_path):
    chance, header = random.Random(0), (shared / "sphere/123_1pcle_shn.sph").read_bytes()[:420]
    refused = 0
    for _ in range(300):
        data = bytearray(header)
        for _ in range(4):
            data[chance.randrange(8, len(data))] = chance.choice(b"0 9-\n\xff")
        (tmp_path / "a.wv1").write_bytes(data)
        try:
            assert audio.file_recording("a", tmp_path / "a.wv1").duration > 0
        except InputError:
            refused += 1
    assert 0 < refused < 300
