"""Grammars as arpa2fst and icefall really keep them."""

import itertools
import random

import numpy as np
import pytest

from bbos_asr.errors import InputError
from bbos_asr.io.symbols import write_symbols
from bbos_asr.lm import load_grammar, load_model, save_model, score_sentences, train_ngram
from bbos_asr.lm.fst.epsilon import EpsilonGrammar
from bbos_asr.lm.fst.tables import kaldi_symbols
from tests.lm.references import TOY_ARPA, toy_text

LINES = ["A ÉTÉ", "ÉTÉ ÉTÉ A", "A A"]


@pytest.fixture
def arpa2fst(oracle, tmp_path):
    """`arpa2fst(arpa)` is Kaldi's G.fst of the file, and its table."""

    def run(arpa, *options):
        symbols = kaldi_symbols(load_model(arpa).vocabulary)
        write_symbols(symbols, words := tmp_path / "table.txt")
        options = options or ["--disambig-symbol=#0"]
        oracle("arpa2fst", *options, f"--read-symbol-table={words}", arpa, tmp_path / "kaldi.fst")
        return tmp_path / "kaldi.fst", symbols

    return run


@pytest.mark.parametrize("line", ["-1.5\t<unk>", "-0.45\tÉTÉ A", "-0.5\tÉTÉ\t-0.2"])
def test_an_infinite_cost_reads_as_in_the_arpa_file(line, toy_arpa, arpa2fst):
    number = line.split("\t")[-1 if line.count("\t") == 2 else 0]
    toy_arpa.write_text(TOY_ARPA.replace(line, line.replace(number, "-inf")))
    lines = [*LINES, "OTHER"]
    found = score_sentences(load_model(*arpa2fst(toy_arpa)), lines)
    assert min(found) < -99
    assert found == pytest.approx(score_sentences(load_model(toy_arpa), lines), abs=1e-4)


def without_some_lines(text, seed):
    """An ARPA file with a third of its middle orders' lines gone, and the rest shuffled."""
    draw = random.Random(seed)
    sections = [section.splitlines() for section in text.strip().split("\n\n")[1:-1]]
    header, body = ["\\data\\"], []
    for order, (title, *lines) in enumerate(sections, 1):
        share = 0.67 if 1 < order < len(sections) else 1
        lines = draw.sample(lines, int(share * len(lines)))
        header.append(f"ngram {order}={len(lines)}")
        body += ["", title, *lines]
    return "\n".join([*header, *body, "", "\\end\\", ""])


@pytest.mark.parametrize(("order", "seed"), list(itertools.product([3, 4, 5], range(2))))
def test_an_old_lm_leaves_out_what_arpa2fst_skips(order, seed, arpa2fst, tmp_path):
    lines, arpa = toy_text(60, words=8, seed=seed), tmp_path / "lm.arpa"
    save_model(train_ngram(lines, order=order), arpa)
    arpa.write_text(without_some_lines(arpa.read_text(), seed))
    kaldi = load_grammar(*arpa2fst(arpa))
    assert not np.allclose(score_sentences(load_model(arpa), lines), score_sentences(kaldi, lines))
    found, expected = (
        score_sentences(EpsilonGrammar(grammar), lines) for grammar in (load_grammar(arpa), kaldi)
    )
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_grammar_with_arcs_for_the_markers_compiles_for_k2(toy_arpa, arpa2fst, tmp_path):
    fst, symbols = arpa2fst(toy_arpa, "--keep-symbols=false")
    del symbols["<unk>"]
    save_model(load_model(fst, symbols | {"<unk>": 1}), tmp_path / "G.pt", symbols)
    grammar = load_model(tmp_path / "G.pt", symbols)
    assert not grammar.words_on_arcs()[0]
    expected = score_sentences(load_model(toy_arpa), LINES)
    assert score_sentences(grammar, LINES) == pytest.approx(expected, abs=1e-5)


def test_icefalls_rescoring_grammar_opens(toy_arpa, arpa2fst, oracle, library, tmp_path):
    k2, torch = library("k2"), library("torch")
    fst, symbols = arpa2fst(toy_arpa)
    fsa = k2.Fsa.from_openfst(oracle("fstprint", fst).stdout.decode(), acceptor=False)
    del fsa.aux_labels
    fsa.labels = torch.where(fsa.labels >= symbols["#0"], torch.zeros_like(fsa.labels), fsa.labels)
    torch.save(k2.arc_sort(k2.Fsa.from_fsas([fsa])).as_dict(), tmp_path / "G_4_gram.pt")
    found = score_sentences(load_model(tmp_path / "G_4_gram.pt", symbols), LINES)
    assert found == pytest.approx(score_sentences(load_model(toy_arpa), LINES), abs=1e-5)
    torch.save(k2.Fsa.from_fsas([fsa, fsa]).as_dict(), tmp_path / "two.pt")
    with pytest.raises(InputError, match="holds 2 FSAs"):
        load_model(tmp_path / "two.pt", symbols)


def test_ours_rescores_a_whole_lattice_as_icefall_does_it(toy_arpa, library, tmp_path):
    k2, torch = library("k2"), library("torch")
    model = load_model(toy_arpa)
    save_model(model, tmp_path / "G_4_gram.pt", symbols := kaldi_symbols(model.vocabulary))
    grammar = k2.Fsa.from_dict(torch.load(tmp_path / "G_4_gram.pt"))
    grammar = k2.arc_sort(k2.add_epsilon_self_loops(grammar))
    assert grammar.shape == (1, None, None)
    lattices = k2.linear_fsa([[symbols[word] for word in line.split()] for line in LINES])
    lattices.aux_labels = lattices.labels.clone()
    rescored = k2.intersect_device(
        grammar,
        k2.add_epsilon_self_loops(lattices),
        torch.zeros(len(LINES), dtype=torch.int32),
        sorted_match_a=True,
    )
    rescored = k2.top_sort(k2.connect(k2.remove_epsilon_self_loops(rescored)))
    found = rescored.get_tot_scores(True, False).numpy() / np.log(10)
    assert found == pytest.approx(score_sentences(model, LINES), abs=1e-5)
