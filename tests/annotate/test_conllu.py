import gzip
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bbos_asr.annotate import ROOT, conllu, read_conllu, write_conllu
from bbos_asr.annotate.treebank import COLUMNS
from bbos_asr.errors import InputError

SAMPLE = """\
# text = Zoë's cats don't bark
1-2 Zoë's _ _ _ _ _ _ _ _
1 Zoë Zoë PROPN NNP _ 3 nmod:poss _ _
2 's 's PART POS _ 1 case _ _
3 cats cat NOUN NNS Number=Plur 6 nsubj _ _
4-5 don't _ _ _ _ _ _ _ _
4 do do AUX VBP _ 6 aux _ _
5 n't not PART RB _ 6 advmod _ _
5.1 gone go VERB VBN _ _ _ 6:conj _
6 bark bark VERB VB _ 0 root _ _

1-2 It's _ _ _ _ _ _ _ _
1 It it PRON PRP _ 2 nsubj _ _
2 's be VERB VBZ _ 0 root _ _
3 # # SYM SYM _ 2 obj _ _

""".replace(" ", "\t")


def contents(treebank):
    columns = [getattr(treebank, name).strings() for name in COLUMNS]
    return treebank.offsets.tolist(), treebank.head.tolist(), columns


def read(tmp_path, content):
    (tmp_path / "a.conllu").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_conllu(tmp_path / "a.conllu")


def test_ranges_become_one_token_and_empty_nodes_none(tmp_path):
    treebank = read(tmp_path, SAMPLE)
    assert treebank.offsets.tolist() == [0, 4, 6]
    assert treebank.form.strings() == ["Zoë's", "cats", "don't", "bark", "It's", "#"]
    assert treebank.xpos.strings() == ["NNP+POS", "NNS", "VBP+RB", "VB", "PRP+VBZ", "SYM"]
    assert treebank.head.tolist() == [1, 3, 3, ROOT, ROOT, 4]
    assert treebank.deprel.strings() == ["nmod:poss", "nsubj", "aux", "root", "root", "obj"]


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + SAMPLE,
        SAMPLE.replace("\n", "\r\n"),
        SAMPLE.replace("\n", "\r"),
        SAMPLE.rstrip(),
        "\n\n" + SAMPLE.replace("\n\n", "\n \t\n\n"),
        SAMPLE.replace("_\n", "_\t \n"),
        gzip.compress(SAMPLE.encode()),
    ],
    ids=["bom", "crlf", "cr", "no-newline", "blank-lines", "trailing-blanks", "gzip"],
)
def test_files_as_people_save_them(tmp_path, saved):
    assert contents(read(tmp_path, saved)) == contents(read(tmp_path, SAMPLE))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Plur\t6", "Plur\t7", ":5: HEAD must"),
        ("Plur\t6", "Plur\t-1", ":5: HEAD must"),
        ("Plur\t6", "Plur\t99999999999999999999", ":5: HEAD must"),
        ("Plur\t6", "Plur\t3", "form a cycle"),
        ("VB\t_\t0", "VB\t_\t3", "form a cycle"),
        ("cats\tcat\t", "cats cat\t", ":5: a CoNLL-U token has 10 fields"),
        ("cats\tcat\t", "cats\t\t", ":5: a CoNLL-U token has 10 fields"),
        ("_\n\n1-2", "_\n1-2", ":11: token ids must"),
        ("3\tcats", "x\tcats", ":5: token ids must"),
        ("4-5", "4-9", "a range"),
        ("4-5", "4-4", ":6: a range"),
        (SAMPLE, "# nothing\n", "no sentences"),
    ],
)
def test_faults_are_located(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, SAMPLE.replace(old, new))


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_other_encodings_are_named(tmp_path, encoding):
    with pytest.raises(InputError, match="not UTF-8"):
        read(tmp_path, SAMPLE.encode(encoding))


def test_an_endless_sentence_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(conllu, "MAX_SENTENCE_BYTES", 1000)
    with pytest.raises(InputError, match="a sentence may hold"):
        read(tmp_path, "x" * 2000)


def test_mutated_files_are_read_or_refused(tmp_path):
    chance, refused = random.Random(0), 0
    for _ in range(600):
        data = bytearray(SAMPLE.encode())
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(data))
            data[at : at + chance.randint(0, 4)] = chance.choices(
                b"\t\n-._#0139\0", k=chance.randint(0, 2)
            )
        try:
            treebank = read(tmp_path, bytes(data))
        except InputError:
            refused += 1
            continue
        starts, governed = treebank.sentence_starts(), treebank.head != ROOT
        assert np.array_equal(starts[treebank.head[governed]], starts[governed])
    assert 100 < refused < 600


def test_a_real_treebank_against_a_plain_reading(shared, tmp_path, monkeypatch):
    path = shared / "treebank/en_ewt-ud-dev.conllu.gz"
    lines = [line for line in gzip.decompress(path.read_bytes()).decode().split("\n") if line]
    rows = [line.split("\t") for line in lines if line[0] != "#"]
    words = [row for row in rows if row[0].isdigit()]
    monkeypatch.setattr(conllu, "BLOCK_BYTES", 100_000)
    plain = "".join("\n" * (row[0] == "1") + "\t".join(row) + "\n" for row in words)
    treebank = read(tmp_path, plain)
    for name, field in zip(COLUMNS, (1, 2, 3, 4, 5, 7), strict=True):
        assert getattr(treebank, name).strings() == [row[field] for row in words]
    heads = np.where(treebank.head == ROOT, 0, treebank.head - treebank.sentence_starts() + 1)
    assert heads.tolist() == [int(row[6]) for row in words]

    merged = read_conllu(path)
    hidden = sum(int(b) - int(a) for a, _, b in (row[0].partition("-") for row in rows) if b)
    assert merged.tokens == len(words) - hidden
    write_conllu(merged, tmp_path / "again.conllu.gz")
    assert contents(read_conllu(tmp_path / "again.conllu.gz")) == contents(merged)


@given(st.lists(st.integers(0, 1), min_size=1, max_size=5))
def test_selecting_equals_reading_those_sentences(tmp_path_factory, chosen):
    folder, sentences = tmp_path_factory.mktemp("select"), SAMPLE.split("\n\n")
    expected = read(folder, "\n\n".join(sentences[number] for number in chosen))
    assert contents(read(folder, SAMPLE).select(np.array(chosen))) == contents(expected)
