"""Splicing, against the best of all combinations."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bbos_asr.decode import splice
from bbos_asr.decode.formats.lists import Hypothesis, make_lists
from bbos_asr.decode.lattice.symbol_table import SymbolTable
from tests.decode.toys import read_hypotheses

# For each place in a sentence, the lengths of its readings, and the cost of each.
PLACE = st.lists(st.integers(0, 2), min_size=1, max_size=3, unique=True).flatmap(
    lambda lengths: st.tuples(st.just(lengths), st.permutations(range(len(lengths))))
)


def spliced(**lists):
    entries = (
        Hypothesis(name, text, {"acoustic": cost})
        for name, rows in lists.items()
        for text, cost in rows
    )
    (batch,) = make_lists(entries, SymbolTable())
    found = splice(batch, batch.arcs.costs["acoustic"])
    return {name: " ".join(words) for name, words in found.items()}


def sentence(places, choices):
    """Its text and its cost. Five fixed words part the places, so that alignments are plain."""
    words, cost = [], 0.0
    for at, ((lengths, costs), choice) in enumerate(zip(places, choices, strict=True)):
        words += [f"F{at}{k}" for k in range(5)] * (at > 0)
        words += [f"W{at}{choice}{k}" for k in range(lengths[choice])]
        cost += costs[choice] * (1 + at / 7)
    return " ".join(words), cost


@given(st.lists(st.lists(PLACE, min_size=1, max_size=4), min_size=1, max_size=3))
def test_single_edits_add_up_to_the_best_combination(utterances):
    lists, expected = {}, {}
    for number, places in enumerate(utterances):
        singles = {
            tuple(choice * (at == changed) for at in range(len(places)))
            for changed, (lengths, _) in enumerate(places)
            for choice in range(len(lengths))
        }
        lists[f"u{number}"] = [sentence(places, choices) for choices in sorted(singles)]
        expected[f"u{number}"] = sentence(places, [costs.index(0) for _, costs in places])[0]
    assert spliced(**lists) == expected


def test_edits_that_touch_are_not_combined():
    assert spliced(u=[("A B", 2), ("X B", 0), ("A Y", 1)]) == {"u": "X B"}


def test_a_listed_entry_is_judged_by_its_own_cost():
    rows = [("A M B M C", 0), ("X M B M C", 0.1), ("A M Y M C", 9), ("X M Y M C", 1)]
    assert spliced(u=rows) == {"u": "A M B M C"}


@pytest.fixture
def lists(tmp_path, monkeypatch, bbos):
    """The LM mends both errors, but no entry does."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "text").write_text("A M B\n" * 9 + "X M Y\n")
    bbos("train", "wb", "text", "--order", 2, "-o", "lm")
    rows = "".join(f"u{i} 0 X M Y\nu{i} -1 A M Y\nu{i} -1.1 X M B\n" for i in range(10))
    (tmp_path / "table").write_text(f"utterance score text\n{rows}")

    def hypothesis(said, *options):
        (tmp_path / "ref").write_text("".join(f"u{i} {said}\n" for i in range(10)))
        bbos("rescore", *options, "-o", "out")
        saved = json.loads((tmp_path / "out/weights.json").read_text())
        return " ".join(read_hypotheses(tmp_path / "out/hyp.txt")["u0"]), saved["splice"]

    return hypothesis


def test_tuning_splices_only_where_that_helps(lists):
    tuned = "table", "--lm", "lm", "--tune", "table", "--tune-ref", "ref"
    assert lists("A M B", *tuned) == ("A M B", True)
    assert lists("A M Y", *tuned) == ("A M Y", False)
    assert lists("A M B", *tuned, "--no-splice") in [("A M Y", False), ("X M B", False)]


def test_splicing_is_asked_for_or_saved(lists, tmp_path):
    weighted = "table", "--lm", "lm", "--lm-weight", 1
    assert lists("", *weighted) == ("A M Y", False)
    assert lists("", *weighted, "--splice") == ("A M B", True)
    (tmp_path / "out").rename("first")
    assert lists("", "first") == ("A M B", True)
    assert lists("", "table", "--lm", "lm", "--weights", "first/weights.json") == ("A M B", True)
