import pytest

from bbos_asr.annotate import write_conllu
from tests.lm.bbos.toys import plain, random_case, treebank


@pytest.fixture
def files(tmp_path, own_cache):
    """A command's arguments: a random annotated text, its dev text and its ontology."""
    text, _, edges = random_case(0, sentences=200)
    write_conllu(treebank(text[:150]), tmp_path / "train.conllu")
    (tmp_path / "dev.txt").write_text("\n".join(plain(text[150:])))
    (tmp_path / "edges.txt").write_text("".join(f"{a} {b}\n" for a, b in edges))
    options = ["--dev", tmp_path / "dev.txt", "--ontology", tmp_path / "edges.txt"]
    return [tmp_path / "train.conllu", *options]
