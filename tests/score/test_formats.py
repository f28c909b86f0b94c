"""One test set in every format that people keep it in, and the counts that it must give."""

import csv
import io
import json
from pathlib import Path

import pytest

from bbos_asr.errors import InputError
from bbos_asr.text.transcripts import (
    marked_format,
    read_manifest,
    read_transcripts,
    references_for,
    sentences_in,
)

SAID = {"ann-1": "snow covered the pass", "ann-2": "we didn't stop", "bob-1": "tea was cold"}
HEARD = {"ann-1": "no covered the pass", "ann-2": "we didn't stop", "bob-1": "tea cold"}
COUNTS = [10, 1, 1, 0]


def lines(template, side):
    rows = enumerate(side.items())
    return "".join(
        template.format(id=name, who=name[:3], words=words, at=10 * number) + "\n"
        for number, (name, words) in rows
    )


def json_lines(entry, side):
    return "".join(json.dumps(entry(*item)) + "\n" for item in side.items())


def mixed_cut(name, words):
    supervision = {"id": name, "recording_id": name, "start": 0, "duration": 2, "text": words}
    cuts = [{"type": "MonoCut", "supervisions": [supervision]}, {"type": "PaddingCut", "id": "p"}]
    return {"id": f"mix-{name}", "type": "MixedCut", "tracks": [{"cut": cut} for cut in cuts]}


def ctm(side):
    return "".join(
        f"{name} 1 {place / 2:.2f} 0.40 {word} 0.9\n"
        for name, words in side.items()
        for place, word in enumerate(words.split())
    )


FORMS = {
    "kaldi": lambda side: lines("{id} {words}", side),
    "lines": lambda side: lines("{words}", side),
    "sphinx": lambda side: lines("<s> {words}(2) <sil> </s> ({id} -3021)", side),
    "espnet": lambda side: lines("{words}\t({who}-{id})", side),
    "stm": lambda side: ";; a comment\n" + lines("{id} A {who} 0.0 9.5 <o,f0> {words}", side),
    "ctm": ctm,
    "nemo": lambda side: json_lines(lambda n, w: {"audio_filepath": f"a/{n}.wav", "text": w}, side),
    "mixed cuts": lambda side: json_lines(mixed_cut, side),
    "speechbrain": lambda side: json.dumps({n: {"words": w} for n, w in side.items()}, indent=2),
    "csv": lambda side: "wav_filename,size,transcript\n" + lines('{id}.wav,8,"{words}"', side),
    "excel": lambda side: "Test set;\n\nID;Text\n" + lines("{id};{words}", side) + ";\n",
    "tsv": lambda side: "client_id\tpath\tsentence\n" + lines("{who}\t{id}.mp3\t{words}", side),
}


@pytest.fixture
def score(bbos, tmp_path_factory, monkeypatch):
    """Score files with these contents, and give the words, SUB, DEL and INS of the last."""

    def run(*contents, options=(), fails=False):
        monkeypatch.chdir(tmp_path_factory.mktemp("files"))
        names = [f"file{number}" for number in range(len(contents))]
        for name, content in zip(names, contents, strict=True):
            if isinstance(content, dict):
                Path(name).mkdir()
                for file, text in content.items():
                    Path(name, file).write_text(text)
            else:
                Path(name).write_bytes(content.encode())
        result = bbos("score", *names, "--json", *options, fails=fails)
        if fails:
            return result.stderr
        row = json.loads(result.stdout)[-1]
        return [row[key] for key in ("words", "sub", "del", "ins")]

    return run


@pytest.mark.parametrize("form", FORMS)
def test_each_form_scores_against_itself_and_kaldi_text(form, score):
    write, kaldi = FORMS[form], FORMS["kaldi"]
    assert score(write(SAID), write(HEARD)) == COUNTS
    assert score(write(SAID), kaldi(HEARD)) == COUNTS
    assert score(kaldi(SAID), write(HEARD)) == COUNTS
    assert score("\ufeff" + write(SAID).replace("\n", "\r\n") + "\r\n", write(HEARD)) == COUNTS


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_references_and_text_to_train_on(form, tmp_path):
    path, text = tmp_path / "file", FORMS[form](SAID)
    path.write_text(text)
    assert references_for(path, list(SAID)) == {n: words.split() for n, words in SAID.items()}
    if format := marked_format(text.encode(), path):
        assert sentences_in(text, path, format) == list(SAID.values())
    assert (format is None) == (form in ("kaldi", "lines"))


@pytest.mark.parametrize("form", ["lines", "stm", "nemo", "csv"])
def test_a_no_break_space_parts_words(form, score):
    said = {name: words.replace(" ", "\u00a0") for name, words in SAID.items()}
    assert score(FORMS[form](said), FORMS["kaldi"](HEARD)) == COUNTS


@pytest.mark.parametrize("form", ["espnet", "lines", "stm", "nemo"])
def test_rescore_takes_the_same_references(form, bbos, tmp_path):
    for rank, side in enumerate([HEARD, SAID], 1):
        (folder := tmp_path / f"lists/{rank}best_recog").mkdir(parents=True)
        (folder / "text").write_text(FORMS["kaldi"](side))
        (folder / "score").write_text("".join(f"{name} -{rank}.5\n" for name in side))
    (tmp_path / "ref").write_text(FORMS[form](SAID))
    bbos("rescore", tmp_path / "lists", "--oracle", tmp_path / "ref", "-o", tmp_path / "out")
    assert (tmp_path / "out/oracle.txt").read_text() == FORMS["kaldi"](SAID)


def test_a_file_with_both_sides_needs_no_other(score):
    nemo = json_lines(
        lambda n, w: {"audio_filepath": f"{n}.wav", "text": w, "pred_text": HEARD[n]}, SAID
    )
    recogs = "".join(
        f"{name}-{cut}:\tref={words.split()}\n{name}-{cut}:\thyp={HEARD[name].split()}\n"
        for cut, (name, words) in enumerate(SAID.items())
    )
    table = "reference,prediction\n" + "".join(f"{SAID[n]},{HEARD[n]}\n" for n in SAID)
    for both in (nemo, recogs, table):
        assert score(both) == score(both, both) == score(FORMS["kaldi"](SAID), both) == COUNTS
    assert "holds no hypotheses" in score(FORMS["nemo"](SAID), fails=True)


@pytest.mark.parametrize(
    ("said", "heard", "counts"),
    [
        ("the tea\nthe pass\n", "the tea\nthe pass\n", [4, 0, 0, 0]),
        ("snow covered it", "no covered it", [3, 1, 0, 0]),
        ("Snow fell, softly.", "snow fell softly", [3, 0, 0, 0]),
        ("yes\nno\nstop\n", "yes\nno\nshop\n", [3, 1, 0, 0]),
        ("we go\nwe stop\nwe ski\n", "we go\n\nwe ski\n", [6, 0, 2, 0]),
        ("we go\nwe stop\n", "we go\n\n\n", [4, 0, 2, 0]),
        ("we go\n\nwe stop\n", "we go\nuh\nwe stop\n", [4, 0, 0, 1]),
        ("\nwe go\n\nwe stop\n\n", "we go\nwe shop", [4, 1, 0, 0]),
        ("We go.\n\nWe stop.\n", "we go we shop", [4, 1, 0, 0]),
        ("Ann Snow fell.\nBob Tea.\n", "snow fell (Ann)\nsea (Bob)", [3, 1, 0, 0]),
        ("ann snow fell\nbob tea\n", "bob tea\nann no fell\n", [3, 1, 0, 0]),
    ],
)
def test_first_words_are_words_unless_they_are_ids(said, heard, counts, score):
    assert score(said, heard) == counts


def test_many_first_words_that_never_repeat(score):
    names = [a + b + c for a in "bcdfghjk" for b in "aeiou" for c in "lmnprst"]
    said = [f"{name} called\n" for name in names]
    assert score("".join(said), "".join(said)) == [280, 0, 0, 0]
    assert score("".join(said), "".join(said[::-1])) == [280, 0, 0, 0]
    assert score("".join(said), "".join(said[1:])) == [280, 0, 1, 0]
    assert score("".join(said), "".join(["ball called\n", *said[1:]])) == [560, 1, 0, 0]


def test_where_both_readings_remain_an_option_chooses(score):
    files = "snow fell\ntea cooled\n", "snow fell\ntea called\n"
    assert "--no-ids" in score(*files, fails=True)
    assert score(*files, options=["--no-ids"]) == [4, 1, 0, 0]
    assert score(*files, options=["--ids"]) == [2, 1, 0, 0]


def test_a_folder_has_a_file_for_each_recording(score):
    said = {f"{name}.txt": words.replace(" ", "\n", 1) for name, words in SAID.items()}
    whisper = {f"{name}.json": json.dumps({"text": words}) for name, words in HEARD.items()}
    ctms = {f"{name}.ctm": ctm({name: words}) for name, words in HEARD.items()}
    clutter = {".DS_Store": "x", "ann-1.wav": "RIFF", "ann-1.srt": "1"}
    assert score(said | clutter, whisper, ctms, FORMS["kaldi"](HEARD)) == COUNTS


def test_segments_are_joined_for_a_system_that_has_whole_recordings(score):
    whole = {"day one.txt": " ".join(HEARD.values())}
    segments = lines("day_one A {who} {at}.0 {at}.9 {words}", SAID)
    backwards = "\n".join(segments.split("\n")[::-1])
    assert score(backwards, whole) == COUNTS

    def parts(side):
        rows = enumerate(side.values())
        entries = ({"audio_filepath": "a.wav", "offset": 9 * n, "text": w} for n, w in rows)
        return "\n".join(map(json.dumps, entries))

    assert score(parts(SAID), f"a {whole['day one.txt']}") == COUNTS
    recut = {"1": "no covered the pass we", "2": "didn't stop tea cold"}
    assert score(parts(SAID), parts(recut).replace("9", "12")) == COUNTS


def test_lhotses_own_cuts(library, tmp_path):
    lhotse, dummies = library("lhotse"), library("lhotse.testing.dummies")
    cuts = [
        dummies.dummy_cut(n, supervisions=[dummies.dummy_supervision(n, text=f"w{n}")])
        for n in range(4)
    ]
    several = dummies.dummy_multi_cut(4, supervisions=[dummies.dummy_supervision(4, text="w4")])
    padding = lhotse.cut.PaddingCut("p", 1.0, 16000, 0.0)
    mixed = cuts[1].mix(cuts[2], offset_other_by=0.5).pad(duration=5).append(cuts[3])
    lhotse.CutSet.from_cuts([cuts[0], mixed, several, padding]).to_file(tmp_path / "c.jsonl.gz")
    expected = {f"dummy-segment-{n:04}": [f"w{n}"] for n in range(5)}
    assert read_transcripts(tmp_path / "c.jsonl.gz") == expected


@pytest.mark.parametrize("dialect", ["excel", "excel-tab"])
def test_quoted_cells(dialect, tmp_path):
    rows, stream = [["id", "text"], ["u1", 'she said "go", twice'], ["u2", ""]], io.StringIO()
    csv.writer(stream, dialect).writerows(rows)
    (tmp_path / "table").write_text(stream.getvalue())
    assert read_transcripts(tmp_path / "table") == {"u1": rows[1][1].split(), "u2": []}


def test_common_voices_stray_quote_swallows_no_row(tmp_path):
    (tmp_path / "t.tsv").write_text('path\tsentence\na1.mp3\t"Go on\na2.mp3\tand stop"\n')
    assert list(read_transcripts(tmp_path / "t.tsv")) == ["a1", "a2"]


def test_manifest_rows_need_no_text(tmp_path):
    path = tmp_path / "m.csv"
    path.write_text(
        "path,offset,duration\nann/my call.wav,0,1.5\nann/my call.wav,1.5,\nbob/my call.wav,,2"
    )
    assert [(row.id, row.line, row.start, row.end) for row in read_manifest(path)] == [
        ("ann/my_call-00000000", 2, 0, 1.5),
        ("ann/my_call-00001500", 3, 1.5, None),
        ("bob/my_call", 4, 0, 2),
    ]
    path.write_text("a,b\n")
    with pytest.raises(InputError, match="no header names"):
        read_manifest(path)


@pytest.mark.parametrize(
    ("said", "heard", "message"),
    [
        ('#!MLF!#\n"*/u1.lab"\nTEA\n.\n', "u1 TEA", "HTK MLF"),
        ('# dev\n{"text": "a"}\n{"text": "b"}', "u1 a", "file0:1: expected a lhotse"),
        ("u1 Nine.", f"u1 a {'9' * 5000}", "too long a number"),
        ("u1 tea was cold", "u1 7 12 3", "int2sym.pl"),
        ("we go\nwe stop\nwe ski", "we go\nwe ski", "2 utterances and the other side 3"),
        ("id,text\nu1,tea, cold\n", "u1 tea", "file0:2: this row has 3 cells"),
        ('id,text\nu1,"tea\nu2,cold\n', "u1 tea", "file0:2: a quotation mark"),
        ("id,path\nu1,a.wav\n", "u1 tea", "no column holds the transcript"),
        (
            "id,text\nu1,a\n\nu1,b\n",
            "u1 tea",
            "file0:4: duplicate utterance id 'u1', first on line 2",
        ),
        ("id,text,offset\nu1,a,0:01\n", "u1 a", "file0:2: give the start in seconds"),
        ("u1 a", '{"id": "u1", "pred_text": "a"}\n{"id": "u2", "text": "a"}', "file1:2: other"),
        ("u1:\tref=['a']\nu2:\thyp=['a']", "u1 a", "file0:2: this hyp= line"),
        ("u1:\tref=['a', 3]\n", "u1 a", "file0:1: expected a list of quoted words"),
        ("r A s 2.0 1.0 a", "r a", "file0:1: this segment ends before it starts"),
        ("r A s 0.0 1.0 a", "r A 0.1 0.1 a\nr A 0.2 0.1 b\nr A * * <ALT_BEGIN>", "alternatives"),
        ("r1 A s 0.0 1.0 a\nr1 A s 1.0 2.0 ignore_time_segment_in_scoring", "r1 a", "Give a ctm"),
        ("u1 a", {"u1.txt": "a", "u2.ctm": ""}, "both u1.txt and u2.ctm"),
        ("u1 a", {"u1.ctm": "u1 A 0.1 0.1 a", "u2.ctm": "u2 A 0.1"}, "u2.ctm:1: expected `file"),
    ],
)
def test_refusals_name_the_cause(said, heard, message, score):
    assert message in score(said, heard, fails=True)
