"""`rescore` and `combine` as a user calls them, with good input and with bad."""

import gzip
import json
import math
import os
from itertools import pairwise

import pytest

from bbos_asr.decode import Development, Rescorer, rescore
from bbos_asr.parallel import Workers
from tests.decode.toys import (
    LATTICE,
    SLF,
    TABLE,
    all_paths,
    count_errors,
    graph_costs,
    read_all,
    read_hypotheses,
    unigram,
)

LN10 = math.log(10)


@pytest.mark.parametrize(
    ("arguments", "a", "b"),
    [
        ("ark --old-lm old", 1 - 2 * LN10, 1 - 2 * LN10),
        ("ark --graph-costs keep", 1, 1),
        ("ark --graph-costs drop", 0, 0),
        ("u1.slf", 1, 0),  # l is the LM's own score, and r stays
        ("u1.slf --old-lm old", 10 - 2 * LN10, 1 - 2 * LN10),
        ("table", 0, 0),
    ],
)
def test_two_models_are_never_counted(bbos, here, engine, arguments, a, b):
    bbos(
        "rescore",
        *arguments.split(),
        "--words",
        "words.txt",
        "--lm",
        "new",
        "--engine",
        engine,
        "-o",
        "out",
    )
    expected = {"A": a + 1.5 * LN10, "B": b + 3 * LN10}
    assert graph_costs("out") == pytest.approx(expected, abs=1e-4)


def test_an_unknown_word_pays_for_being_unknown(bbos, here):
    folder = here({"table": "utterance score text\nu1 -4 X\nu1 -5 B\n"})
    for options, cost in [
        ("new", 4 * LN10),
        ("new --weight oov=2", 4 * LN10 + 2),
        ("closed --unk-cost 9", LN10 + 9),
    ]:
        result = bbos("rescore", "table", "--lm", *options.split(), "--lm-weight", 1, "-o", "out")
        assert graph_costs("out")["X"] == pytest.approx(cost, abs=1e-4)
        assert read_hypotheses(folder / "out/hyp.txt") == {"u1": ["B"]}
        assert "outside the LM's vocabulary: X" in result.stderr


def test_by_default_a_misspelling_is_no_likelier_than_the_rarest_word(bbos, here):
    folder = here({"table": "utterance score text\nu1 -4.1 X\nu1 -4 B\n"})
    here({"open": unigram(A=-0.5, B=-4, unk=-1)})
    bbos("rescore", "table", "--lm", "open", "-o", "out")
    assert read_hypotheses(folder / "out/hyp.txt") == {"u1": ["B"]}
    assert graph_costs("out") == pytest.approx({"X": 5 * LN10, "B": 5 * LN10}, abs=0.01)


def test_tuning_takes_out_word_frequencies_that_the_recogniser_knew(bbos, here):
    """Scores hold the unigram already, so only its ratio to the bigram ranks all three rightly."""
    bigram = unigram(A=-0.5, B=-2.5, X=-1).replace("\n\n\\1", "\nngram 2=2\n\n\\1")
    bigram = bigram.replace("\\end", "\\2-grams:\n-1.5\tX B\n-0.5\tX A\n\n\\end")
    lists = list(enumerate([("X A", "X B", "X B"), ("B", "A", "B"), ("A", "B", "A")] * 10))
    rows = "".join(f"u{i} 0 {first}\nu{i} -1 {second}\n" for i, (first, second, _) in lists)
    folder = here({"bigram": bigram, "table": f"utterance score text\n{rows}"})
    here({"ref": "".join(f"u{i} {said}\n" for i, (*_, said) in lists)})
    tuning = "rescore", "table", "--lm", "bigram", "--tune", "table", "--tune-ref", "ref"
    bbos(*tuning, "--weight", "unigram=0", "-o", "without")
    bbos(*tuning, "-o", "out")
    bbos("rescore", "table", "--lm", "bigram", "--weights", "out/weights.json", "-o", "again")
    errors = [count_errors(folder / f"{n}/hyp.txt", folder / "ref") for n in ("without", "again")]
    assert errors == [10, 0]
    weight = json.loads((folder / "out/weights.json").read_text())["columns"]["unigram"]
    assert graph_costs("out")["X B"] == pytest.approx((3.5 + weight * 3.5) * LN10, abs=1e-3)


@pytest.mark.parametrize("models", ["--lm closed --old-lm old", "--lm old --old-lm closed"])
def test_an_emptied_lattice_keeps_its_first_pass_and_is_named(bbos, here, engine, models):
    folder = here({"ark": LATTICE + "u2\n0 1 3 7,1,1\n1 2 1 1,2,1\n1 2 2 1,1,1\n2\n\nu3\n\n"})
    arguments = "ark", "--words", "words.txt", *models.split(), "--engine", engine
    result = bbos("rescore", *arguments, "-o", "out")
    assert (folder / "out/hyp.txt").read_text().endswith("\nu2 X B\nu3\n")
    assert (
        "1 utterances keep their first-pass result" in result.stderr and "u2 (X)" in result.stderr
    )
    assert "u3 has no complete path" in result.stderr
    assert json.loads((folder / "out/report.json").read_text())["kept_first_pass"] == {"u2": ["X"]}
    assert all_paths(read_all("out", None), 1) == all_paths(read_all("ark", "words.txt"), 1)


BAD = [
    ("ark", {}, "--words words.txt"),
    ("ark --words words.txt --lm new", {}, "--old-lm"),
    ("ark --words short", {"short": "<eps> 0\nA 1\n"}, "word id 2 is not in short"),
    ("ark --words ref", {}, "ref:1: expected a word and its id"),
    ("table --lm lower", {}, "lower case (b)"),
    ("table --lm ark", {}, "ark"),
    ("absent", {}, "absent: No such file"),
    ("ref", {}, "holds no lattices"),
    ("new", {}, "holds no lattices"),
    ("x", {"x": ""}, "holds no lattices"),
    ("x", {"x/log": "done\n"}, "no lattices here"),
    ("x", {"x": TABLE.encode("utf-16")}, "not UTF-8"),
    ("x", {"x": b"u1\n0 1 caf\xe9 1,1,\n1\n\n"}, "not UTF-8"),
    ("x --words words.txt", {"x": LATTICE * 2}, "duplicate utterance id u1"),
    ("x", {"x": TABLE + "u2 -1 A\nu1 -9 B\n"}, "duplicate utterance id u1"),
    ("x", {"x": "u1\n0 1 A 1,1,\n1 0 B 1,1,\n1\n\n"}, "u1 has a cycle"),
    ("x", {"x": SLF.replace("J=1 S=0 E=1", "J=1 S=1 E=0")}, "has a cycle"),
    ("x", {"x": "u1\n0 1 A 1,1,\n1 2 B 1,"}, "x:3: in lattice u1"),
    ("x", {"x": "u1\n0 1 A 1,1,\n1 2 B 1,1,\n"}, "cut short in u1"),
    ("x", {"x": "u1\n0 1 A 1,1,\n1 2 B 1,1,3_x\n2\n\n"}, "x:3: in lattice u1"),
    ("x", {"x": "u1\n0 1 A 1,1,\n1\nx 2 B 1,1,\n2\n\n"}, "x:4: expected an utterance id"),
    ("x", {"x": "u1\n0 1 A 1,-inf,\n1\n\n"}, "u1 has -inf among its acoustic costs"),
    ("x.gz", {"x.gz": gzip.compress(LATTICE.encode())[:-9]}, "cut short"),
    ("x", {"x": SLF[: SLF.index("J=1")]}, "cut short"),
    ("x", {"x": SLF.replace("E=1 W=B", "E=5 W=B")}, "x:5: `S=` and `E=` must name nodes"),
    ("x", {"x": SLF.replace("a=-4", "a=four")}, "x:5: `a=` needs a number"),
    ("x", {"x": SLF.replace("I=1", "I=1 t=1e12")}, "a day at most"),
    ("x", {"x": "SUBLAT=s\n" + SLF}, "sub-lattices"),
    ("x", {"x/a.slf": SLF, "x/b.slf": "junk\n"}, "b.slf"),
    ("x", {"x/a.slf": SLF, "x/b.ark": LATTICE}, "mixes kaldi and slf"),
    (
        "x",
        {"x/lat.1.gz": gzip.compress(LATTICE.encode()), "x/num_jobs": "2\n"},
        "lat.2.gz is missing",
    ),
    ("x", {"x": TABLE.replace("-4", "nan")}, "x:2: expected a finite number"),
    ("x", {"x": "utterance\tscore\tgpt\ttext\nu1\t1\t1\tA\n"}, "NAME_score if higher is better"),
    ("x", {"x": "utterance\tscore\ttext\nu1\t1\tA\tB\n"}, "x:2: expected 3 cells"),
    (
        "x",
        {"x/1best_recog/text": "u1 A\nu2 B\n", "x/1best_recog/score": "u1 tensor(-1)\n"},
        "u2 is in only one",
    ),
    ("x", {"x/1best_recog/text": "u1 A\n"}, "score: No such file"),
    ("scp:x", {"x": "u1 cat ark |\n"}, "Commands in a list are not run"),
    ("scp:x", {"x": "u1 absent:3\n"}, "x:1: there is no file absent"),
    ("ark:x", {"x": b"u1 \0BFM \4\1\0\0\0"}, "u1 is no lattice"),
    ("ark:false|", {}, "failed with status 1"),
    ("table --ctm", {}, "no times"),
    ("table --tune table", {}, "go together"),
    ("table --tune table --tune-ref x", {"x": "u9 A\n"}, "none of the development set's ids"),
    ("table --tune table --tune-ref x", {"x": "u1 a b\n"}, "letter case"),
    ("table --oracle x", {"x": "u9 A\n"}, "lack u1"),
    ("table --oracle x", {"x": "u1 a b\n"}, "differ in letter case"),
    ("x", {"x": "utterance acoustic_score gpt_score text\nu1 1 1 A\n"}, "gpt has no weight"),
    ("x", {"x": LATTICE.replace("\n", "\r")}, "end in CR alone"),
    ("x", {"x/a.slf": SLF, "x/b": SLF.replace("\n", "\r")}, "b: the lines here end in CR"),
    ("table --weights ref", {}, "these are not weights"),
    ("table --lm new --weight lm2=1", {}, "weight for lm2"),
    ("table --lm carpa", {"carpa": b"\0B<ConstArpaLm> "}, "G.carpa"),
    ("table --lm klm", {"klm": b"mmap lm \0"}, "KenLM binary"),
    ("ark --words words.txt --splice", {}, "Leave out --splice"),
    ("table --weight oov", {}, "NAME=NUMBER"),
    ("table --lm-weight nan", {}, "must be finite"),
    ("table --grid --grid-weights -1", {}, "must not be negative"),
    ("table -n 999999999", {}, "100,000"),
    ("table --device cuda", {}, "--engine k2"),
    ("ark --lm new --old-lm old --graph-costs keep", {}, "Give one"),
]


@pytest.mark.parametrize(("arguments", "files", "message"), BAD, ids=[case[2] for case in BAD])
def test_bad_input_is_named_and_earlier_results_stay(bbos, here, arguments, files, message):
    folder = here(files | {"out/hyp.txt": "earlier\n", "out/.written.json": '["hyp.txt"]'})
    assert message in bbos("rescore", *arguments.split(), "-o", "out", fails=True).stderr
    assert [path.read_text() for path in sorted((folder / "out").iterdir())[1:]] == ["earlier\n"]


def test_a_binary_archive_cut_anywhere_is_refused(bbos, here):
    bbos("convert", "ark", "--to", "kaldi", "-o", "whole")
    whole = (here({}) / "whole").read_bytes()
    for size in range(1, len(whole)):
        here({"cut": whole + whole.replace(b"u1", b"u2")[:size]})
        result = bbos("rescore", "cut", "--words", "words.txt", "-o", "out", fails=True)
        assert "cut short" in result.stderr or "damaged" in result.stderr


def test_another_graphs_words_are_noticed(bbos, speech, trigram, tmp_path):
    rows = [line.split() for line in (speech / "words.txt").read_text().splitlines()]
    words = [row[0] for row in rows]
    words[2:-3] = words[3:-3] + words[2:3]  # as if one word had left the lexicon
    (tmp_path / "words.txt").write_text("".join(f"{word} {i}\n" for i, word in enumerate(words)))
    models = "--old-lm", speech / "first-pass.arpa.gz", "--lm", trigram
    arguments = speech / "dev", "--words", tmp_path / "words.txt", *models, "-o", tmp_path / "out"
    assert "words.txt is not theirs" in bbos("rescore", *arguments, fails=True).stderr
    assert not (tmp_path / "out").exists()


def test_results_replace_earlier_ones_but_never_the_input(bbos, here):
    folder = here({"out/notes": "mine"})
    bbos("rescore", "ark", "--words", "words.txt", "--ctm", "--frame-shift", 0.01, "-o", "out")
    assert (folder / "out/hyp.ctm").read_text() == "u1 1 0.00 0.02 B 0.525\n"
    for source in ("out", "ark:gunzip -c out/lat.1.gz|"):
        result = bbos("rescore", source, "--words", "words.txt", "-o", "out", fails=True)
        assert "would be overwritten" in result.stderr
    bbos("rescore", "table", "-o", "out")
    names = {path.name for path in (folder / "out").glob("[!.]*")}
    assert names == {"notes", "hyp.txt", "nbest.tsv", "weights.json", "report.json"}


@pytest.mark.parametrize(
    "command",
    [
        "rescore ark --words words.txt -o .",
        "rescore kaldi --words words.txt --no-lattices -o kaldi",
        "rescore ark --words words.txt -o kaldi",
        "rescore table -o mine",
        "rescore table --tune earlier --tune-ref ref -o earlier",
        "rescore table --oracle earlier/hyp.txt -o earlier",
        "combine ref ref -o mine",
        "combine earlier ref -o earlier",
        "convert table --to nbest -o table",
        "convert kaldi --to kaldi -o kaldi/lat.1.gz",
        "convert ark:ark --to kaldi -o ark,scp:x,ark",
        "convert ark --words words.txt --to kaldi -o words.txt",
        "convert earlier --to espnet -o earlier",
        "convert u1.slf --to slf -o mine",
    ],
)
def test_no_input_and_no_file_of_the_users_is_overwritten(bbos, here, command):
    packed = gzip.compress(LATTICE.encode())
    folder = here({"kaldi/lat.1.gz": packed, "mine/hyp.txt": "u1 X\n", "mine/u1.lat.gz": "mine"})
    bbos("rescore", "u1.slf", "-o", "earlier")

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}

    before = contents()
    assert "would be overwritten" in bbos(*command.split(), fails=True).stderr
    assert contents() == before


def test_stale_results_stay_if_they_are_read_edited_or_outside(bbos, here):
    folder = here({})
    bbos("rescore", "u1.slf", "-n", 2, "--oracle", "ref", "-o", "out")
    record = folder / "out/.written.json"
    record.write_text(json.dumps([*json.loads(record.read_text()), "../ref", str(folder / "ark")]))
    os.utime(folder / "out/nbest.tsv", (0, record.stat().st_mtime + 1))
    bbos("rescore", "out/u1.lat.gz", "--no-lattices", "-o", "out")
    names = {path.name for path in (folder / "out").glob("[!.]*")}
    assert names == {"u1.lat.gz", "nbest.tsv", "hyp.txt", "weights.json", "report.json"}
    assert (folder / "ref").exists() and (folder / "ark").exists()


def test_a_rescored_folder_keeps_the_weight_of_its_extra_column(bbos, here):
    folder = here({"x": "utterance acoustic_score gpt_score text\nu1 -4 -9 B\nu1 -5 -1 A\n"})
    bbos("rescore", "x", "--weight", "gpt=1", "-o", "once")
    bbos("rescore", "once", "-o", "twice")
    assert (folder / "twice/hyp.txt").read_text() == "u1 A\n"
    for to in ("kaldi", "slf", "espnet"):  # which have no place for the column
        bbos("convert", "once", "--to", to, "-o", to)
        bbos("rescore", to, "-o", "twice")
        assert (folder / "twice/hyp.txt").read_text() == "u1 A\n"


def test_kaldi_printouts_beside_slf_are_named_and_passed_over(bbos, shared, tmp_path):
    result = bbos("rescore", shared / "lattices/ami", "-o", tmp_path)
    assert len(read_hypotheses(tmp_path / "hyp.txt")) == 10
    assert "kaldi-ids.txt.gz, kaldi-words.txt.gz" in result.stderr


def test_systems_outvote_each_others_errors(bbos, here):
    folder = here({"a": "u1 A B X\nu2 A\n", "b": "u2 A\nu1 A X C\n", "c": "u1 X B C\nu2 B\nu3 B\n"})
    assert "u3" in bbos("combine", "a", "b", "c", "-o", "out").stderr
    assert (folder / "out/hyp.txt").read_text() == "u1 A B C\nu2 A\nu3 B\n"
    bbos("combine", "a", "b", "c", "--weights", "1,1,3", "-o", "out")
    assert (folder / "out/hyp.txt").read_text() == "u1 X B C\nu2 B\nu3 B\n"
    bbos("combine", "a", "b", "--weights", "1", "-o", "out", fails=True)
    bbos("combine", "a", "out/hyp.txt", "-o", "out", fails=True)


def test_combination_averages_posteriors(bbos, here):
    folder = here({})
    for name, weight in (("x", 1), ("y", 2)):  # B leads by 1 nat and by half a nat
        bbos("rescore", "ark", "--words", "words.txt", "--lm-weight", weight, "-o", name)
    bbos("combine", "x", "y", "--ctm", "--frame-shift", 0.01, "-o", "out")
    expected = (1 / (1 + math.exp(-1)) + 1 / (1 + math.exp(-0.5))) / 2
    assert (folder / "out/hyp.ctm").read_text() == f"u1 1 0.00 0.02 B {expected:.3f}\n"


@pytest.mark.parametrize("scale", [0.01, 1, 300])
def test_tuning_finds_a_narrow_optimum_at_any_scale(bbos, here, scale):
    """A beats B by 1.5 × ln 10 in the LM, so only weights from 1.0 to 1.2 × `scale` are right."""
    gap = 1.5 * LN10 * scale
    rows = f"u1 0 B\nu1 {-gap} A\nu2 0 B\nu2 {-1.2 * gap} A\n"
    folder = here({"table": f"utterance score text\n{rows}", "ref": "u1 A\nu2 B\n"})
    bbos("rescore", "table", "--lm", "new", "--tune", "table", "--tune-ref", "ref", "-o", "out")
    assert count_errors(folder / "out/hyp.txt", folder / "ref") == 0
    assert scale < json.loads((folder / "out/weights.json").read_text())["lm_weight"] < 1.2 * scale


def test_tuning_prefers_the_middle_to_a_lucky_dip(bbos, here):
    """A broad valley lies around 2. A sliver at 2.87 is deeper, by one error in 39."""
    thresholds = [(1.1 + k / 10, "A") for k in range(10)] + [(2 + k / 10, "B") for k in range(9)]
    thresholds += [(2.85, "A")] * 10 + [(2.9, "B")] * 10
    rows = [f"u{i} 0 B\nu{i} {-1.5 * LN10 * at} A\n" for i, (at, _) in enumerate(thresholds)]
    said = "".join(f"u{i} {word}\n" for i, (_, word) in enumerate(thresholds))
    folder = here({"table": "utterance score text\n" + "".join(rows), "ref": said})
    bbos("rescore", "table", "--lm", "new", "--tune", "table", "--tune-ref", "ref", "-o", "out")
    assert 2 < json.loads((folder / "out/weights.json").read_text())["lm_weight"] < 2.8


def test_tuning_on_lattices_beats_the_grid_and_its_weights_are_reused(
    bbos, speech, trigram, tmp_path
):
    dev, old = speech / "dev", speech / "first-pass.arpa.gz"
    common = dev, "--words", speech / "words.txt", "--old-lm", old, "--lm", trigram, "--no-lattices"
    tuning, errors = ("--tune", dev, "--tune-ref", dev / "ref.txt"), {}
    for name, options in {
        "grid": [*tuning, "--tune-by", "grid", "--grid"],
        "search": tuning,
        "reused": ["--weights", tmp_path / "search/weights.json", "--nj", 1],
    }.items():
        bbos("rescore", *common, *options, "-o", tmp_path / name)
        errors[name] = count_errors(tmp_path / name / "hyp.txt", dev / "ref.txt")
    points = [count_errors(path, dev / "ref.txt") for path in tmp_path.glob("grid/penalty_*/*")]
    assert errors["reused"] == errors["search"] <= errors["grid"] == min(points)
    words = sum(map(len, read_hypotheses(dev / "ref.txt").values()))
    for name in ("grid", "search"):
        curve = json.loads((tmp_path / name / "tuning.json").read_text())["curve"]
        used = json.loads((tmp_path / name / "weights.json").read_text())
        (wer,) = (p["wer"] for p in curve if all(p[k] == used[k] for k in p.keys() - {"wer"}))
        assert wer == pytest.approx(100 * errors[name] / words)


def test_extra_scores_and_several_models_join_in(shared, trigram, tmp_path):
    dev = shared / "nbest/dev_other"
    job, said = dev / "logdir/output.1", read_hypotheses(dev / "ref.txt")
    heard = read_hypotheses(job / "1best_recog/text")
    (tmp_path / "ref").write_text("".join(f"{name} {' '.join(said[name])}\n" for name in heard))
    (tmp_path / "flat").write_text(unigram(THE=-1, A=-1, unk=-1))
    true_pairs = {pair for name in heard for pair in pairwise(said[name])}

    def knowing(sentences):  # on a scale of its own
        return [-1e3 * len(set(pairwise(s)) - true_pairs) for s in sentences]

    def tuned(*lms, **scores):
        development = Development(job, tmp_path / "ref")
        return rescore(job, tmp_path / "out", Rescorer(lms, scores=scores), tune=development)

    first_pass, alone, mixed = tuned(), tuned(trigram), tuned(tmp_path / "flat", trigram)
    assert first_pass.dev_wer - 0.3 > max(alone.dev_wer, mixed.dev_wer)
    assert mixed.weights.columns["lm1"] + mixed.weights.columns["lm2"] == pytest.approx(1, abs=0.01)
    helped = tuned(trigram, extra=knowing)
    assert helped.dev_wer < alone.dev_wer - 1.5
    words = sum(len(said[name]) for name in heard)
    assert count_errors(helped.hypotheses, tmp_path / "ref") == round(helped.dev_wer * words / 100)


def test_dask_workers_give_the_same_files(library, speech, trigram, tmp_path):
    distributed = library("distributed")
    rescorer = Rescorer([trigram], speech / "first-pass.arpa.gz", speech / "words.txt")
    rescore(speech / "dev", tmp_path / "here", rescorer, workers=Workers(1))
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.LocalCluster(host="127.0.0.1", **options) as cluster:
        workers = Workers(2, cluster.scheduler_address)
        rescore(speech / "dev", tmp_path / "there", rescorer, workers=workers)
    for name in ("hyp.txt", "lat.1.gz", "report.json"):
        assert (tmp_path / "here" / name).read_bytes() == (tmp_path / "there" / name).read_bytes()
