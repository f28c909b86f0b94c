"""Each stage works alone, and no option is ignored."""

import math

import pytest
from hypothesis import given

from bbos_asr.decode import Rescorer, Weights, rescore
from bbos_asr.errors import InputError
from tests.decode.toys import (
    ToyModel,
    all_paths,
    assert_same_paths,
    batches,
    graph_costs,
    load,
    read_hypotheses,
    unigram,
)

LN10 = math.log(10)


def test_the_old_lm_is_taken_out_with_no_new_one(bbos, here, engine):
    common = "rescore", "ark", "--words", "words.txt", "--engine", engine
    bbos(*common, "--old-lm", "old", "-o", "out")
    assert graph_costs("out") == pytest.approx({"A": 1 - 2 * LN10, "B": 1 - 2 * LN10}, abs=1e-4)
    bbos(*common, "--graph-costs", "drop", "-o", "out")
    assert graph_costs("out") == {"A": 0, "B": 0}


def test_sentence_scores_take_the_old_lms_place(here):
    """The old LM is all for B, by more than the scores are for A."""
    rows = f"u1 0 {5 * LN10} A\nu1 0 {1.5 * LN10} B\n"
    here({"old": unigram(A=-4, B=-0.5), "x": f"utterance acoustic_cost graph_cost text\n{rows}"})
    scores = {"neural": lambda sentences: [float(words == ["A"]) for words in sentences]}

    def best(**options):
        rescorer = Rescorer(scores=scores, **options)
        result = rescore("x", "out", rescorer, column_weights={"neural": 1})
        return read_hypotheses(result.hypotheses)["u1"]

    assert (best(), best(old_lm="old"), best(graph_costs="drop")) == (["B"], ["A"], ["A"])
    with pytest.raises((InputError, FileNotFoundError), match="absent"):
        best(old_lm="absent")


@given(batches)
def test_stages_one_after_another_equal_the_single_sweep(scratch, graphs):
    (scratch / "old").write_text(unigram(A=-1, B=-0.5, C=-2, D=-0.25))
    lattices, weights = load(graphs, scratch), Weights(2, 0, {"lm1": 1.0})
    rescorer = Rescorer([ToyModel(2)], scratch / "old")
    together, _ = rescorer(lattices, weights)
    apart, _ = rescorer.add_models(rescorer.take_out_old_lm(lattices, weights)[0], weights)
    for i in range(len(graphs)):
        found = (all_paths(each, i, weights.graph_cost(each.arcs)) for each in (apart, together))
        assert_same_paths(*found)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("rescore table --lm new --old-lm old", "no graph or LM costs"),
        ("rescore table --old-lm ref", "ref"),
        ("rescore u1.slf --beam 3", "convert --beam"),
        ("rescore u1.slf --max-arcs 3", "convert --beam"),
        ("rescore table --lm new --beam 3", "never pruned"),
        ("rescore table --unk-cost 3", "Give --lm"),
        ("rescore table --lm new --unk-cost 3", "has an unknown word"),
        ("rescore table --tune-by grid", "--tune-ref"),
        ("rescore table --grid-weights 1,2", "is for --grid"),
        ("rescore table --grid-penalties 1 --tune table --tune-ref ref", "is for --grid"),
        ("rescore table --splice --mbr", "Leave out --splice"),
        ("rescore table --frame-shift 0.03", "no times"),
        ("convert u1.slf --to nbest --no-compact", "Kaldi's formats"),
        ("convert ark --words words.txt --to nbest --frame-shift 0.03", "no times"),
        ("combine table ref --frame-shift 0.03", "--ctm"),
    ],
)
def test_an_option_that_could_do_nothing_is_refused(bbos, here, command, message):
    assert message in bbos(*command.split(), "-o", "out", fails=True).stderr
    assert not (here({}) / "out").exists()
