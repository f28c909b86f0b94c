import gzip

import pytest

from tests.decode.toys import LATTICE, SLF, TABLE, WORDS_TXT, unigram


@pytest.fixture(scope="session")
def scratch(tmp_path_factory):
    """A folder that the examples of a property test share."""
    return tmp_path_factory.mktemp("decode")


@pytest.fixture(params=["native", "k2"], scope="session")
def engine(request, library):
    if request.param == "k2":
        library("k2")
    return request.param


@pytest.fixture(scope="session")
def speech(any_data):
    return any_data / "lattices/librispeech"


@pytest.fixture(scope="session")
def trigram(any_data, bbos, scratch):
    """A Kneser-Ney trigram of the small novel text, as an ARPA file."""
    novels, path = any_data / "novels", scratch / "kn3.arpa"
    bbos("train", "kn", novels / "small.txt.gz", "--vocab", novels / "vocab.txt", "-o", path)
    path.write_text(path.read_text().replace("<unk>", "<UNK>"))
    return path


@pytest.fixture(scope="session")
def archive(speech, scratch):
    """All the lattices in one plain archive."""
    parts = [gzip.decompress((speech / name / "lat.1.gz").read_bytes()) for name in ("dev", "test")]
    (scratch / "all.ark").write_bytes(b"".join(parts))
    return scratch / "all.ark"


@pytest.fixture
def here(tmp_path, monkeypatch):
    """Work in a folder of small inputs. `here(name=content)` adds more."""

    def write(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path

    monkeypatch.chdir(tmp_path)
    write({"words.txt": WORDS_TXT, "ark": LATTICE, "u1.slf": SLF, "table": TABLE, "ref": "u1 A\n"})
    write({"new": unigram(A=-0.5, B=-2, unk=-3), "closed": unigram(A=-0.5, B=-2)})
    write({"old": unigram(A=-1, B=-1, X=-1), "lower": unigram(a=-1, b=-1)})
    return write
