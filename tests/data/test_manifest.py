"""A manifest becomes a set with the same utterances, transcripts and samples."""

import json

import numpy as np
import pytest

from bbos_asr.data.audio import read_segments
from bbos_asr.data.folders import read_manifests

LEFT, RIGHT = 2 * np.random.default_rng(0).integers(-4000, 4000, (2, 32_000)).astype(np.int16)
ROWS = [
    {"audio_filepath": "a call.wav", "offset": 0.5, "duration": 1, "text": "Up 5%, Ann."},
    {"audio_filepath": "a call.wav", "offset": 1.5, "duration": 0.6, "text": ""},
    {"audio_filepath": "stereo.flac", "text": "Both sides.", "speaker": "bob"},
]


@pytest.fixture
def prepare(tmp_path, library, bbos):
    library("lhotse")
    library("soundfile").write(tmp_path / "a call.wav", LEFT, 16_000)
    library("soundfile").write(tmp_path / "stereo.flac", np.stack([LEFT, RIGHT], 1), 16_000)

    def run(rows, output="out", **options):
        (tmp_path / "calls.jsonl").write_text("\n".join(map(json.dumps, rows)))
        return bbos(
            "prepare", "manifest", tmp_path / "calls.jsonl", "-o", tmp_path / output, **options
        )

    return run


def heard(folder):
    """Each utterance's speaker, text and samples."""
    pair = read_manifests(folder)
    sources = {recording.id: recording.sources[0] for recording in pair["recordings"]}
    found = {}
    for each in pair["supervisions"]:
        source = sources[each.recording_id]
        [samples] = read_segments(source.type, source.source, 0, [(each.start, each.duration)])
        found[each.id] = each.speaker, each.text, samples.tolist()
    return found


def test_segments_and_stereo(prepare, bbos, tmp_path):
    prepare(ROWS)
    wanted = {
        "a_call-00000500": ("a_call", "Up 5%, Ann.", LEFT[8000:24_000].tolist()),
        "a_call-00001500": ("a_call", "", LEFT[24_000:].tolist()),
        "stereo": ("bob", "Both sides.", ((LEFT + RIGHT) // 2).tolist()),
    }
    assert heard(tmp_path / "out") == wanted
    bbos("prepare", "manifest", tmp_path / "out", "-o", tmp_path / "through lhotse")
    bbos("prepare", "kaldi", tmp_path / "out", "-o", tmp_path / "through Kaldi")
    assert heard(tmp_path / "through lhotse") == heard(tmp_path / "through Kaldi") == wanted


def test_files_that_share_a_recording_id_stay_apart(prepare, tmp_path):
    prepare([row | {"id": f"u{n}", "recording_id": "call"} for n, row in enumerate(ROWS)])
    assert heard(tmp_path / "out")["u2"][2] == ((LEFT + RIGHT) // 2).tolist()
    assert heard(tmp_path / "out")["u1"][2] == LEFT[24_000:].tolist()


@pytest.mark.parametrize(
    ("row", "output", "message"),
    [
        ({"audio_filepath": "stereo.flac"}, "out", "calls.jsonl:2: this row has no transcript"),
        (ROWS[2] | {"duration": 0}, "out", "calls.jsonl:2: this row's audio is empty"),
        (ROWS[2] | {"duration": 9}, "out", "runs past the end"),
        (ROWS[2], ".", "would overwrite its source"),
    ],
)
def test_faults_are_named(prepare, tmp_path, row, output, message):
    assert message in prepare([ROWS[0], row], output, fails=True).stderr
    assert not (tmp_path / output / "wav.scp").exists()
