"""G.fst and k2 grammars, against Kaldi and k2."""

import re

import numpy as np
import pytest

from bbos_asr.errors import InputError
from bbos_asr.io.symbols import write_symbols
from bbos_asr.lm import load_model, prune, read_symbols, save_model, score_sentences, train_ngram
from bbos_asr.lm.fst.tables import kaldi_symbols
from tests.lm.references import Arpa, save_lines, toy_text

MODELS = {
    "unigram": lambda: train_ngram(toy_text(), order=1),
    "trigram": lambda: train_ngram(toy_text()),
    "back-off 5-gram": lambda: train_ngram(toy_text(), "wb", 5, interpolate=False),
    "pruned": lambda: prune(train_ngram(toy_text(), order=4), max_ngrams=150),
}
FILES = ["cmu/turtle.lm", "kaldi/input.arpa", "kenlm/test_nounk.arpa"]


class Compiled:
    """One ARPA file, compiled by us and by Kaldi against a words.txt in no useful order."""

    def __init__(self, model, folder, bbos, oracle, without=()):
        self.arpa, self.words = folder / "lm.arpa", folder / "words.txt"
        self.ours, self.kaldi = folder / "G.fst", folder / "kaldi.fst"
        save_model(model, self.arpa)
        self.reference = Arpa(self.arpa.read_text())
        names = [word for word in [*self.reference.words, "#0", "EXTRA"] if word not in without]
        names = ["<eps>", *np.random.default_rng(0).permutation(names).tolist()]
        self.symbols = {name: label for label, name in enumerate(names)}
        write_symbols(self.symbols, self.words)
        bbos("compile", self.arpa, "--words", self.words, "-o", self.ours)
        table = f"--read-symbol-table={self.words}"
        oracle("arpa2fst", "--disambig-symbol=#0", table, self.arpa, self.kaldi)
        lines = self.reference.wandering_sentences()
        self.lines = [line for line in lines if set(line.split()) <= set(names)]
        self.log10_probs = list(map(self.reference.sentence, self.lines))


@pytest.fixture(scope="module", params=[*MODELS, *FILES, "words left out"])
def compiled(request, tmp_path_factory, bbos, oracle):
    if request.param in FILES:
        model = load_model(request.getfixturevalue("shared") / "arpa" / request.param)
    else:
        model = MODELS.get(request.param, MODELS["trigram"])()
    without = ["W4", "W13", "<unk>"] if request.param == "words left out" else []
    return Compiled(model, tmp_path_factory.mktemp("grammar"), bbos, oracle, without)


def walk(printed, symbols, lines):
    """The log10 probability of each line in `fstprint`'s text, with #0 as a failure arc."""
    arcs, rows = {}, [row.split() for row in printed.splitlines()]
    for row in rows:
        cost = float(row[-1]) if len(row) in (2, 5) else 0.0
        arcs[row[0], int(row[2]) if len(row) > 2 else "final"] = row[1:2], cost
    for line in lines:
        state, total = rows[0][0], 0.0
        for label in [*(symbols[word] for word in line.split()), "final"]:
            while (state, label) not in arcs:
                (state,), cost = arcs[state, symbols["#0"]]
                total += cost
            following, cost = arcs[state, label]
            state, total = "".join(following), total + cost
        yield -total / np.log(10)


def test_sentences_score_as_in_the_arpa_file_and_in_kaldi(compiled, oracle):
    for fst in (compiled.ours, compiled.kaldi):
        printed = oracle("fstprint", fst).stdout.decode()
        found = list(walk(printed, compiled.symbols, compiled.lines))
        np.testing.assert_allclose(found, compiled.log10_probs, atol=1e-4)


def test_fstisstochastic_prints_the_same_figures(compiled, oracle):
    ours, kaldi = (
        list(map(float, oracle("fstisstochastic", fst, check=False).stdout.split()))
        for fst in (compiled.ours, compiled.kaldi)
    )
    assert len(ours) == 2
    assert ours == pytest.approx(kaldi, abs=1e-5)


def test_openfst_finds_it_sorted_deterministic_and_connected(compiled, oracle):
    info = oracle("fstinfo", "--fst_verify_properties", compiled.ours).stdout.decode()
    for name in ("input label sorted", "input deterministic", "coaccessible"):
        assert re.search(rf"^{name} +y$", info, re.MULTILINE), name
    assert re.search(r"^# of input epsilons +0$", info, re.MULTILINE)


def test_it_composes_with_a_lexicon(compiled, oracle, tmp_path):
    """Each word is two phones. #0 passes through, as in Kaldi's L_disambig.fst."""
    labels = [label for word, label in compiled.symbols.items() if label and word != "#0"]
    arcs = [f"0 {n} {1 + n // 12} {n}\n{n} 0 {20 + n % 12} 0" for n in labels]
    lexicon = save_lines(tmp_path / "L.txt", [*arcs, f"0 0 99 {compiled.symbols['#0']}", "0"])
    data = oracle("fstcompile", lexicon).stdout
    (tmp_path / "L.fst").write_bytes(oracle("fstarcsort", "--sort_type=olabel", input=data).stdout)

    def stochasticity(grammar):
        data = oracle("fsttablecompose", tmp_path / "L.fst", grammar).stdout
        data = oracle("fstdeterminizestar", "--use-log=true", input=data).stdout
        return list(map(float, oracle("fstisstochastic", input=data, check=False).stdout.split()))

    ours = stochasticity(compiled.ours)
    assert np.isfinite(ours).sum() == 2
    assert ours == pytest.approx(stochasticity(compiled.kaldi), abs=2e-3)


def test_grammars_read_back(compiled, oracle, bbos, tmp_path):
    const, plain, named, fsa = (tmp_path / name for name in ("const", "plain", "named", "G.pt"))
    oracle("fstconvert", "--fst_type=const", compiled.kaldi, const)
    oracle("arpa2fst", f"--read-symbol-table={compiled.words}", compiled.arpa, plain)
    oracle("fstsymbols", f"--isymbols={compiled.words}", compiled.kaldi, named)
    bbos("compile", compiled.arpa, "--words", compiled.words, "-o", fsa)
    for path in (compiled.ours, compiled.kaldi, const, plain, named, fsa):
        grammar = load_model(path, None if path == named else compiled.symbols)
        found = score_sentences(grammar, compiled.lines)
        np.testing.assert_allclose(found, compiled.log10_probs, atol=1e-4, err_msg=path.name)


@pytest.mark.parametrize("options", [[], ["--keep-backoff-symbol"]], ids=str)
def test_k2_loads_it_arc_sorted(compiled, options, library, bbos, tmp_path):
    k2, torch = library("k2"), library("torch")
    bbos("compile", compiled.arpa, "--words", compiled.words, *options, "-o", tmp_path / "G.pt")
    fsa = k2.Fsa.from_dict(torch.load(tmp_path / "G.pt"))
    assert fsa.properties & k2.fsa_properties.ARC_SORTED
    assert (compiled.symbols["#0"] in fsa.labels) == bool(options and compiled.reference.order > 1)
    assert compiled.symbols["#0"] not in getattr(fsa, "aux_labels", [])


def test_a_grammar_without_a_table_gets_one_beside_it(toy_arpa, bbos, tmp_path):
    bbos("compile", toy_arpa, "-o", tmp_path / "G.fst")
    symbols = read_symbols(tmp_path / "G.words.txt")
    assert list(symbols) == ["<eps>", "<unk>", "A", "ÉTÉ", "#0", "<s>", "</s>"]
    assert score_sentences(load_model(tmp_path / "G.fst"), ["A ÉTÉ"]) == pytest.approx([-0.4])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("<eps> 0\nA 1\n", "no #0"),
        ("<eps> 0\nX 1\n#0 2\n", "none of the model's words"),
        ("<eps> 0\nA 1\nÉTÉ 1\n", "words.txt:3: "),
        ("A\nÉTÉ\n", "words.txt:1: expected a word and its id"),
        ("A -1\n", "expected a word and its id"),
        ("A 2000000000\n", "Renumber"),
        ("\n", "empty"),
    ],
)
def test_a_bad_table_is_refused(table, message, toy_arpa, bbos, tmp_path):
    (tmp_path / "words.txt").write_text(table)
    options = ["--words", tmp_path / "words.txt", "-o", tmp_path / "G.fst"]
    assert message in bbos("compile", toy_arpa, *options, fails=True).stderr
    assert not (tmp_path / "G.fst").exists()


def test_an_fst_needs_its_own_table_and_a_back_off_shape(toy_arpa, oracle, tmp_path):
    model = load_model(toy_arpa)
    save_model(model, tmp_path / "G.fst", symbols := kaldi_symbols(model.vocabulary))
    with pytest.raises(InputError, match="--words"):
        load_model(tmp_path / "G.fst")
    with pytest.raises(InputError, match="label 3 is not in"):
        load_model(tmp_path / "G.fst", {w: label for w, label in symbols.items() if label != 3})
    for arcs in ("0 1 2 2\n0 0 2 2\n1\n", "0 1 4 0\n1 0 4 0\n1\n"):
        (tmp_path / "odd.fst").write_bytes(oracle("fstcompile", input=arcs.encode()).stdout)
        with pytest.raises(InputError, match="no back-off grammar"):
            load_model(tmp_path / "odd.fst", symbols)
