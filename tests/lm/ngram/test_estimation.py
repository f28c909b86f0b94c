"""Training, against KenLM, OpenGrm and the literal formulae."""

import json
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bbos_asr.errors import InputError
from bbos_asr.lm import Vocabulary, load_model, perplexity, save_model, train_ngram
from bbos_asr.lm.estimation.smoothing import weighted_counts
from bbos_asr.parallel import Workers
from tests.lm.references import (
    Arpa,
    Smoothed,
    assert_sums_to_one,
    count_chances,
    distribution,
    ngram_counts,
    save_lines,
    toy_text,
)

TEXT = toy_text()
FORMS = [("kn", True), ("wb", True), ("wb", False)]


def assert_literal(model, literal, lines):
    targets = [word for word in model.vocabulary.words if word != "<s>"]
    for line in [*lines[:8], *toy_text(4, seed=9)]:
        words = [word if word in model.vocabulary else "<unk>" for word in line.split()]
        for length in range(len(words) + 1):
            expected = literal.probs(["<s>", *words[:length]][::-1], targets)
            found = np.delete(distribution(model, words[:length]), 1)
            np.testing.assert_allclose(found, expected, rtol=3e-5)


def assert_same(model, other, tolerance=0.0):
    assert model.vocabulary == other.vocabulary
    for ours, theirs in zip(model.trie, other.trie, strict=True):
        np.testing.assert_array_equal(ours, theirs)
    np.testing.assert_allclose(model.log10_prob, other.log10_prob, rtol=0, atol=tolerance)
    np.testing.assert_allclose(model.log10_backoff, other.log10_backoff, rtol=0, atol=tolerance)


def by_words(model, order, vocabulary):
    """One order's n-grams in another vocabulary's ids, sorted, with both of their weights."""
    rows = vocabulary.ids(model.vocabulary.words)[model.trie.rows(order)]
    nodes = model.trie.nodes_of(order)[0] + np.lexsort(rows.T)
    backoffs = model.log10_backoff[nodes] if order < model.order else np.zeros(len(nodes))
    return rows[nodes - nodes.min()], model.log10_prob[nodes], backoffs


@pytest.mark.parametrize("order", [3, 5])
def test_kneser_ney_is_lmplz_ngram_by_ngram(order, novel_lines, oracle, tmp_path):
    text = save_lines(tmp_path / "small.txt", novel_lines)
    arguments = ["-o", order, "-S", "300M", "-T", tmp_path, "--text", text]
    oracle("lmplz", *arguments, "--arpa", tmp_path / "kenlm.arpa")
    ours, theirs = train_ngram(text, "kn", order), load_model(tmp_path / "kenlm.arpa")
    assert ours.ngram_counts == theirs.ngram_counts
    for length in range(1, order + 1):
        found, expected = (by_words(model, length, ours.vocabulary) for model in (ours, theirs))
        np.testing.assert_array_equal(found[0], expected[0])
        np.testing.assert_allclose(found[1:], expected[1:], rtol=0, atol=2e-6)


def test_the_kneser_ney_trigram_has_its_known_perplexity(shared, novel_lines, novel_vocabulary):
    model = train_ngram(novel_lines, vocabulary=novel_vocabulary)
    assert perplexity(model, shared / "novels/test.txt").ppl == pytest.approx(249.2, rel=0.005)


@pytest.mark.parametrize("interpolate", [True, False])
def test_witten_bell_is_opengrm(interpolate, oracle, as_arpa, tmp_path):
    """OpenGrm leaves unigrams unsmoothed, so its levels are compared given those below."""
    text, symbols = save_lines(tmp_path / "text", TEXT), tmp_path / "symbols"
    oracle("ngramsymbols", text, symbols)
    data = oracle("farcompilestrings", f"--symbols={symbols}", "--keep_symbols", text).stdout
    data = oracle("ngramcount", "--order=3", input=data).stdout
    form = f"--backoff={str(not interpolate).lower()}"
    data = oracle("ngrammake", "--method=witten_bell", form, input=data).stdout
    theirs = Arpa(oracle("ngramprint", "--ARPA", input=data).stdout.decode())
    ours = as_arpa(train_ngram(text, "wb", interpolate=interpolate))
    assert ours.log10_probs.keys() - {("<unk>",)} == theirs.log10_probs.keys()

    def own_share(model, ngram):
        below = model.log10_backoffs[ngram[:-1]] + model.log10_probs[ngram[1:]]
        return 10 ** model.log10_probs[ngram] - interpolate * 10**below

    for ngram in theirs.log10_probs:
        if len(ngram) > 1:
            assert own_share(ours, ngram) == pytest.approx(own_share(theirs, ngram), abs=1e-5)


@pytest.mark.parametrize("order", range(1, 7))
@pytest.mark.parametrize(("method", "interpolate"), FORMS)
def test_models_follow_the_formulae_and_sum_to_one(method, interpolate, order):
    vocabulary = Vocabulary([*(f"W{word}" for word in range(25)), "NEVER", "SEEN"])
    model = train_ngram(TEXT, method, order, vocabulary=vocabulary, interpolate=interpolate)
    literal = Smoothed.of_text(TEXT, order, method, vocabulary.words, interpolate=interpolate)
    assert_literal(model, literal, TEXT)
    assert_sums_to_one(model, TEXT)


@pytest.mark.parametrize("order", [1, 2, 4])
@pytest.mark.parametrize(("method", "interpolate"), FORMS)
def test_weighted_sentences_follow_the_formulae(method, interpolate, order):
    weights = np.random.default_rng(0).choice([0.01, 0.3, 0.9, 1.0], len(TEXT)).tolist()
    model = train_ngram(TEXT, method, order, sentence_weights=weights, interpolate=interpolate)
    words = model.vocabulary.words
    assert_literal(model, Smoothed.of_text(TEXT, order, method, words, weights, interpolate), TEXT)
    assert_sums_to_one(model, TEXT)


@pytest.mark.parametrize("order", [1, 3, 6])
def test_expected_counts_at_whole_weights_are_ordinary_ones(order):
    once = train_ngram(TEXT, "kn", order, sentence_weights=np.ones(len(TEXT)))
    assert_same(once, train_ngram(TEXT, "kn", order), 1e-6)
    times = [at % 3 for at in range(len(TEXT))]
    repeated = [line for line, count in zip(TEXT, times, strict=True) for _ in range(count)]
    weighted = train_ngram(TEXT, "kn", order, sentence_weights=times)
    assert_same(weighted, train_ngram(repeated, "kn", order, vocabulary=once.vocabulary), 1e-6)


@given(st.lists(st.tuples(st.floats(0, 3), st.integers(1, 9)), min_size=1, max_size=5))
def test_a_weighted_count_is_a_sum_of_coin_tosses(occurrences):
    weights, copies = map(np.array, zip(*occurrences, strict=True))
    counts = weighted_counts(1, np.zeros(len(weights), np.int32), weights, copies)
    tosses = [p for w, n in occurrences for p in ([1.0] * int(w) + [w % 1]) * n]
    np.testing.assert_allclose(counts.chances[0], count_chances(tosses), atol=1e-9)
    assert counts.mean[0] == pytest.approx(sum(tosses))


@given(
    st.lists(st.lists(st.sampled_from(["A", "B", "<unk>"]), min_size=1, max_size=7), min_size=1),
    st.integers(1, 6),
    st.sampled_from(FORMS),
)
def test_any_tiny_corpus_trains(sentences, order, form):
    lines = [" ".join(sentence) for sentence in sentences]
    assert_sums_to_one(train_ngram(lines, form[0], order, interpolate=form[1]), lines[:1])


@pytest.mark.parametrize("min_counts", [(1, 1, 2), (1, 2, 3), (3,), (1000,)])
@pytest.mark.parametrize(("method", "interpolate"), FORMS)
def test_cut_offs_drop_just_the_rare_ngrams(method, interpolate, min_counts, as_arpa):
    model = train_ngram(TEXT, method, 4, min_counts=min_counts, interpolate=interpolate)
    least = (*min_counts, *min_counts[-1:] * 3)
    assert as_arpa(model).log10_probs.keys() - {("<unk>",)} == {
        ngram
        for ngram, count in ngram_counts(TEXT, 4).items()
        if len(ngram) == 1 or count >= least[len(ngram) - 1]
    }
    assert_sums_to_one(model, TEXT)


def test_a_capped_vocabulary_keeps_the_commonest_words():
    model = train_ngram(["B B B C C A D <UNK> <unk>"], vocabulary_size=2)
    assert model.vocabulary.words == ["<UNK>", "<s>", "</s>", "B", "C"]


def test_tuned_discounts_help_on_other_text(shared, novel_lines, novel_vocabulary):
    dev, test = shared / "novels/dev.txt", shared / "novels/test.txt"
    plain = train_ngram(novel_lines[:5000], vocabulary=novel_vocabulary)
    tuned = train_ngram(novel_lines[:5000], vocabulary=novel_vocabulary, dev=dev)
    assert perplexity(tuned, test).ppl < perplexity(plain, test).ppl
    assert_sums_to_one(tuned, novel_lines[:1])


@pytest.mark.parametrize(
    "options", [{"order": 1}, {"order": 5}, {"method": "wb", "min_counts": (1, 2)}], ids=str
)
def test_memory_and_jobs_do_not_change_the_model(options, novel_lines):
    lines = novel_lines[:6000]
    whole = train_ngram(lines, workers=Workers(1), **options)
    for memory_bytes, jobs in [(1 << 20, 1), (4 << 20, 3), (64 << 20, 2)]:
        sharded = train_ngram(lines, memory_bytes=memory_bytes, workers=Workers(jobs), **options)
        assert_same(sharded, whole)


def test_keys_do_not_overflow_at_order_six_with_a_million_words():
    words = [f"W{word}" for word in range(1_100_000)]
    draw = random.Random(0)
    lines = [" ".join(draw.choices(words[-3:] + words[:2], k=9)) for _ in range(300)]
    vocabulary = Vocabulary(words)
    model = train_ngram(lines, order=6, vocabulary=vocabulary)
    spelt = {tuple(vocabulary.words[word] for word in row) for row in model.trie.rows(6)}
    assert spelt == {ngram for ngram in ngram_counts(lines, 6) if len(ngram) == 6}
    assert distribution(model, lines[0].split()[:5]).sum() == pytest.approx(1, abs=1e-4)


def save_counts(path, counts):
    return save_lines(path, [f"{' '.join(ngram)}\t{count}" for ngram, count in counts.items()])


@pytest.mark.parametrize("order", [1, 2, 3, 4])
@pytest.mark.parametrize("method", ["kn", "wb"])
@pytest.mark.parametrize("size", [None, 12])
def test_a_count_file_gives_the_model_of_its_text(method, order, size, tmp_path):
    counts = save_counts(tmp_path / "counts", ngram_counts(TEXT, 4))
    model = train_ngram(None, method, order, count_file=counts, vocabulary_size=size)
    assert_same(model, train_ngram(TEXT, method, order, vocabulary_size=size), 1e-6)


@pytest.mark.parametrize("method", ["kn", "wb"])
def test_the_highest_order_alone_is_enough(method, tmp_path):
    lines = [line for line in TEXT if " " in line]  # a shorter sentence has no 4-gram
    counts = {ngram: n for ngram, n in ngram_counts(lines, 4).items() if len(ngram) == 4}
    model = train_ngram(None, method, 4, count_file=save_counts(tmp_path / "counts", counts))
    assert_same(model, train_ngram(lines, method, 4), 1e-6)


def test_fractional_counts_in_a_file(tmp_path):
    counts = {ngram: count * 0.3 for ngram, count in ngram_counts(TEXT, 3).items()}
    path = save_counts(tmp_path / "counts", counts)
    model = train_ngram(None, "wb", count_file=path)
    literal = Smoothed.of_text(TEXT, 3, "wb", model.vocabulary.words, [0.3] * len(TEXT))
    assert_literal(model, literal, TEXT)
    assert_sums_to_one(train_ngram(None, "kn", count_file=path), TEXT)


@pytest.mark.parametrize("method", ["kn", "wb"])
def test_counts_that_were_cut_off_still_train(method, tmp_path):
    counts = {g: n for g, n in ngram_counts(TEXT, 3).items() if n >= len(g)}
    model = train_ngram(None, method, count_file=save_counts(tmp_path / "counts", counts))
    assert_sums_to_one(model, TEXT)


def test_the_commands_pass_their_options_on(bbos, tmp_path):
    text = save_lines(tmp_path / "text", TEXT)
    options = ["--order", 4, "--min-counts", "1,1,2", "--vocab-size", 20, "--memory", "1.5g"]
    bbos("train", "wb", "-", "--backoff", *options, "-o", tmp_path / "lm", input=text.read_bytes())
    model = train_ngram(TEXT, "wb", 4, interpolate=False, min_counts=(1, 1, 2), vocabulary_size=20)
    assert_same(load_model(tmp_path / "lm"), model)
    save_model(train_ngram(TEXT), tmp_path / "lm.arpa")
    assert bbos("train", "kn", text, "-o", "-").stdout == (tmp_path / "lm.arpa").read_text()
    assert json.loads(bbos("ppl", tmp_path / "lm", text, "--json").stdout)["sentences"] == len(TEXT)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"order": 0}, "order may be 1 to 9"),
        ({"order": 10**9}, "order may be 1 to 9"),
        ({"method": "katz"}, "'kn' or 'wb'"),
        ({"min_counts": (2, 1)}, "may not fall"),
        ({"vocabulary_size": 0}, "at least one word"),
        ({"vocabulary_size": 5, "vocabulary": Vocabulary("AB")}, "not both"),
        ({"method": "wb", "dev": TEXT}, "only the discounts"),
        ({"memory_bytes": 2}, "with a unit"),
        ({"count_file": "counts"}, "either"),
        ({"sentence_weights": [1.0]}, "200 sentences"),
        ({"sentence_weights": [-1.0] * 200}, "negative"),
        ({"sentence_weights": [np.nan] * 200}, "finite"),
        ({"sentence_weights": [0.0] * 200}, "all zero"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        train_ngram(TEXT, **options)
