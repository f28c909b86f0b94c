"""Pruning, against a Markov chain that spells out every history."""

import itertools

import numpy as np
import pytest

from bbos_asr.lm import NgramModel, load_model, perplexity, prune, save_model, train_ngram
from bbos_asr.lm.compile.fitting import normalised
from bbos_asr.lm.compile.marginals import Marginals, marginals, refit
from bbos_asr.lm.compile.pruning import relative_entropies
from bbos_asr.lm.ngram.trie import subset
from tests.lm.references import assert_sums_to_one, distribution, toy_text

TEXT = toy_text(40, words=6)


class Chain:
    """The states of a trigram, each with its share of the model's own text."""

    def __init__(self, model):
        self.words = model.vocabulary.words
        inner = [word for word in self.words if word not in ("<s>", "</s>")]
        self.states = [("<s>",), *itertools.product(["<s>", *inner], inner)]
        self.probs = self.probs_of(model)
        moves = np.zeros((len(self.states), len(self.states)))
        for row, state in enumerate(self.states):
            for word, prob in zip(self.words, self.probs[row], strict=True):
                moves[row, self.states.index((state[-1], word)) if word in inner else 0] += prob
        moves /= moves.sum(axis=1, keepdims=True)
        self.shares = np.linalg.matrix_power(moves, 500)[0]

    def probs_of(self, model):
        histories = ([word for word in state if word != "<s>"] for state in self.states)
        return np.array([distribution(model, history) for history in histories])

    def ends_in(self, history):
        return np.array([state[len(state) - len(history) :] == history for state in self.states])

    def divergences(self, model):
        """The relative entropy to another model, in each state."""
        ours, theirs = (np.delete(p, 1, axis=1) for p in (self.probs, self.probs_of(model)))
        return (ours * np.log(ours / theirs)).sum(axis=1)


def spelt_nodes(model):
    rows = (row for order in range(1, model.order + 1) for row in model.trie.rows(order))
    return [(), *(tuple(model.vocabulary.words[word] for word in row) for row in rows)]


def keeping(model, keep):
    trie, old_node = subset(model.trie, keep)
    return normalised(model.vocabulary, trie, model.log10_prob[old_node]), old_node


@pytest.fixture(scope="module", params=["kn", "wb"])
def trigram(request):
    model = train_ngram(TEXT, request.param)
    return model, Chain(model)


def test_marginals_are_the_stationary_distribution(trigram):
    model, chain = trigram
    found = marginals(model, rounds=60)
    for node, ngram in enumerate(spelt_nodes(model)[1:], 1):
        joint = chain.shares * chain.probs[:, chain.words.index(ngram[-1])]
        assert found.of_ngram[node] == pytest.approx(joint @ chain.ends_in(ngram[:-1]), abs=2e-6)
        if len(ngram) < 3 and ngram[-1] != "</s>":
            share = chain.shares @ chain.ends_in(ngram)
            assert found.of_history[node] == pytest.approx(share, abs=2e-6)
    np.testing.assert_allclose(
        marginals(model).of_ngram[1:], found.of_ngram[1:], atol=1e-8, rtol=0.1
    )


def test_a_trigram_is_worth_the_relative_entropy_of_its_loss(trigram):
    model, chain = trigram
    worth = relative_entropies(model, marginals(model, rounds=60))
    for node in range(*model.trie.nodes_of(3), 3):
        without = keeping(model, np.arange(len(worth)) != node)[0]
        expected = chain.shares @ chain.divergences(without)
        assert worth[node] == pytest.approx(expected, rel=2e-3, abs=2e-7)


def test_refitting_lowers_the_relative_entropy(trigram):
    model, chain = trigram
    target, nodes = marginals(model), np.arange(len(model.log10_prob))
    cut, old_node = keeping(model, (nodes < model.trie.first_node[3]) | (nodes % 4 == 0))
    kept = Marginals(target.of_history[old_node[: cut.trie.histories]], target.of_ngram[old_node])
    probs = refit(cut.trie, kept, 10.0 ** cut.log10_prob.astype(np.float64))
    refitted = normalised(model.vocabulary, cut.trie, np.log10(probs + 1e-99).astype(np.float32))
    assert chain.shares @ chain.divergences(refitted) < chain.shares @ chain.divergences(cut)


def assert_closed(model: NgramModel):
    ngrams = set(spelt_nodes(model))
    assert all(ngram[1:] in ngrams and ngram[:-1] in ngrams for ngram in ngrams)


@pytest.mark.parametrize("order", [2, 3, 6])
@pytest.mark.parametrize("method", ["kn", "wb"])
def test_pruning_to_a_size(order, method, kenlm_scores, as_arpa, tmp_path):
    lines = toy_text()
    model = train_ngram(lines, method, order)
    for size in (model.ngram_counts[0], 60, 200):
        pruned = prune(model, max_ngrams=size)
        assert sum(pruned.ngram_counts) == size
        assert_closed(pruned)
        assert_sums_to_one(pruned, lines, 1e-4)
        expected = list(map(as_arpa(pruned).sentence, lines[:9]))
        found = kenlm_scores(tmp_path / "converted.arpa", lines[:9])
        assert found == pytest.approx(expected, abs=1e-4)


def test_a_higher_threshold_keeps_less():
    model = train_ngram(toy_text(), order=4)
    kept = [set(spelt_nodes(prune(model, threshold))) for threshold in (0, 1e-4, 1e-3, 10)]
    assert set(spelt_nodes(model)) == kept[0] > kept[1] > kept[2] > kept[3]
    assert max(map(len, kept[3])) == 1


def test_kneser_ney_survives_pruning_better_than_in_opengrm(
    shared, novel_lines, novel_vocabulary, oracle, tmp_path
):
    model = train_ngram(novel_lines[:8000], vocabulary=novel_vocabulary)
    save_model(model, tmp_path / "whole.arpa")
    data = oracle("ngramread", "--ARPA", tmp_path / "whole.arpa").stdout
    data = oracle("ngramshrink", "--method=relative_entropy", "--theta=1e-5", input=data).stdout
    (tmp_path / "theirs.arpa").write_bytes(oracle("ngramprint", "--ARPA", input=data).stdout)
    theirs = load_model(tmp_path / "theirs.arpa")
    ours, test = prune(model, max_ngrams=sum(theirs.ngram_counts)), shared / "novels/test.txt"
    assert perplexity(ours, test).ppl < perplexity(theirs, test).ppl


@pytest.mark.parametrize("name", ["kenlm/test.arpa", "cmu/turtle.lm", "kaldi/unused_backoffs.arpa"])
def test_other_toolkits_files_prune(name, shared, bbos, tmp_path):
    size = load_model(shared / "arpa" / name).ngram_counts[0] + 3
    bbos("prune", shared / "arpa" / name, "--max-ngrams", size, "-o", tmp_path / "out.arpa")
    pruned = load_model(tmp_path / "out.arpa")
    assert sum(pruned.ngram_counts) == size
    assert_closed(pruned)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "either --threshold or --max-ngrams"),
        (["--threshold", "-1"], "negative"),
        (["--threshold", "nan"], "usual one"),
        (["--max-ngrams", "2"], "5 unigrams always stay"),
    ],
)
def test_bad_limits_are_refused(options, message, toy_arpa, bbos, tmp_path):
    assert message in bbos("prune", toy_arpa, *options, "-o", tmp_path / "out", fails=True).stderr
