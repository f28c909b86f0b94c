"""No command writes over a file that it reads."""

import pytest

from bbos_asr.annotate import annotate_file
from bbos_asr.data.kaldi import prepare_text
from bbos_asr.data.text import prepare_vocabulary
from bbos_asr.errors import InputError

CONTENT = "u1 A B\nu2 B A\n"


@pytest.fixture
def precious(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("IN", "other"):
        (tmp_path / name).write_text(CONTENT)
    (tmp_path / "link").symlink_to("IN")
    return tmp_path / "IN"


@pytest.mark.parametrize("output", ["./IN", "link"])
@pytest.mark.parametrize(
    "command",
    [
        "annotate IN",
        "prepare vocab IN",
        "prepare text IN",
        "train kn IN",
        "train wb other --vocab IN",
        "train bbos other --dev other --ontology IN",
        "train superarv other IN --dev other",
        "train superarv other --fallback-parse IN --dev other",
        "train best other --dev IN",
        "mix other IN --weights 1,1",
        "prune IN --threshold 1e-7",
        "compile IN",
        "compile other --dev IN",
        "compile other --words IN",
        "convert IN --to nbest",
    ],
)
def test_an_output_may_not_be_an_input(command, output, precious, bbos):
    assert "would be overwritten" in bbos(*command.split(), "-o", output, fails=True).stderr
    assert precious.read_text() == CONTENT


@pytest.mark.parametrize(
    "write", [annotate_file, prepare_text, lambda text, out: prepare_vocabulary(text, 5, out)]
)
def test_nor_may_it_from_python(write, precious):
    with pytest.raises(InputError, match="would be overwritten"):
        write(precious, "link")
    assert precious.read_text() == CONTENT
