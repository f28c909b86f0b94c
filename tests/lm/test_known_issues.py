"""What users of other n-gram toolkits report, each under the thread that reports it."""

import json
import re

import numpy as np
import pytest

from bbos_asr.lm import load_model, perplexity, save_model, score_sentences, train_ngram
from bbos_asr.lm.fst.tables import kaldi_symbols
from tests.lm.references import (
    TOY_ARPA,
    Arpa,
    assert_sums_to_one,
    ngram_counts,
    save_lines,
    toy_text,
)


@pytest.fixture
def train(bbos, tmp_path):
    """`train(lines, *options)` gives the model's file and what the command logged."""

    def run(lines, *options, name="lm.arpa", fails=False):
        text = save_lines(tmp_path / "train.txt", lines)
        result = bbos("train", "kn", text, *options, "-o", tmp_path / name, fails=fails)
        return tmp_path / name, result.stderr

    return run


@pytest.fixture
def text(tmp_path):
    return save_lines(tmp_path / "test.txt", toy_text(30, seed=5))


def test_a_toy_corpus_trains_with_fallback_discounts(train):
    """kpu/kenlm#82, #95, #424"""
    arpa, log = train(["A B", "A B", "A C"])
    assert re.search("Warning: order 3 .* fallback", log)
    assert_sums_to_one(load_model(arpa), ["A B"])


def test_an_alphabet_without_singletons_trains(train, novel_lines):
    """kpu/kenlm#68, #136"""
    letters = [" ".join(re.sub("[^A-Z]", "", line)) for line in novel_lines[:2000]]
    arpa, log = train(letters)
    assert re.search("order 1: n1=0 .*\nWarning: order 1", log)
    assert_sums_to_one(load_model(arpa), letters)


def test_counts_train_and_must_be_complete(train):
    """kpu/kenlm#55, #203"""
    counts = [f"{' '.join(ngram)}\t{n}" for ngram, n in ngram_counts(["A B C"], 3).items()]
    assert (
        train(counts, "--counts")[0].read_text() == train(["A B C"], name="b.arpa")[0].read_text()
    )
    log = train([line for line in counts if line != "A B\t1"], "--counts", fails=True)[1]
    assert "train.txt:9: this n-gram's prefix or suffix has no line" in log


def test_discounts_and_counts_of_counts_are_printed(train):
    """kpu/kenlm#405"""
    log = train(["A B B C C C D D D D E"], "--order", 1)[1]
    assert "order 1: n1=3 n2=1 n3=1 n4=1, discounts D1=0.6 D2=0.2 D3+=0.6" in log


def test_any_arpa_files_mix_into_an_arpa_file(shared, bbos, kenlm_scores, tmp_path):
    """kpu/kenlm#191, #299, #146"""
    files = [shared / "arpa/cmu/turtle.lm", shared / "arpa/cmu/102.lm.gz"]
    bbos("mix", *files, "--weights", "1,1", "-o", tmp_path / "mixed.arpa")
    mixed = Arpa((tmp_path / "mixed.arpa").read_text())
    assert {word for file in files for word in load_model(file).vocabulary.words[1:]} < {
        *mixed.words
    }
    lines = mixed.wandering_sentences(9)
    found = kenlm_scores(tmp_path / "mixed.arpa", lines)
    assert found == pytest.approx(list(map(mixed.sentence, lines)), abs=1e-3)


def test_an_arpa_file_is_no_training_text(train):
    """kpu/kenlm#395"""
    arpa, log = train(["", *TOY_ARPA.splitlines()], fails=True)
    assert "train.txt:2: this is an ARPA model" in log
    assert not arpa.exists()


def test_linear_weights_are_given_or_tuned_and_printed(train, text, bbos, tmp_path):
    """kpu/kenlm#329, mitlm/mitlm#48"""
    good, poor = train(toy_text(), name="good")[0], train(toy_text(3), name="poor")[0]
    printed = bbos("mix", good, poor, "--weights", "3,1", "-o", tmp_path / "out").stdout
    assert printed == f"0.750000\t{good}\n0.250000\t{poor}\n"
    printed = bbos("mix", good, poor, "--dev", text, "-o", tmp_path / "out").stdout
    assert float(printed.split()[0]) > 0.8
    assert load_model(tmp_path / "out").weights[0] == pytest.approx(float(printed.split()[0]), 1e-5)


def test_the_signature_tells_unlike_vocabularies_apart(text):
    """kpu/kenlm#345"""
    settings = [("kn", 9), ("wb", 9), ("kn", 10)]
    models = [train_ngram(toy_text(), method, vocabulary_size=size) for method, size in settings]
    first, same, other = (perplexity(model, text).signature for model in models)
    assert first == same != other
    assert "oov:scored" in first


def test_on_one_vocabulary_less_text_looks_worse(train, any_data, novel_lines):
    """kpu/kenlm#67"""
    dev = any_data / "novels/dev.txt"
    less, more = (
        perplexity(
            load_model(train(novel_lines[:n], "--vocab", dev.with_name("vocab.txt"))[0]), dev
        )
        for n in (20, 2000)
    )
    assert (less.signature, less.oovs) == (more.signature, more.oovs)
    assert less.ppl > more.ppl


def test_both_perplexities_are_kenlm_s(train, text, bbos, oracle):
    """kpu/kenlm#181, #69, #377"""
    arpa = train(toy_text(words=20))[0]
    summary = oracle("query", "-v", "summary", arpa, input=text.read_bytes()).stdout
    expected = [float(line.split()[-1]) for line in summary.splitlines()[:4]]
    result = json.loads(bbos("ppl", arpa, text, "--json").stdout)
    found = [result[key] for key in ("ppl", "ppl_without_oovs", "oovs", "tokens")]
    assert found == pytest.approx(expected, rel=1e-5)
    assert re.match(
        r"30 sentences, \d+ tokens with </s>, \d+ OOVs\nlog10 .*\n.* with OOVs, .* without",
        bbos("ppl", arpa, text).stdout,
    )


def test_a_lax_file_is_written_strictly(toy_arpa, bbos, oracle):
    """kaldi-asr/kaldi#643"""
    clean = bbos("compile", toy_arpa, "-o", "-").stdout
    toy_arpa.write_text(TOY_ARPA.replace("=", "=   ").replace("\t", " ").replace("\n", " \n\n"))
    assert bbos("compile", toy_arpa, "-o", "-").stdout == clean
    assert clean.startswith(
        "\\data\\\nngram 1=5\nngram 2=4\nngram 3=2\n\n\\1-grams:\n-1.500000\t<unk>"
    )
    assert oracle("arpa2fst", "-", "-", input=clean.encode()).stdout


def test_a_missing_back_off_weight_is_zero(toy_arpa):
    """cmusphinx/sphinxbase#13, #14"""
    scores = score_sentences(load_model(toy_arpa), ["ÉTÉ A"])
    assert scores == pytest.approx([(-0.4 + -0.5) + -0.45 + (0 + -0.3 + -0.7)])


def test_header_counts_are_those_of_the_lines_written(shared, bbos):
    """cmusphinx/pocketsphinx#501, cmusphinx/sphinxbase#89"""
    written = bbos("compile", shared / "arpa/kaldi/missing_backoffs.arpa", "-o", "-").stdout
    lengths = list(map(len, Arpa(written).log10_probs))
    assert (
        re.findall(r"=(\d+)", written) == [str(lengths.count(k)) for k in (1, 2, 3)] == list("422")
    )


def test_a_unigram_model_works(train):
    """kpu/kenlm#171"""
    arpa = train(toy_text(), "--order", 1)[0]
    expected = Arpa(arpa.read_text()).sentence("W1 W2")
    assert score_sentences(load_model(arpa), ["W1 W2"]) == pytest.approx([expected])


def test_a_model_with_its_top_cut_off_is_explained(toy_arpa, text, bbos):
    """kpu/kenlm#380"""
    toy_arpa.write_text(TOY_ARPA.replace("ngram 3=2\n", "").split("\\3-grams")[0] + "\\end\\\n")
    error = bbos("ppl", toy_arpa, text, fails=True).stderr
    assert re.search(r"toy.arpa:13: .* Kneser-Ney .* retrain with --order 2", error)


def test_skipped_words_get_one_summary(toy_arpa, bbos, tmp_path):
    """alphacep/vosk-api#1660, k2-fsa/snowfall#60"""
    words = save_lines(tmp_path / "words.txt", ["<eps> 0", "<UNK> 1", "A 2", "#0 3"])
    (warning,) = bbos(
        "compile", toy_arpa, "--words", words, "-o", tmp_path / "G.fst"
    ).stderr.splitlines()
    assert f"1 words that words.txt lacks (ÉTÉ), which hold {100 * 10**-0.5:.3g}%" in warning


def test_a_lexicon_in_another_case_is_named(toy_arpa, bbos, tmp_path):
    """cmusphinx/pocketsphinx-android-demo#11"""
    words = save_lines(tmp_path / "words.txt", ["<eps> 0", "a 1", "été 2", "#0 3"])
    result = bbos("compile", toy_arpa, "--words", words, "-o", tmp_path / "G.fst", fails=True)
    assert "letter case" in result.stderr


def test_misplaced_markers_are_skipped_with_one_warning(toy_arpa, bbos):
    """kaldi-asr/kaldi#634"""
    clean = bbos("compile", toy_arpa, "-o", "-").stdout
    more = "-1\t<s> <s> A\n-1\t<s> <s> ÉTÉ\n-1\tA </s> A\n\\end"
    toy_arpa.write_text(TOY_ARPA.replace("3=2", "3=5").replace("\\end", more))
    result = bbos("compile", toy_arpa, "-o", "-")
    assert result.stdout == clean
    assert len(result.stderr.splitlines()) == 1
    assert "skipped 3 n-grams" in result.stderr


def test_every_route_gives_the_same_perplexity(train, text, bbos, tmp_path):
    """kaldi-asr/kaldi#2899"""
    arpa = train(toy_text(), "--order", 4)[0]
    for name in ("lm.native", "G.fst", "G.pt"):
        bbos("compile", arpa, "-o", tmp_path / name)
        found = perplexity(load_model(tmp_path / name), text).ppl
        assert found == pytest.approx(perplexity(load_model(arpa), text).ppl, rel=1e-6)


def k2_scores(library, path, symbols, lines):
    """The best path of each line, with the epsilon back-offs that k2 composes with."""
    k2, torch = library("k2"), library("torch")
    grammar = k2.Fsa.from_dict(torch.load(path))
    sentences = k2.linear_fsa([[symbols[word] for word in line.split()] for line in lines])
    paths = k2.top_sort(k2.connect(k2.intersect(grammar, sentences)))
    return paths.get_tot_scores(True, False).numpy() / np.log(10)


def test_an_epsilon_grammar_is_called_approximate_and_we_score_it_exactly(
    toy_arpa, library, bbos, tmp_path
):
    """k2-fsa/k2#803, #968"""
    toy_arpa.write_text(TOY_ARPA.replace("-0.2\t<s> A", "-3.2\t<s> A"))
    assert "approximate" in bbos("compile", toy_arpa, "-o", tmp_path / "G.pt").stderr
    symbols = kaldi_symbols(load_model(toy_arpa).vocabulary)
    assert score_sentences(load_model(tmp_path / "G.pt"), ["A ÉTÉ"]) == pytest.approx([-3.4])
    assert k2_scores(library, tmp_path / "G.pt", symbols, ["A ÉTÉ"])[0] > -3


def test_k2_composes_the_grammar_as_it_is_saved(toy_arpa, library, tmp_path):
    """k2-fsa/k2#874"""
    model, lines = load_model(toy_arpa), ["A ÉTÉ", "ÉTÉ ÉTÉ A"]
    save_model(model, tmp_path / "G.pt", symbols := kaldi_symbols(model.vocabulary))
    found = k2_scores(library, tmp_path / "G.pt", symbols, lines)
    assert found == pytest.approx(score_sentences(model, lines), abs=1e-5)
