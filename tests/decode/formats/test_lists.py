"""N-best lists in other tools' forms, and tables with columns that are not scores."""

import contextlib
import gzip
import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bbos_asr.decode import list_entries, read_lattices
from bbos_asr.errors import InputError
from bbos_asr.lm import save_model, train_ngram

WRONG, RIGHT = "the sale is up", "the sail is up"
ENTRIES = [{"text": WRONG, "score": -1.25}, {"text": RIGHT, "score": -1.5}]
PAIRS = [list(entry.values()) for entry in ENTRIES]
VOSK = {"alternatives": [{"confidence": score, "text": text} for text, score in PAIRS]}
LN_10, BYTELOG = math.log(10), 1024 * math.log(1.0001)


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


ROWS = [{"id": name, "rank": 1, **entry} for name in "12" for entry in ENTRIES]
TWO_LISTS = {
    "numbered entries": json.dumps(
        {name: {"hyp_1": ENTRIES[0], "hyp_2": ENTRIES[1], "ref": RIGHT} for name in "12"}, indent=2
    ),
    "keyed lists": json.dumps(dict.fromkeys("12", ENTRIES)),
    "keyed pairs": json.dumps(dict.fromkeys("12", PAIRS)),
    "records": lines({"id": n, "text": WRONG, "hypotheses": ENTRIES} for n in (1, 2)),
    "array of records": json.dumps([{"utt_id": name, "nbest": PAIRS} for name in "12"]),
    "array of lists": json.dumps([ENTRIES, ENTRIES]),
    "rows": lines(ROWS),
    "array of rows": json.dumps(ROWS),
    "vosk": json.dumps(VOSK, indent=2) * 2,
    "moses": "".join(f"{n} ||| {t} ||| LM0= -9 ||| {s} ||| 0-0\n" for n in "12" for t, s in PAIRS),
    "nemo": "".join(f"{text}\t{score}\n" for text, score in PAIRS * 2),
    "table": "speaker\tutterance\tlogprob\ttext\tduration\tnote\n"
    + "".join(f"ann\t{n}\t{s}\t{t}\t2.5\t\n" for n in "12" for t, s in PAIRS),
}
SRILM = {
    "three columns": (f"-120.5 -9 4 {WRONG}\n-120.75 -7 4 <s> -pau- {RIGHT} </s>\n"),
    "version 1": f"NBestList1.0\n(-2000) {WRONG}\n(-2001) {RIGHT}\n",
    "version 2": "NBestList2.0\n(-100) up ( st: 0.01 et: 0.30 g: -16 a: -80 ) "
    "ah ( st: 0.01 et: 0.10 g: 0 a: -30 ) -pau- ( st: 0.31 et: 0.40 g: 0 a: -4 )\n",
}


def entries_of(path, column="acoustic"):
    found = []
    for batch in read_lattices(path):
        entries = list_entries(batch)
        costs = entries.total(batch.arcs.costs[column]).tolist()
        names = (batch.ids[owner] for owner in entries.owner)
        found += zip(names, map(" ".join, entries.sentences()), costs, strict=True)
    return found


@pytest.mark.parametrize("form", TWO_LISTS)
@pytest.mark.parametrize(
    "save",
    [str.encode, lambda text: gzip.compress(("\ufeff\n" + text.replace("\n", " \r\n")).encode())],
    ids=["plain", "windows"],
)
def test_each_form_gives_the_same_lists(form, save, tmp_path):
    (tmp_path / "lists").write_bytes(save(TWO_LISTS[form]))
    assert entries_of(tmp_path / "lists") == [(n, t, -s) for n in "12" for t, s in PAIRS]


def test_srilm_scores_become_nats(tmp_path):
    def costs(form, column):
        (tmp_path / "sw.1.score").write_text(SRILM[form])
        return entries_of(tmp_path / "sw.1.score", column)

    def close(name, text, cost):
        return name, text, pytest.approx(cost)

    assert costs("three columns", "acoustic")[1] == close("sw.1", RIGHT, 120.75 * LN_10)
    assert costs("three columns", "lm")[0] == close("sw.1", WRONG, 9 * LN_10)
    assert costs("version 1", "acoustic")[0] == close("sw.1", WRONG, 2000 * BYTELOG)
    assert costs("version 2", "acoustic") == [close("sw.1", "up", 84 * BYTELOG)]
    assert costs("version 2", "lm") == [close("sw.1", "up", 2 * BYTELOG)]


@pytest.mark.parametrize(
    "text",
    [SRILM["three columns"], json.dumps(VOSK), "".join(f"{t}\t{s}\n" for t, s in PAIRS)],
    ids=["srilm", "vosk", "nemo"],
)
def test_a_folder_with_a_file_for_each_utterance(text, bbos, tmp_path):
    save_model(train_ngram([RIGHT]), tmp_path / "lm")
    (folder := tmp_path / "lists").mkdir()
    for name in ("a.nbest", "b c.json"):
        (folder / name).write_text(text)
    bbos("rescore", folder, "--lm", tmp_path / "lm", "-o", tmp_path / "out")
    assert (tmp_path / "out/hyp.txt").read_text() == f"a {RIGHT}\nb_c {RIGHT}\n"


def test_an_empty_file_among_srilm_lists_is_a_silent_utterance(tmp_path):
    (tmp_path / "a.nbest").touch()
    (tmp_path / "b.nbest").write_text(SRILM["three columns"])
    assert [entry[:2] for entry in entries_of(tmp_path)] == [("a", ""), ("b", WRONG), ("b", RIGHT)]


def test_one_total_with_an_lm_in_it_takes_no_second_lm(bbos, tmp_path):
    save_model(train_ngram([RIGHT]), tmp_path / "lm")
    (tmp_path / "u1").write_text(SRILM["version 1"])
    command = "rescore", tmp_path / "u1", "--lm", tmp_path / "lm", "-o", tmp_path / "out"
    assert "counted on top" in bbos(*command, fails=True).stderr


def test_lists_from_zero_are_tuned_on_references_without_ids(bbos, tmp_path):
    (lists := tmp_path / "lists").write_text("0 ||| a b ||| ||| -1\n1 ||| c d ||| ||| -1\n")
    (tmp_path / "ref").write_text("a b\nc d\n")
    done = bbos(
        "rescore", lists, "--tune", lists, "--tune-ref", tmp_path / "ref", "-o", tmp_path / "o"
    )
    assert "development WER 0.00" in done.stdout


def test_extra_scores_and_silent_utterances(tmp_path):
    entry = {"text": "up", "score": -1, "gpt_cost": 3, "tokens": [5, 7]}
    (tmp_path / "lists").write_text(json.dumps({"quiet": [], "loud": [entry]}))
    assert entries_of(tmp_path / "lists", "gpt") == [("quiet", "", 0), ("loud", "up", 3)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"u1": [{"text": "a", "score": -1}],\n\n"u2": [}', ":3: bad JSON"),
        ('{"u1": [["a", -1]], "u1": [["b", -1]]}', "'u1' is repeated"),
        (
            '{"hypotheses": [["a", -1]]}\n\n{"hypotheses": ["a"]}',
            ":3: expected entries with a text",
        ),
        ('{"hypotheses": [{"text": "a"}]}', "expected the recogniser's score"),
        ('{"hypotheses": [{"text": "a", "score": null}]}', "finite number"),
        ('[[["a", -1], {"text": "b", "score": 1, "x_cost": 2}]]', "other scores than the first"),
        ('// a note\n{"u1": [["a", -1]]}', ":1: bad JSON"),
        ('{"score": 3}', "expected an N-best list"),
        ("0 ||| a ||| ||| -1\n0 ||| b\n", ":2: expected `id"),
        ("-1.5 -2 1 a\n-1.5 b\n", ":2: expected two scores"),
        ("NBestList2.0\n(-3) a b\n", ":2: expected `.score. words`"),
        ("a\t-1.0\nb\t-2.0\nc\t-1.0\n", "where one utterance's entries end"),
        ("utterance score lm text\nu1 -1 -2 a\n", "name the column 'lm'"),
        ("utterance score text speaker\nu1 -1 a b ann\n", "put the text last"),
        ("utterance speaker text\nu1 ann a\n", "expected the recogniser's score"),
    ],
)
def test_bad_lists_are_refused(text, message, tmp_path):
    (tmp_path / "lists").write_text(text)
    with pytest.raises(InputError, match=message):
        entries_of(tmp_path / "lists")


DAMAGE = ["", *'"{}[],:\t\n(', "null", "1e999", "\\ud800", "[]", "{}", "|||", "7", '"text"']


@settings(max_examples=400)
@given(st.sampled_from([*TWO_LISTS.values(), *SRILM.values()]), st.data())
def test_damage_is_read_or_refused(scratch, text, data):
    start = data.draw(st.integers(0, len(text)))
    stop = start + data.draw(st.integers(0, 40))
    (scratch / "damaged").write_text(
        text[:start] + data.draw(st.sampled_from(DAMAGE)) + text[stop:]
    )
    with contextlib.suppress(InputError):
        assert all(math.isfinite(cost) for _, _, cost in entries_of(scratch / "damaged"))
