"""Reading transcripts as people save them, and refusing the rest."""

import gzip
import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bbos_asr.errors import InputError
from bbos_asr.io.files import split_words
from bbos_asr.score.comparison import compare
from bbos_asr.score.conventions import Conventions
from bbos_asr.score.details import write_details
from bbos_asr.score.headline import headline
from bbos_asr.text.transcripts import read_transcripts
from bbos_asr.text.transcripts.word_keys import split_lines

EXPECTED = {"u1": ["NAÏVE", "A\u00a0B", "(UH)"], "u2": [], "u3": ["X"]}
SUPERVISIONS = [{"id": key, "text": " ".join(words)} for key, words in EXPECTED.items()]
FORMS = {
    "kaldi": "u1 NAÏVE A\u00a0B (UH)\nu2\nu3 X\n",
    "trn": ";; a comment\nNAÏVE A\u00a0B (UH) (u1)\n(u2)\nX (u3 -120)\n",
    "supervisions": "".join(json.dumps(s, ensure_ascii=False) + "\n" for s in SUPERVISIONS),
    "json": json.dumps(SUPERVISIONS, indent=1),
    "cuts": json.dumps({"id": "cut", "supervisions": SUPERVISIONS}),
}
SAVED = {
    "clean": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "blank lines": lambda text: ("\n" + text.replace("\n", " \t\n \n  ")).encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("save", SAVED)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_words(form, save, tmp_path):
    (tmp_path / "my text").write_bytes(SAVED[save](FORMS[form]))
    assert read_transcripts(tmp_path / "my text") == EXPECTED


def test_lhotses_own_manifest(library, tmp_path):
    lhotse = library("lhotse")
    segment = lhotse.SupervisionSegment("u1", "r", 0, 1, text="A\tB", speaker="Ann Lee")
    lhotse.SupervisionSet.from_segments([segment]).to_file(tmp_path / "s.jsonl.gz")
    transcripts = read_transcripts(tmp_path / "s.jsonl.gz")
    assert (transcripts, transcripts.speakers) == ({"u1": ["A", "B"]}, {"u1": "Ann Lee"})


@pytest.mark.parametrize(
    "text", ["u1 a (noise)\nu2 b (noise)\n", "u1 a READ(2)\n", "u1 (uh)\nu2 b"]
)
def test_parentheses_do_not_make_kaldi_text_trn(text, tmp_path):
    (tmp_path / "text").write_text(text)
    assert next(iter(read_transcripts(tmp_path / "text"))) == "u1"


def test_braces_alternate_only_in_a_trn_reference(tmp_path):
    kaldi, trn = tmp_path / "text", tmp_path / "a.trn"
    kaldi.write_text("u { a / b } {laugh\n")
    trn.write_text("{ {a/x} b / c } { @ / d } e/f (u)\n")
    assert read_transcripts(kaldi)["u"] == ["{", "a", "/", "b", "}", "{laugh"]
    assert read_transcripts(trn)["u"] == ["a", "b", "e/f"]
    assert len(read_transcripts(trn, hypotheses=True)["u"]) == 12


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"u1 a\n\nu2 b\nu1 c\n", r":4: duplicate utterance id 'u1', first on line 1"),
        (b"a (u1)\nb (u2)\nc (u3)\nd (u1)\n", r":4: duplicate utterance id 'u1'"),
        (b"a (u1)\na (u1)\n", r":2: duplicate utterance id"),
        (b"a (u1)\nb (u2)\nc\n", r":3: a trn line must end in its id"),
        (b"a (u1)\n{ b / c (u2)\n", r":2: unbalanced braces"),
        (b"} a { (u1)\n", r":1: unbalanced braces"),
        (b"u1 a\nu2 caf\xe9\n", r":2: this is not UTF-8"),
        ("u1 a\n".encode("utf-16"), r":1: this is not UTF-8"),
        (b'{"id": "u1", "text": "a"}\n{"id": "u2"}\n', r":2: expected a lhotse supervision"),
        (b'{"id": "u1", "text": null}', r":1: expected a lhotse supervision"),
        (b'{"id": "u1", "text": "\\ud800"}', r":1: this text holds half of a Unicode"),
        (b'{"id": "u 1", "text": "a"}', r":1: the utterance id 'u 1'"),
        (b'{"id": ' + b"[" * 100_000, r":1: expected a lhotse supervision"),
        (gzip.compress(b"u1 a\n" * 99)[:-9], r"cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_name_the_line_and_the_cause(content, message, tmp_path):
    (tmp_path / "bad").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_transcripts(tmp_path / "bad")


@given(st.text("ab é\t\n", max_size=60), st.sampled_from(["", "12345678", "1234567812345678"]))
def test_keys_are_equal_exactly_when_words_are(text, stem):
    text = text.replace("b", stem) + "\n"
    keys = split_lines(text.encode()).keys
    lines = [words for line in text.split("\n") if (words := split_words(line))]
    assert keys.lengths.tolist() == [len(words) for words in lines]
    pairs = set(zip(split_words(text), keys.values.tolist(), strict=True))
    assert len(pairs) == len({word for word, _ in pairs}) == len({key for _, key in pairs})


OTHER_FORMS = [
    "{ a / { b / @ } } c (u1)\n{ @ / d } (u2)\n",
    "u1 A s 0.0 1.5 <o> (a) { b / c }\nu1 A s 1.5 2.0 ignore_time_segment_in_scoring\n",
    "u1 A 0.1 0.4 a 0.9\nu1 A 1.6 0.2 b\nu3 B 0.0 0.1 c\n",
    'path,offset,text,pred_text\nu1.wav,0,"a, b",a\nu1.wav,1.5,c,\n',
    '{"audio_filepath": "u1.wav", "duration": 2, "text": "A b.", "pred_text": "a 2"}\n',
    '{"type": "MixedCut", "tracks": [{"cut": {"supervisions": [{"id": "u1", "text": "a"}]}}]}',
    "u1-0:\tref=['a', 'b']\nu1-0:\thyp=['a']\n",
    "the a\n\nthe 雪 b\n",
]


def test_fuzzed_files_score_or_fail_cleanly(tmp_path):
    generator, path, other, scored = random.Random(0), tmp_path / "fuzz", tmp_path / "other", 0
    seeds = [*FORMS.values(), *OTHER_FORMS]
    pieces = [bytes([byte]) for byte in b'{}/@() \n"[\xff\0\x1c,.-9\t'] + ["\ufdd0".encode(), b""]
    for _ in range(400):
        content = bytearray(generator.choice(seeds).encode())
        for _ in range(generator.randint(1, 3)):
            at = generator.randrange(len(content))
            content[at : at + generator.randint(0, 2)] = generator.choice(pieces)
        path.write_bytes(content)
        other.write_text(generator.choice(seeds))
        reference, system = generator.choice([(path, path), (path, other), (other, path)])
        unit = generator.choice(["word", "char", "mixed"])
        conventions = Conventions(generator.choice(["kaldi", "sclite"]), "wsj", None, unit)
        try:
            comparison = compare(reference, {"a": system, "b": {}}, conventions)
        except InputError:
            continue
        scored += 1
        unheard = comparison.scores["b"]
        optional = sum(len(reading.unspoken) for reading in unheard.readings.values())
        assert comparison.table.rows[1]["del"] == unheard.total.words - optional
        assert headline(comparison) and comparison.recalls
        write_details(comparison.scores["a"], tmp_path / "details")
    assert scored > 50
