import gzip

import pytest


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
def speech(shared):
    return shared / "lattices/librispeech"


@pytest.fixture(scope="session")
def trigram(shared, bbos, scratch):
    """A Kneser-Ney trigram of the small novel text, as an ARPA file."""
    novels, path = shared / "novels", scratch / "kn3.arpa"
    bbos("train", "kn", novels / "small.txt.gz", "--vocab", novels / "vocab.txt", "-o", path)
    path.write_text(path.read_text().replace("<unk>", "<UNK>"))
    return path


@pytest.fixture(scope="session")
def archive(speech, scratch):
    """All 120 lattices in one plain archive."""
    parts = [gzip.decompress((speech / name / "lat.1.gz").read_bytes()) for name in ("dev", "test")]
    (scratch / "all.ark").write_bytes(b"".join(parts))
    return scratch / "all.ark"
