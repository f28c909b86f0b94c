"""Seeded mutations of each format: a clear error, or a model that every kernel can use."""

import struct
import zlib

import numpy as np
import pytest

from bbos_asr.errors import InputError
from bbos_asr.lm import NgramModel, load_model, mix, prune, save_model, score_sentences, train_ngram
from bbos_asr.lm.corpus import read_corpus
from bbos_asr.lm.fst.tables import kaldi_symbols
from tests.lm.references import distribution, mutations, ngram_counts, toy_text

ROUNDS = 400
LINES = ["A ÉTÉ A", "ÉTÉ OTHER A ÉTÉ"]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # forged weights overflow


def exercise(model, folder):
    assert not np.isnan(score_sentences(model, LINES)).any()
    distribution(model, LINES[0].split())
    if isinstance(model, NgramModel):
        save_model(model, folder / "out.arpa")
        save_model(model, folder / "out.fst")
        save_model(mix([model, model], [1, 1]), folder / "out.arpa")
        prune(model, max_ngrams=model.ngram_counts[0] + 2)


def fuzz(data, folder, read, repair=bytes):
    refused = 0
    for mutant in mutations(data, ROUNDS):
        (folder / "mutant").unlink(missing_ok=True)  # an earlier model may still map it
        (folder / "mutant").write_bytes(repair(mutant))
        try:
            read(folder / "mutant")
        except InputError:
            refused += 1
    assert 0 < refused < ROUNDS


def test_arpa(toy_arpa, tmp_path):
    fuzz(toy_arpa.read_bytes(), tmp_path, lambda path: exercise(load_model(path), tmp_path))


@pytest.mark.parametrize("mixed", [False, True])
def test_the_store_under_a_repaired_checksum(mixed, tmp_path):
    model = train_ngram([*LINES, *toy_text(12, words=4)], order=4)
    save_model(mix([model, train_ngram(LINES)], [1, 1]) if mixed else model, tmp_path / "lm")
    fuzz(
        (tmp_path / "lm").read_bytes()[:-4],
        tmp_path,
        lambda path: exercise(load_model(path), tmp_path),
        lambda body: body + struct.pack("<I", zlib.crc32(body)),
    )


@pytest.mark.parametrize("form", ["vector", "const", "k2"])
def test_grammars(form, toy_arpa, oracle, tmp_path):
    model, path = load_model(toy_arpa), tmp_path / ("G.pt" if form == "k2" else "G.fst")
    save_model(model, path, symbols := kaldi_symbols(model.vocabulary))
    data = path.read_bytes()
    if form == "const":
        data = oracle("fstconvert", "--fst_type=const", input=data).stdout
    fuzz(data, tmp_path, lambda path: exercise(load_model(path, symbols), tmp_path))


@pytest.mark.parametrize("method", ["kn", "wb"])
def test_count_files(method, tmp_path):
    def train(path):
        model = train_ngram(None, method, count_file=path)
        assert distribution(model, ["A"]).sum() == pytest.approx(1, abs=1e-4)

    counts = ngram_counts(LINES, 3).items()
    for shortest in (1, 3):
        lines = (f"{' '.join(ngram)}\t{n}\n" for ngram, n in counts if len(ngram) >= shortest)
        fuzz("".join(lines).encode(), tmp_path, train)


def test_text(tmp_path):
    fuzz("\n".join(f"<s> {line} </s>" for line in LINES).encode(), tmp_path, read_corpus)
