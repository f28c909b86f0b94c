import random
import shutil

import numpy as np
import pytest

from bbos_asr.data.audio import read_segments
from bbos_asr.data.folders import read_manifests
from bbos_asr.data.kaldi import prepare_kaldi, prepare_lhotse, read_kaldi
from bbos_asr.errors import InputError

SAMPLES = np.random.default_rng(0).integers(-9000, 9000, 32_000).astype(np.int16)
TABLES = {
    "wav.scp": "plain my audio.wav\npiped cat 'my audio.wav' |\npacked wav.ark:7\n",
    "segments": "../x plain 0.5 1.0\n$(x) piped 1 -1\né packed 0 2.2\n",
    "text": "../x A  B\n$(x)\né NAÏVE\n",
    "utt2spk": "../x ann\n$(x) bob\né ann\n",
}


@pytest.fixture
def folder(tmp_path, library):
    library("lhotse")
    folder = tmp_path / "my data"
    folder.mkdir()
    library("soundfile").write(folder / "my audio.wav", SAMPLES, 16_000)
    wav = (folder / "my audio.wav").read_bytes()
    (folder / "wav.ark").write_bytes(b"packed " + wav + b"other " + wav)
    for name, content in TABLES.items():
        (folder / name).write_text(content)
    return folder


def summary(pair):
    return [(s.id, s.start, s.duration, s.text, s.speaker) for s in pair["supervisions"]]


def test_files_pipes_archives_and_segments(folder, tmp_path):
    prepare_kaldi(folder, tmp_path / "out")
    pair = read_manifests(tmp_path / "out")
    assert summary(pair) == [
        ("$(x)", 1.0, 1.0, "", "bob"),
        ("../x", 0.5, 0.5, "A B", "ann"),
        ("é", 0.0, 2.0, "NAÏVE", "ann"),
    ]
    for recording in pair["recordings"]:
        source = recording.sources[0]
        [samples] = read_segments(source.type, source.source, 0, [(0.5, 1.0)])
        assert np.array_equal(samples, SAMPLES[8000:24_000])
        assert np.array_equal(recording.load_audio()[0] * 32768, SAMPLES)
    assert summary(read_kaldi(tmp_path / "out")) == summary(pair)


def test_kaldi_reads_the_folder_that_is_written(folder, tmp_path, oracle):
    out = tmp_path / "out"
    prepare_kaldi(folder, out)
    cut = oracle("extract-segments", f"scp:{out}/wav.scp", out / "segments", "ark:-").stdout
    lengths = oracle("wav-to-duration", "--read-entire-file", "ark:-", "ark,t:-", input=cut).stdout
    assert lengths.decode().split() == ["$(x)", "1", "../x", "0.5", "é", "2"]


@pytest.mark.parametrize(
    "name", ["stereo.wav", "stereo.flac", "cat stereo.wav |", "it's 24-bit.wav"]
)
def test_kaldi_gets_each_channel_as_16_bit_wav(folder, tmp_path, oracle, library, name):
    soundfile, stereo = library("soundfile"), np.column_stack((-SAMPLES, SAMPLES))
    for suffix in ("wav", "flac"):
        soundfile.write(folder / f"stereo.{suffix}", stereo, 16_000)
    soundfile.write(folder / "it's 24-bit.wav", SAMPLES, 16_000, "PCM_24")
    (data := folder / "data").mkdir()
    (data / "wav.scp").write_text(f"call {name}\n")
    (data / "segments").write_text(f"u call 0.5 1.5 {int('stereo' in name)}\n")
    prepare_kaldi(data, out := tmp_path / "out")
    cut = oracle("extract-segments", f"scp:{out}/wav.scp", out / "segments", "ark:-").stdout
    assert cut.endswith(SAMPLES[8000:24_000].tobytes())
    _, seconds = oracle("wav-to-duration", f"scp:{out}/wav.scp", "ark,t:-").stdout.split()
    assert float(seconds) == pytest.approx(len(SAMPLES) / 16_000, abs=1e-4)
    assert len((out / "segments").read_text().split()) == 4  # as utils/validate_data_dir.sh asks


def test_archives_of_kaldi_and_espnet(folder, oracle, library):
    oracle("wav-copy", f"ark:{folder}/wav.ark", f"ark,scp:{folder}/kaldi.ark,{folder}/wav.scp")
    library("kaldiio").save_ark(
        str(folder / "flac.ark"),
        {"espnet": (SAMPLES, 16_000), "next": (SAMPLES[::-1], 16_000)},
        scp=str(folder / "wav.scp"),
        append=True,
        write_function="soundfile",
        write_kwargs={"format": "flac"},
    )
    for name in ("segments", "text", "utt2spk"):
        (folder / name).unlink()
    recordings = {recording.id: recording for recording in read_kaldi(folder)["recordings"]}
    for name in ("packed", "espnet"):
        [samples] = read_segments("command", recordings[name].sources[0].source, 0, [(0, 2)])
        assert np.array_equal(samples, SAMPLES)


def test_tables_as_people_save_them(folder):
    expected = summary(read_kaldi(folder))
    for name, content in TABLES.items():
        rows = [line.replace(" ", "\t", 1) + " " for line in reversed(content.splitlines())]
        (folder / name).write_text("\ufeff" + "\r\n\r\n".join(rows), newline="")
    assert summary(read_kaldi(folder)) == expected


@pytest.mark.parametrize("place", ["data/test", "dump/raw/test"])
def test_paths_relative_to_a_recipe(folder, tmp_path, place):
    (data := tmp_path / "s5" / place).mkdir(parents=True)
    shutil.copy(folder / "my audio.wav", tmp_path / "s5/a.wav")
    (data / "wav.scp").write_text("a a.wav\nb cat a.wav |\nc dd if=a.wav |\nd sh -c 'cat a.wav' |")
    assert [recording.duration for recording in read_kaldi(data)["recordings"]] == [2.0] * 4


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("wav.scp", "plain my", "plain no", "wav.scp:1: there is no file"),
        ("wav.scp", "my audio.wav\n", "text\n", "cannot read audio"),
        ("wav.scp", "cat", "false", "wav.scp:2: the audio command"),
        ("wav.scp", "wav' |", "wav |", "wav.scp:2: No closing quotation"),
        ("wav.scp", ":7", ":9", "wav.scp:3: .* no audio at byte 9"),
        ("wav.scp", "piped", "plain", "wav.scp:2: the id 'plain' is empty or repeated"),
        ("wav.scp", TABLES["wav.scp"], "", "no recordings"),
        ("segments", "plain", "other", "segments:1: wav.scp lacks other"),
        ("segments", "0.5 1.0", "0.5 1.0 1", "or that channel"),
        ("segments", "0.5 1.0", "0,5 1,0", "segments:1: expected"),
        ("segments", "0.5 1.0", "0.5 nan", "segments:1: expected"),
        ("segments", "0.5 1.0", "1.0 0.5", "segments:1: the segment is empty"),
        ("segments", "2.2", "9", "segments:3: the segment is empty or outside"),
        ("text", "$(x)\n", "", r"no line for \$\(x\)"),
        ("text", "é NA", "é\u00a0NA", "text:3: the id holds a no-break space"),
        ("utt2spk", "é ann\n", "é ann\nz ann\n", "utt2spk:4: z has no audio"),
    ],
)
def test_faults_are_located(folder, name, old, new, message):
    (folder / name).write_text(TABLES[name].replace(old, new))
    with pytest.raises(InputError, match=message):
        read_kaldi(folder)


def test_mutated_segments_are_read_or_refused(folder):
    (folder / "wav.scp").write_text("plain my audio.wav\npiped my audio.wav\npacked my audio.wav")
    chance, refused = random.Random(0), 0
    for _ in range(200):
        text = list(TABLES["segments"])
        text[chance.randrange(len(text))] = chance.choice(["", "1", "-", "e9", "\n", " ", "inf"])
        (folder / "segments").write_text("".join(text))
        try:
            assert all(0 <= s.start < s.end <= 2 for s in read_kaldi(folder)["supervisions"])
        except InputError:
            refused += 1
    assert 0 < refused < 200


def test_the_source_is_never_overwritten(bbos, folder):
    assert "overwrite" in bbos("prepare", "kaldi", folder, "-o", folder, fails=True).stderr
    assert (folder / "text").read_text() == TABLES["text"]


def test_lhotse_pairs_and_cuts(folder, tmp_path, library):
    pair = prepare_kaldi(folder, tmp_path / "pair")
    cuts = library("lhotse").CutSet.from_manifests(**pair).trim_to_supervisions()
    cuts.to_file(tmp_path / "pair/my_cuts.jsonl.gz")
    for name in ("", "kaldi_recordings_all.jsonl.gz", "my_cuts.jsonl.gz"):
        assert summary(prepare_lhotse(tmp_path / "pair" / name, tmp_path / "out")) == summary(pair)
        assert (tmp_path / "out/text").read_text() == "$(x)\n../x A B\né NAÏVE\n"


def test_manifests_as_lhotses_recipes_leave_them(folder, tmp_path, library, shared):
    lhotse, stored = library("lhotse"), folder / "data/manifests"
    shutil.copy(shared / "sphere/123_1pcle_shn.sph", folder / "shorten.sph")

    def recording(name, rate, frames):
        sources = [lhotse.AudioSource("file", [0], name)]
        return lhotse.Recording(name[:2], sources, rate, frames, frames / rate)

    recordings = [
        recording("my audio.wav", 16_000, 32_000),
        recording("shorten.sph", 20_000, 37_120),
    ]
    spans = [("a", "my", 0.1, 1.0), ("b", "my", 0.7, 1.1), ("c", "sh", 0.0, 1.5)]
    cuts = lhotse.CutSet.from_manifests(
        lhotse.RecordingSet(recordings).resample(8000),
        lhotse.SupervisionSet([lhotse.SupervisionSegment(*span) for span in spans]),
    )
    stored.mkdir(parents=True)
    cuts.trim_to_supervisions().to_file(stored / "cuts.jsonl.gz")
    pair = read_manifests(stored)
    assert [(s.id, s.recording_id, s.start, s.duration) for s in pair["supervisions"]] == spans
    for source in (recording.sources[0] for recording in pair["recordings"]):
        assert len(read_segments(source.type, source.source, 0, [(0, 1)])[0]) == 16_000

    (folder / "shorten.sph").unlink()
    with pytest.raises(InputError, match=r"shorten\.sph: the audio file is missing"):
        prepare_lhotse(stored, tmp_path / "out")
    cuts.perturb_speed(0.9).to_file(stored / "cuts.jsonl.gz")
    with pytest.raises(InputError, match="save_audios"):
        read_manifests(stored)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("rubbish", "not lhotse manifests"),
        ('{"id": "a"}', "not lhotse manifests"),
        ('{"id": "a", "recording_id": "gone", "start": 0, "duration": 1}', "manifest lacks"),
        ('{"id": "a", "recording_id": "plain", "start": 0, "duration": 9}', "outside its rec"),
        ('{"id": "a b", "recording_id": "plain", "start": 0, "duration": 1}', "no blanks"),
    ],
)
def test_bad_manifests_are_refused(folder, tmp_path, content, message):
    read_kaldi(folder)["recordings"].to_file(tmp_path / "recordings.jsonl")
    (tmp_path / "supervisions.jsonl").write_text(content)
    with pytest.raises(InputError, match=message):
        read_manifests(tmp_path)


def test_text_and_vocabulary(bbos, tmp_path):
    (tmp_path / "text").write_text("u1 C B B <unk> <unk>\nu2\nu3 A\tZ Z\n")
    bbos("prepare", "text", tmp_path / "text", "-o", tmp_path / "plain")
    assert (tmp_path / "plain").read_text() == "C B B <unk> <unk>\nA Z Z\n"
    assert (
        bbos("prepare", "vocab", tmp_path / "plain", "--size", 3, "-o", "-").stdout == "A\nB\nZ\n"
    )
