"""The native store: what it keeps, and what it makes of damage."""

import json
import struct
import zlib

import numpy as np
import pytest

from bbos_asr.errors import InputError
from bbos_asr.lm import load_model, mix, save_model, score_sentences, train_ngram
from tests.lm.references import toy_text

TEXT = toy_text()


@pytest.fixture
def stored(toy_arpa, tmp_path):
    save_model(load_model(toy_arpa), tmp_path / "toy.lm")
    return tmp_path / "toy.lm"


@pytest.mark.parametrize("name", ["my model", "lm.gz"])
def test_models_come_back_bit_for_bit(name, tmp_path):
    inner = mix([train_ngram(TEXT, order=1), train_ngram(TEXT[:9], "wb", 6)], [1, 3])
    for model in (*inner.components, inner, mix([inner, train_ngram(TEXT)], [1, 1])):
        save_model(model, tmp_path / name)
        found = score_sentences(load_model(tmp_path / name), TEXT)
        np.testing.assert_array_equal(found, score_sentences(model, TEXT))


def test_the_layout_is_the_documented_one(stored):
    data = stored.read_bytes()
    magic, version, size = struct.unpack_from("<8sII", data)
    assert (magic, version) == (b"\x89BBOSLM\n", 2)
    assert data[-4:] == struct.pack("<I", zlib.crc32(data[:-4]))
    description, start = json.loads(data[16 : 16 + size]), -(-(16 + size) // 64) * 64
    entry = description["arrays"][description["model"]["log10_prob"]["$array"]]
    log10_probs = np.frombuffer(data, entry["type"], *entry["shape"], start + entry["offset"])
    assert log10_probs[1:6] == pytest.approx([-1.5, -99, -0.7, -0.4, -0.5])


def test_a_model_can_replace_the_file_that_it_maps(stored):
    model = load_model(stored)
    save_model(train_ngram(TEXT), stored)
    assert score_sentences(model, ["A ÉTÉ"]) == pytest.approx([-0.4])


def test_any_changed_or_missing_byte_is_noticed(stored):
    data = stored.read_bytes()
    for at in range(0, len(data), 5):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]):
            stored.write_bytes(damaged)
            with pytest.raises(InputError):
                load_model(stored)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"\n\2\0\0\0", b"\n\3\0\0\0", "format version 3. Upgrade"),
        (b'"ngram"', b'"os.x"', "damaged"),
        (b'"<f4"', b'"|O8"', "damaged"),
    ],
)
def test_a_file_with_a_sound_checksum_is_still_checked(old, new, message, stored):
    body = stored.read_bytes()[:-4].replace(old, new.ljust(len(old)))
    stored.write_bytes(body + struct.pack("<I", zlib.crc32(body)))
    with pytest.raises(InputError, match=message):
        load_model(stored)
