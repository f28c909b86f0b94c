"""Scores from prefix trees, against transformers run on one sentence at a time."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bbos_asr.decode.pretrained.causal_network import CausalNetwork
from bbos_asr.decode.pretrained.checkpoint import Checkpoint
from bbos_asr.decode.pretrained.prefix_trees import batches, prefix_trees
from bbos_asr.decode.pretrained.presentation import as_prose
from bbos_asr.errors import InputError
from tests.decode.pretrained.tiny import LM_SETTINGS, log_prob, save_causal_lm

TEXTS = ["the cat sat", "the cat sat down", "the cap sat", "the cat sat", "the cat sap", "a", ""]


@pytest.fixture(autouse=True, scope="module")
def transformers(library):
    return library("transformers")


def loaded(name_or_dir):
    return CausalNetwork(Checkpoint.find(name_or_dir), "cpu")


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lm")
    return *save_causal_lm(folder, n_positions=24), loaded(folder)


@pytest.fixture(scope="module")
def distilgpt2():
    return loaded("distilbert/distilgpt2")


@pytest.mark.parametrize("kind", [kind for kind in LM_SETTINGS if kind != "bert"])
def test_each_architecture_scores_as_it_does_alone(tmp_path, kind):
    plain = save_causal_lm(tmp_path, kind)
    network = loaded(tmp_path)
    expected = [log_prob(*plain, text) for text in TEXTS]
    assert network.log_probs(TEXTS) == pytest.approx(expected, abs=2e-3)
    if kind != "opt":  # which takes positions only in later releases of transformers
        assert network.shares_prefixes == (kind not in ("bloom", "rwkv"))


def test_a_real_model_scores_as_it_does_alone(distilgpt2, transformers):
    folder = Checkpoint.find("distilbert/distilgpt2").folder
    classes = transformers.AutoModelForCausalLM, transformers.AutoTokenizer
    plain = [each.from_pretrained(folder) for each in classes]
    expected = [log_prob(*plain, text) for text in TEXTS]
    assert distilgpt2.shares_prefixes
    assert distilgpt2.log_probs(TEXTS) == pytest.approx(expected, abs=2e-3)


@given(st.lists(st.text("ab ", max_size=23), max_size=30))
def test_any_list_scores_as_its_entries_do(tiny, texts):
    plain, tokenizer, network = tiny
    expected = [log_prob(plain, tokenizer, text) for text in texts]
    assert network.log_probs(texts) == pytest.approx(expected, abs=2e-3)


def test_the_next_tokens_probabilities_sum_to_one(tiny):
    before, *after = tiny[2].log_probs(["ab", "ab<|start|>", *(f"ab{c:c}" for c in range(32, 127))])
    assert np.exp(np.array(after) - before).sum() == pytest.approx(1, abs=1e-4)


def test_a_text_past_the_context_is_read_in_windows(tiny, library):
    plain, tokenizer, network = tiny
    text = "the quick brown fox jumps over the lazy dog"
    tokens = [0, *tokenizer(text)["input_ids"]]

    def predicted(at):
        """Windows of 24 start every 12 tokens, and each token counts in the first that has it."""
        first = max(0, -(-(at - 24) // 12) * 12)
        logits = plain(library("torch").tensor([tokens[first:at]])).logits[0, -1]
        return logits.log_softmax(-1)[tokens[at]].item()

    expected = sum(map(predicted, range(1, len(tokens))))
    assert network.log_probs([text])[0] == pytest.approx(expected, abs=2e-3)


def test_a_masked_lm_is_refused(tmp_path):
    save_causal_lm(tmp_path, "bert")
    with pytest.raises(InputError, match="not a causal LM"):
        loaded(tmp_path)


@given(st.lists(st.lists(st.integers(0, 2), min_size=2, max_size=8).map(tuple)), st.integers(0, 40))
def test_a_tree_reads_each_of_its_prefixes_once(sequences, max_nodes):
    trees = [tree for batch in batches(prefix_trees(sequences, max_nodes), 30) for tree in batch]
    assert sorted(each for tree in trees for each in tree.paths) == sorted(set(sequences))
    for tree in trees:
        assert len(tree) <= max_nodes or len(tree.paths) == 1
        read = [tuple(np.array(tree.tokens)[row]) for row in tree.ancestry(len(tree))]
        assert sorted(read) == sorted({s[:n] for s in tree.paths for n in range(1, len(s))})


@pytest.mark.parametrize(
    ("entries", "shown"),
    [
        (["THE CAT SAT", "IN THE U. S.", ""], ["The cat sat.", "In the u. s.", "."]),
        (["it's <UNK> day"], ["It's <unk> day."]),
        (["der Hund", "der hund"], ["der Hund", "der hund"]),
        (["你 好"], ["你好。"]),
    ],
)
def test_a_plain_list_is_shown_as_prose(entries, shown):
    assert as_prose(entries) == shown
