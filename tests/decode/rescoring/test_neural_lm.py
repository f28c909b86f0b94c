"""`rescore --neural-lm`, with a tiny model whose scores the tests work out for themselves."""

import csv
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from bbos_asr.decode import (
    NeuralLm,
    Rescorer,
    Weights,
    list_entries,
    nbest_paths,
    read_lattices,
    rescore,
)
from bbos_asr.decode.pretrained import lm as lm_module
from tests.decode.pretrained.tiny import log_prob, save_causal_lm
from tests.decode.toys import read_hypotheses, unigram

SLF = """VERSION=1.0
lmscale=1
N=2 L=3
I=0 t=0
I=1 t=1
J=0 S=0 E=1 W=A a=0 l=-90
J=1 S=0 E=1 W=B a=-1 l=-1
J=2 S=0 E=1 W=C a=-2 l=-1
"""

pytestmark = pytest.mark.usefixtures("own_cache")


@pytest.fixture(scope="module")
def model(tmp_path_factory, library):
    """A model's folder, and its cost of a text."""
    library("transformers")
    plain = save_causal_lm(folder := tmp_path_factory.mktemp("lm"))
    return folder, lambda text: -log_prob(*plain, text)


def table(*rows):
    return "".join(
        "\t".join(map(str, row)) + "\n" for row in [("utterance", "cost", "text"), *rows]
    )


def neural_costs(folder):
    with Path(folder, "nbest.tsv").open() as stream:
        rows = csv.DictReader(stream, delimiter="\t")
        return {row["text"]: float(row["neural_cost"]) for row in rows}


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        ([], {"THE CAT": "The cat.", "THE CAP": "The cap."}),
        (["--normalize", "none"], {"THE CAT": "THE CAT", "THE CAP": "THE CAP"}),
        ([], {"Yes, it's $5.": "Yes, it's $5.", "yes it's $9": "yes it's $9"}),
    ],
)
def test_the_column_holds_the_cost_of_the_text_as_shown(bbos, here, model, options, shown):
    folder, cost = model
    here({"x.tsv": table(*(("u1", 0, text) for text in shown))})
    bbos("rescore", "x.tsv", "--neural-lm", folder, *options, "-o", "out")
    expected = {text: cost(each) for text, each in shown.items()}
    assert neural_costs("out") == pytest.approx(expected, abs=2e-3)
    assert read_hypotheses(Path("out/hyp.txt"))["u1"] == min(expected, key=expected.get).split()


def test_tuning_finds_the_weight_and_loads_the_model_once(bbos, here, model, monkeypatch):
    """In each list the first pass prefers, by far, the entry that the model likes less."""
    folder, cost = model
    pairs = [sorted([f"{w} A", f"{w} B"], key=lambda t: cost(f"{t.capitalize()}.")) for w in "CDEF"]
    rows = [(f"u{n}", 50 - 50 * k, t) for n, pair in enumerate(pairs) for k, t in enumerate(pair)]
    said = "".join(f"u{n} {pair[0]}\n" for n, pair in enumerate(pairs))
    here({"x.tsv": table(*rows), "y.tsv": table(("v", 0, "NEW")), "said": said})
    loads, network = [], lm_module.CausalNetwork
    monkeypatch.setattr(lm_module, "CausalNetwork", lambda *a: loads.append(a) or network(*a))

    tuning = "--tune", "x.tsv", "--tune-ref", "said"
    bbos("rescore", "y.tsv", "--neural-lm", folder, *tuning, "-o", "tuned")
    weights = "--weights", "tuned/weights.json"
    bbos("rescore", "x.tsv", "--neural-lm", folder, *weights, "-o", "out")
    assert Path("out/hyp.txt").read_text() == said and len(loads) == 1
    bbos("rescore", "x.tsv", "--neural-lm", folder, "-o", "out")
    assert Path("out/hyp.txt").read_text() != said


def kept_costs(folder):
    [lattices] = read_lattices(folder)
    paths = nbest_paths(lattices, lattices.arcs.graph_cost, 9)
    costs = paths.total(lattices.arcs.graph_cost)
    return {words[0]: cost for words, cost in zip(paths.sentences(), costs, strict=True)}


def test_a_lattices_n_best_get_the_score_in_their_lm_cost(bbos, here, model):
    folder, cost = model
    here({"u1.slf": SLF, "likes-a": unigram(A=-0.1, B=-9, C=-0.1)})
    common = "rescore", "u1.slf", "--neural-lm", folder, "--neural-nbest", 2, "-o", "out"
    bbos(*common)
    expected = {word: 1 + 0.5 * cost(f"{word}.") for word in "BC"}
    assert kept_costs("out") == pytest.approx(expected, abs=2e-3)
    bbos(*common, "--lm", "likes-a")
    assert kept_costs("out").keys() == {"A", "C"}


def test_in_the_old_lms_place_it_has_the_whole_weight_and_that_lms_n_best(bbos, here, model):
    folder, cost = model
    here({"u1.slf": SLF})
    options = "--graph-costs", "drop", "--neural-nbest", 2
    bbos("rescore", "u1.slf", "--neural-lm", folder, *options, "-o", "out")
    assert kept_costs("out") == pytest.approx({w: cost(f"{w}.") for w in "BC"}, abs=2e-3)


def test_weight_that_moves_to_the_neural_lm_still_guides_the_n_best(here, model):
    here({"u1.slf": SLF.replace("l=-90", "l=-9")})
    weights = Weights(0.01, 0, {"neural": 100.0})
    lists, _ = NeuralLm(model[0], nbest=1)(next(read_lattices("u1.slf")), weights)
    assert list_entries(lists).sentences() == [["B"]]


def test_a_second_run_imports_no_torch_and_a_new_model_is_run_again(bbos, here, library):
    library("transformers")
    save_causal_lm(here({"x.tsv": table(("u1", 0, "A B"))}) / "lm")
    command = "rescore", "x.tsv", "--neural-lm", "lm", "-o"
    bbos(*command, "first")
    again = [sys.executable, "-X", "importtime", "-m", "bbos_asr", *command, "second"]
    assert " torch\n" not in subprocess.run(again, capture_output=True, text=True).stderr
    assert neural_costs("second") == neural_costs("first")
    plain = save_causal_lm(Path("lm"), seed=1)
    bbos(*command, "third")
    assert neural_costs("third") == pytest.approx({"A B": -log_prob(*plain, "A b.")}, abs=2e-3)


def test_from_python_with_an_empty_list_of_other_models(here, model):
    here({"x.tsv": table(("u1", 0, "A"))})
    rescore("x.tsv", "out", Rescorer([], neural_lm=NeuralLm(model[0])))
    assert neural_costs("out") == pytest.approx({"A": model[1]("A.")}, abs=2e-3)


def test_the_stage_pickles_for_a_worker_in_another_folder(here, model, monkeypatch):
    [lists] = read_lattices(here({"x.tsv": table(("u1", 0, "A"))}) / "x.tsv")
    monkeypatch.chdir(model[0].parent)
    sent = pickle.dumps(NeuralLm(model[0].name))
    monkeypatch.chdir(model[0])
    scored, _ = pickle.loads(sent)(lists, Weights(1))
    assert scored.arcs.costs["neural"].sum() == pytest.approx(model[1]("A."), abs=2e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--neural-nbest 5", "--neural-lm"),
        ("--neural-lm ./absent/lm", "this is no folder"),
        ("--neural-lm MODEL --device gpu", "cannot use the device gpu"),
    ],
)
def test_a_mistake_gets_one_message(bbos, here, model, options, message):
    options = [model[0] if each == "MODEL" else each for each in options.split()]
    assert message in bbos("rescore", "table", *options, "-o", "out", fails=True).stderr
    assert not Path("out/hyp.txt").exists()
