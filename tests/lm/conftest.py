import gzip

import pytest

from bbos_asr.lm import read_vocabulary, save_model
from tests.lm.references import TOY_ARPA, Arpa, save_lines


@pytest.fixture
def toy_arpa(tmp_path):
    path = tmp_path / "toy.arpa"
    path.write_text(TOY_ARPA)
    return path


@pytest.fixture
def as_arpa(tmp_path):
    """`as_arpa(model)` writes the model, and reads it back without the product."""

    def convert(model):
        save_model(model, tmp_path / "converted.arpa")
        return Arpa((tmp_path / "converted.arpa").read_text())

    return convert


@pytest.fixture(scope="session")
def novel_lines(any_data):
    return gzip.decompress((any_data / "novels/small.txt.gz").read_bytes()).decode().splitlines()


@pytest.fixture(scope="session")
def novel_vocabulary(any_data):
    return read_vocabulary(any_data / "novels/vocab.txt")


@pytest.fixture
def kenlm_scores(oracle, tmp_path):
    """`kenlm_scores(arpa, lines)` is each sentence's log10 probability by KenLM's `query`."""

    def score(arpa, lines):
        text = save_lines(tmp_path / "query.txt", lines).read_bytes()
        rows = oracle("query", "-v", "sentence", arpa, input=text).stdout.splitlines()
        return [float(row.split()[1]) for row in rows if row.startswith(b"Total")]

    return score
