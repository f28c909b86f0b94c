"""Searches and the expansion, against enumerating every path of small random lattices."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bbos_asr.arrays.ragged import offsets, spans
from bbos_asr.decode import Rescorer, Weights, best_paths, nbest_paths, oracle_paths, timed_words
from bbos_asr.decode.rescoring.lm_product import MERGE_WORDS
from bbos_asr.decode.search.paths import Paths, prune
from bbos_asr.lm import train_ngram
from tests.decode import toys
from tests.decode.toys import ToyModel, all_paths, assert_same_paths, batches, load, toy_paths

WEIGHTS = Weights(2.5, 0.25)


def path_cost(words, graph, acoustic, *_):
    return acoustic + WEIGHTS.lm_weight * (graph + WEIGHTS.word_penalty * len(words))


def best_by_words(paths):
    best = {}
    for path in paths:
        best[path[0]] = min(best.get(path[0], math.inf), path_cost(*path))
    return best


@given(batches, st.integers(1, 12))
def test_nbest_is_exact_and_distinct(scratch, graphs, n):
    lattices = load(graphs, scratch)
    cost = WEIGHTS.cost(lattices.arcs)
    paths = nbest_paths(lattices, cost, n)
    found = list(zip(paths.owner, map(tuple, paths.sentences()), paths.total(cost), strict=True))
    for i, graph in enumerate(graphs):
        expected = best_by_words(toy_paths(graph))
        mine = {words: total for owner, words, total in found if owner == i}
        assert list(mine.values()) == pytest.approx(sorted(expected.values())[:n])
        assert mine == pytest.approx({words: expected[words] for words in mine})
        assert best_paths(lattices, cost).total(cost)[i] == pytest.approx(min(expected.values()))


@given(batches, st.integers(1, 12))
def test_the_best_entries_of_lists_are_those_that_the_search_finds(scratch, graphs, n):
    lattices = load(graphs, scratch)
    found = nbest_paths(lattices, WEIGHTS.cost(lattices.arcs), 12)
    twice = np.repeat(np.arange(len(found.owner)), 2)
    lengths = np.diff(found.first_step)[twice]
    arcs = found.arcs[spans(found.first_step[twice], lengths)]
    lists = Paths(lattices, found.owner[twice], offsets(lengths), arcs).as_lists()
    cost = np.random.default_rng(0).random(len(lists.arcs))
    ranked, searched = (nbest_paths(replace(lists, are_lists=x), cost, n) for x in (True, False))
    assert ranked.owner.tolist() == searched.owner.tolist()
    assert ranked.arcs.tolist() == searched.arcs.tolist()


def test_nbest_does_not_wander_among_ties(scratch):
    sausage = [(i, i + 1, word, 0.1, 0.7, ()) for i in range(300) for word in toys.WORDS]
    lattices = load([[*sausage, (300, None, "<eps>", 0, 0, ())]], scratch)
    sentences = nbest_paths(lattices, WEIGHTS.cost(lattices.arcs), 500).sentences()
    assert len(set(map(tuple, sentences))) == 500


@given(batches, st.lists(st.sampled_from([*toys.WORDS, "X"]), max_size=6))
def test_oracle_has_the_fewest_errors(scratch, graphs, said):
    lattices = load(graphs, scratch)
    found = oracle_paths(lattices, dict.fromkeys(lattices.ids, said)).sentences()
    for graph, words in zip(graphs, found, strict=True):
        errors = {path[0]: toys.edit_distance(said, path[0]) for path in toy_paths(graph)}
        assert errors[tuple(words)] == min(errors.values())


@given(batches, st.floats(0, 10))
def test_pruning_keeps_every_path_within_the_beam(scratch, graphs, beam):
    lattices = load(graphs, scratch)
    pruned = prune(lattices, WEIGHTS.cost(lattices.arcs), beam)
    for i, graph in enumerate(graphs):
        best = min(path_cost(*path) for path in toy_paths(graph))
        near = {path for path in toy_paths(graph) if path_cost(*path) <= best + beam}
        assert near <= set(all_paths(pruned, i)) <= set(toy_paths(graph))


@given(batches)
def test_exact_models_rescore_every_path(scratch, engine, graphs):
    models = [ToyModel(2), ToyModel(1, words=["A", "C"], seed=1)]
    rescorer = Rescorer(models, engine=engine, graph_costs="keep")
    weights = Weights(2.5, 0.25, {"lm1": 0.7, "lm2": 0.2, "oov2": 3.0})
    rescored, notes = rescorer(load(graphs, scratch), weights)
    assert not notes.capped and not notes.arcs_outside_beam
    assert len(set(models[0].queries)) == len(models[0].queries)
    totals = rescorer.best_paths(rescored, weights).total(weights.cost(rescored.arcs))
    graph_cost = Weights(1, 0, weights.columns).graph_cost(rescored.arcs)
    for i, graph in enumerate(graphs):
        expected = [
            (w, g + 0.7 * models[0].cost(w) + 0.2 * models[1].cost(w) + 3 * oovs, a, ids)
            for w, g, a, ids in toy_paths(graph)
            for oovs in [w.count("B") + w.count("D")]
        ]
        assert_same_paths(all_paths(rescored, i, graph_cost), expected)
        assert totals[i] == pytest.approx(min(path_cost(*path) for path in expected), abs=1e-3)


@given(batches, st.sampled_from([{}, {"beam": 0.5}, {"max_arcs": 5}]))
def test_the_best_path_keeps_its_true_score_under_any_pruning(scratch, library, graphs, limits):
    library("k2")
    model, lattices = ToyModel(99, has_few_states=False), load(graphs, scratch)
    weights, results = Weights(2.5, 0.25, {"lm1": 1.0}), []
    for engine in ("native", "k2"):
        rescorer = Rescorer([model], engine=engine, graph_costs="keep", **limits)
        rescored, notes = rescorer(lattices, weights)
        best = rescorer.best_paths(rescored, weights)
        assert not notes.kept_first_pass
        true = [model.cost(words) for words in best.sentences()]
        assert best.total(rescored.arcs.costs["lm1"]) == pytest.approx(true)
        results.append(best.total(weights.cost(rescored.arcs)))
    assert results[0] == pytest.approx(results[1], abs=1e-3)


@given(batches)
def test_lists_are_scored_exactly_by_any_model(scratch, engine, graphs):
    model, lattices = ToyModel(99, has_few_states=False), load(graphs, scratch)
    lists = nbest_paths(lattices, WEIGHTS.cost(lattices.arcs), 8).as_lists()
    rescorer = Rescorer([model], engine=engine, graph_costs="drop", beam=0.01, max_arcs=1)
    rescored, _ = rescorer(lists, Weights(1, 0, {"lm1": 1.0}))
    assert len(set(model.queries)) == len(model.queries)  # prefixes are shared
    for i in range(len(graphs)):
        expected = [(w, model.cost(w), a, ids) for w, _, a, ids in all_paths(lists, i)]
        assert_same_paths(all_paths(rescored, i, rescored.arcs.costs["lm1"]), expected)


def test_paths_merge_on_their_last_words_and_keep_the_better_state(scratch, engine):
    chain = [(i, i + 1, "C", 0, 0, ()) for i in range(1, 20)]
    fork = [(0, 1, "A", 0, 3, ()), (0, 1, "B", 0, 0, ())]
    lattices = load([[*fork, *chain, (20, None, "<eps>", 0, 0, ())]], scratch)
    model, weights = ToyModel(99, has_few_states=False), Weights(0.01, 0, {"lm1": 1.0})
    rescorer = Rescorer([model], engine=engine, beam=1000)
    rescored, _ = rescorer(lattices, weights)
    assert len(rescored.arcs) == len(lattices.arcs) + MERGE_WORDS
    best = rescorer.best_paths(rescored, weights)
    assert best.total(rescored.arcs.costs["lm1"]) == pytest.approx(model.cost("B" + "C" * 19))


def test_work_is_bounded_where_exact_expansion_would_explode(scratch, engine):
    sausage = [(i, i + 1, word, 0, 0, ()) for i in range(40) for word in toys.WORDS]
    small = [(0, 1, "A", 0, 0, ()), (1, None, "<eps>", 0, 0, ())]
    lattices = load([[*sausage, (40, None, "<eps>", 0, 0, ())], small], scratch)
    rescorer = Rescorer([ToyModel(99)], engine=engine, max_arcs=2000)  # 4^40 histories
    rescored, notes = rescorer(lattices, Weights(1, 0, {"lm1": 1.0}))
    assert notes.capped == ["utt0"]
    assert len(rescored.arcs) <= 4000
    assert len(rescorer.best_paths(rescored, WEIGHTS).sentences()[0]) == 40


def test_least_risk_is_no_single_path(scratch):
    """Each of three paths has two of A, B and C. Their posteriors are 0.4, 0.3 and 0.3."""
    arcs = []
    for k, (words, posterior) in enumerate([("ABD", 0.4), ("ADC", 0.3), ("DBC", 0.3)]):
        nodes = [0, 3 * k + 1, 3 * k + 2, 3 * k + 3]
        arcs += [(nodes[i], nodes[i + 1], words[i], 0, 0, (1,) * 10) for i in range(3)]
        arcs.append((nodes[3], None, "<eps>", 0, -math.log(posterior), ()))
    lattices = load([arcs], scratch)
    cost = lattices.arcs.costs["acoustic"]
    for minimise_risk, words, last in [(True, "ABC", 0.6), (False, "ABD", 0.4)]:
        timed = timed_words(lattices, cost, minimise_risk=minimise_risk)["utt0"]
        assert [each.word for each in timed] == list(words)
        assert np.allclose([t[1:] for t in timed], [(0, 10, 0.7), (10, 20, 0.7), (20, 30, last)])


@given(batches)
def test_back_off_models_score_lists_as_they_score_lattices(scratch, graphs):
    lattices, model = load(graphs, scratch), train_ngram(["A B A C", "B B A", "C A"])
    lists = nbest_paths(lattices, WEIGHTS.cost(lattices.arcs), 8).as_lists()
    rescorer, weights = Rescorer([model], graph_costs="keep"), Weights(1, 0, {"lm1": 1, "oov": 2})
    both = [rescorer(each, weights)[0] for each in (lists, replace(lists, are_lists=False))]
    for i in range(len(graphs)):
        assert_same_paths(*(all_paths(each, i, weights.graph_cost(each.arcs)) for each in both))
