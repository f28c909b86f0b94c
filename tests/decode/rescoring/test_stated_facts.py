"""What an input is gets decided once, by its format or an option, and is carried along."""

import json
import math

import pytest

from bbos_asr.decode import System, Weights, convert, read_lattices
from bbos_asr.decode.formats.unsorted import BATCH_ARCS
from tests.decode.toys import LATTICE, read_all, read_hypotheses, unigram


def table(shift, name="u"):
    """B leads by 2 nats, and the LM's 3.5 for A outweigh that only from a weight of 0.58 on."""
    return f"utterance score text\n{name} {shift} B\n{name} {shift - 2} A\n"


def origin_of(source, words=None, **stated):
    return next(read_lattices(source, words, **stated)).origin


@pytest.mark.parametrize("shift", [0, -5, -5000, 300])
def test_a_constant_added_to_every_score_changes_nothing(bbos, here, shift):
    folder = here({"table": table(shift)})
    result = bbos("rescore", "table", "--lm", "new", "-o", "out")
    assert read_hypotheses(folder / "out/hyp.txt") == {"u": ["B"]}
    assert "LM weight 0.3" in result.stdout and "end-to-end system" in result.stderr
    bbos("rescore", "table", "--lm", "new", "--system", "hybrid", "-o", "out")
    assert read_hypotheses(folder / "out/hyp.txt") == {"u": ["A"]}


def test_one_hard_utterance_does_not_speak_for_a_folder(bbos, here):
    folder = here({"lists/1.tsv": table(-900, "hard"), "lists/2.tsv": table(-1, "easy")})
    bbos("rescore", "lists", "--lm", "new", "-o", "out")
    assert read_hypotheses(folder / "out/hyp.txt") == {"hard": ["B"], "easy": ["B"]}


def test_graph_costs_in_any_table_make_the_whole_input_hybrid(here):
    header = "utterance acoustic_cost graph_cost text\n"
    here({"lists/1.tsv": header + "u1 1 0 A\n", "lists/2.tsv": header + "u2 1 0 A\nu3 1 2 B\n"})
    assert {batch.origin.system for batch in read_lattices("lists")} == {System.HYBRID}
    assert origin_of("lists/1.tsv").system == System.END_TO_END


def test_lists_with_lm_costs_alone_ask_for_their_weight(bbos, here):
    folder = here({"x": "utterance acoustic_cost lm_cost text\nu1 0 3 B\nu1 2 1 A\n"})
    assert "--system" in bbos("rescore", "x", "-o", "out", fails=True).stderr
    for options, best in [
        ("--system hybrid", "A"),
        ("--system end-to-end", "B"),
        ("--lm-weight 2", "A"),
        ("--tune x --tune-ref ref", "A"),
    ]:
        bbos("rescore", "x", *options.split(), "-o", "out")
        assert read_hypotheses(folder / "out/hyp.txt") == {"u1": [best]}


@pytest.mark.parametrize("to", ["kaldi", "kaldi-text", "slf", "k2", "nbest", "espnet"])
def test_convert_and_rescore_carry_the_system(bbos, here, to):
    folder = here({"table": table(-900)})
    bbos("convert", "table", "--to", to, "-o", "converted")
    bbos("rescore", "converted", "--lm", "new", "-o", "out")
    assert read_hypotheses(folder / "out/hyp.txt") == {"u": ["B"]}
    for source in ("converted", "out", next(folder.glob("out/*lat*"), "out/nbest.tsv")):
        origin = origin_of(source, "words.txt")
        assert (origin.system, origin.lm_weight) == (System.END_TO_END, 0.3)
        assert origin.open_vocabulary


@pytest.mark.parametrize("to", ["kaldi", "slf", "k2", "nbest"])
def test_convert_carries_what_options_stated(here, to):
    convert("u1.slf", "out", to, system="ctc", lm_weight=2.5, word_penalty=0.5)
    origin = origin_of("out")
    assert (origin.system, origin.weights) == (System.CTC, Weights(2.5, 0.5))
    convert("ark", "out", to, words="words.txt")  # the report of the run before must not stay
    assert (origin_of("out", "words.txt").system, origin_of("out").lm_weight) == ("hybrid", 10)


def test_a_total_score_is_known_to_hold_its_lm(bbos, here):
    bbos("convert", "ark", "--words", "words.txt", "--to", "espnet", "-o", "totals")
    result = bbos("rescore", "totals", "--lm", "new", "-o", "out", fails=True)
    assert "counted on top" in result.stderr


@pytest.mark.parametrize(
    ("system", "lm_weight", "nats"),
    [("hybrid", 4, 0.25), ("hybrid", 0.5, 2), ("end-to-end", 4, 1), ("ctc", 0.5, 1)],
)
def test_the_system_says_what_a_nat_is(bbos, here, system, lm_weight, nats):
    options = "--system", system, "--lm-weight", lm_weight, "--ctm", "--frame-shift", 0.01
    bbos("rescore", "ark", "--words", "words.txt", *options, "-o", "out")
    confidence = float((here({}) / "out/hyp.ctm").read_text().split()[-1])
    assert confidence == pytest.approx(1 / (1 + math.exp(-nats)), abs=1e-3)


def test_a_folder_of_the_first_release_scores_as_it_did(bbos, here):
    rows = "utterance\tacoustic_cost\tgraph_cost\tlm_cost\ttext\nu1\t4\t0\t9\tB\nu1\t5\t0\t2\tA\n"
    weights = {"lm_weight": 0.2, "word_penalty": 1.0, "columns": {"lm1": 1.0}, "splice": False}
    report = json.dumps({"utterances": 1})
    folder = here({"v1/nbest.tsv": rows, "v1/weights.json": json.dumps(weights)})
    here({"v1/report.json": report})
    assert "LM weight 0.2, word penalty 1" in bbos("rescore", "v1", "-o", "out").stdout
    assert read_hypotheses(folder / "out/hyp.txt") == {"u1": ["A"]}
    assert origin_of("v1").system == System.END_TO_END


def test_damaged_facts_are_refused(bbos, here):
    here({"table.report.json": '{"recogniser": {"system": "other"}}'})
    assert "table.report.json" in bbos("rescore", "table", "-o", "out", fails=True).stderr


@pytest.mark.parametrize("sizes", [(1000, 1000, 1000), (1,) * 900 + (3,), (2,)])
def test_lists_without_alignments_are_known_wherever_the_first_batch_ends(here, sizes):
    length = BATCH_ARCS // 800
    path = "".join(f"{i} {i + 1} 1 1,1,\n" for i in range(length)) + f"{length}\n\n"
    keys = (f"u{i}-{rank + 1}\n" for i, size in enumerate(sizes) for rank in range(size))
    here({"lists": path.join(keys) + path})
    lists = read_all("lists", "words.txt")
    assert lists.are_lists and lists.ids == [f"u{i}" for i in range(len(sizes))]
    assert len(lists.arcs) == sum(sizes) * (length + 1)


def test_an_archive_has_words_or_ids_throughout(bbos, here):
    long = "".join(f"{i} {i + 1} 1\n" for i in range(BATCH_ARCS)) + f"{BATCH_ARCS}\n\n"
    here({"x": f"u1\n{long}u2\n0 1 A\n1\n\n"})
    result = bbos("rescore", "x", "--words", "words.txt", "-o", "out", fails=True)
    assert "earlier ones only numbers" in result.stderr


def weights_used(folder):
    return json.loads((folder / "out/weights.json").read_text())


@pytest.mark.parametrize("source", ["table", "penalised.slf"])
def test_typing_a_default_weight_changes_nothing(bbos, here, source):
    slf = "lmscale=4 wdpenalty=-2\n" + (here({}) / "u1.slf").read_text()
    folder = here({"open": unigram(A=-0.5, B=-4, unk=-1), "penalised.slf": slf})
    bbos("rescore", source, "--lm", "open", "-o", "out")
    default = weights_used(folder)
    assert default["word_penalty"] or any(w for n, w in default["columns"].items() if n != "lm1")
    for option, name in (("--lm-weight", "lm_weight"), ("--word-penalty", "word_penalty")):
        for value in (default[name], 7):
            bbos("rescore", source, "--lm", "open", option, value, "-o", "out")
            assert weights_used(folder) == default | {name: value}


def test_a_tuned_folder_keeps_all_of_its_weights(bbos, here):
    folder = here({})
    tuned = "--word-penalty", 2, "--weight", "unigram=-0.4", "--weight", "oov=3"
    bbos("rescore", "table", "--lm", "new", *tuned, "-o", "out")
    weights, costs = weights_used(folder), (folder / "out/nbest.tsv").read_text()
    (folder / "out").rename("tuned")
    bbos("rescore", "tuned", "-o", "decoded")
    bbos("convert", "decoded", "--to", "nbest", "-o", "copy")
    for source in ("tuned", "decoded", "copy"):
        bbos("rescore", source, "--lm", "new", "-o", "out")
        assert weights_used(folder) == weights
        assert (folder / "out/nbest.tsv").read_text() == costs


def test_a_folders_oov_weight_follows_the_new_models_vocabulary(bbos, here):
    folder = here({"open": unigram(A=-0.5, B=-4, unk=-1)})
    for tuned in (0, -2):
        bbos("rescore", "u1.slf", "--lm", "new", "--weight", f"oov={tuned}", "-o", "first")
        bbos("rescore", "first", "--lm", "open", "-o", "out")
        expected = tuned + 3 * math.log(10) + 3
        assert weights_used(folder)["columns"]["oov"] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("files", "options", "seconds"),
    [
        ({}, "--frame-shift 0.03", "0.06"),
        ({"exp/frame_subsampling_factor": "3\n", "exp/final.mdl": ""}, "", "0.06"),
        ({"exp/frame_shift": "0.04\n"}, "", "0.08"),
        ({"exp/final.mdl": ""}, "", "0.02"),
    ],
)
def test_times_follow_the_stated_frame_shift(bbos, here, files, options, seconds):
    folder = here(files | {"exp/decode/lattices": LATTICE})
    given = "exp/decode", "--words", "words.txt", *options.split()
    bbos("rescore", *given, "-o", "rescored")
    for to in ("kaldi", "slf", "k2"):
        bbos("convert", *given, "--to", to, "-o", to)
    for source in ("rescored", "kaldi", "slf", "k2"):
        bbos("rescore", source, "--words", "words.txt", "--ctm", "-o", "out")
        assert (folder / "out/hyp.ctm").read_text().split()[2:4] == ["0.00", seconds]


def test_a_chain_models_times_are_true_or_absent(bbos, shared, tmp_path):
    """The SLF files have the same lattices in seconds, but count a pause with the word before."""
    ami, options = shared / "lattices/ami", ["--lm-weight", 1, "--ctm", "-o"]
    archive = ami / "kaldi-words.txt.gz"
    assert "--frame-shift" in bbos("rescore", archive, *options, tmp_path, fails=True).stderr
    bbos("rescore", archive, "--frame-shift", 0.03, *options, tmp_path / "kaldi")
    bbos("rescore", ami, *options, tmp_path / "slf")
    ours, theirs = (
        [float(line.split()[2]) for line in path.read_text().splitlines()]
        for path in (tmp_path / "kaldi/hyp.ctm", tmp_path / "slf/hyp.ctm")
    )
    assert ours == pytest.approx(theirs, abs=0.011)
    bbos("convert", archive, "--to", "slf", "-o", tmp_path / "timeless")
    assert not read_all(tmp_path / "timeless", None).arcs.frames.any()


@pytest.mark.parametrize(
    "arcs",
    [
        "0 1 A 0,0,1_1_1_1\n1 2 B 0,0,\n2\n",
        "0 1 A 0,0,1_1\n1 2 B 0,0,1\n2 0,0,1\n",
        "0 1 5 A 0,0\n1 2 5 <eps> 0,0\n2\n",
    ],
    ids=["a word without frames", "frames after the last arc", "an arc a frame"],
)
def test_lattices_that_are_not_word_aligned_get_no_ctm(bbos, here, arcs):
    here({"x": f"u1\n{arcs}\n"})
    for command in (["rescore", "x"], ["combine", "x", "x"]):
        result = bbos(*command, "--ctm", "--frame-shift", 0.01, "-o", "out", fails=True)
        assert "lattice-align-words" in result.stderr


def test_systems_with_different_frames_combine_in_seconds(bbos, here):
    folder = here({"fine": LATTICE.replace("_", "_1_1_1_1_")})
    for name, shift in (("ark", 0.03), ("fine", 0.01)):
        bbos("rescore", name, "--words", "words.txt", "--frame-shift", shift, "-o", f"{name}.out")
    bbos("combine", "ark.out", "fine.out", "--ctm", "-o", "out")
    assert (folder / "out/hyp.ctm").read_text() == "u1 1 0.00 0.06 B 0.525\n"


def test_an_lm_does_not_reward_a_formatted_entry_for_stopping_early(bbos, here):
    rows = "u1\t-1\tThe cat sat, the cat sat.\nu1\t-1.5\tThe cat sat.\n"
    folder = here({"x": f"utterance\tscore\ttext\n{rows}", "lm": unigram(THE=-2, CAT=-2, SAT=-2)})
    bbos("rescore", "x", "--lm", "lm", "-o", "out")
    assert (folder / "out/hyp.txt").read_text() == "u1 The cat sat, the cat sat.\n"
