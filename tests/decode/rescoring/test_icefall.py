"""Lattices that k2 itself decodes from a CTC graph built on our G, as icefall builds HLG."""

import itertools
import math

import numpy as np
import pytest

from bbos_asr.decode import Rescorer, Weights, rescore_fsas
from bbos_asr.errors import InputError
from bbos_asr.io.torch_files import Ragged, read_tensors, write_tensors
from bbos_asr.lm import load_model, save_model, score_sentences
from tests.decode.toys import read_hypotheses

LEXICON = {"AB": [1, 2], "BA": [2, 1], "BAA": [2, 1], "C": [3]}  # with a pair of homophones
SYMBOLS = {word: i for i, word in enumerate(["<eps>", *LEXICON, "#0", "<s>", "</s>"])}
FRAMES = [6, 5, 4]


@pytest.fixture(scope="session")
def system(library, bbos, tmp_path_factory):
    """The folder with the models, the lattices, and the network's output."""
    k2, torch, folder = library("k2"), library("torch"), tmp_path_factory.mktemp("icefall")
    random = np.random.default_rng(0)
    for name, order in (("old", 2), ("new", 3)):
        lines = [random.choice(list(LEXICON), random.integers(1, 5)) for _ in range(30)]
        (folder / "text").write_text("".join(" ".join(line) + "\n" for line in lines))
        bbos("train", "wb", folder / "text", "--order", order, "-o", folder / f"{name}.arpa")
    (folder / "words.txt").write_text("".join(f"{word} {i}\n" for word, i in SYMBOLS.items()))
    save_model(load_model(folder / "old.arpa"), folder / "G.pt", SYMBOLS, keep_backoff_symbol=True)
    grammar = k2.arc_sort(k2.Fsa.from_dict(torch.load(folder / "G.pt")))

    # Tokens from 4 are disambiguation symbols: #0, and one that ends each word.
    arcs, states = [(0, 0, 4, SYMBOLS["#0"])], itertools.count(1)
    for k, (word, tokens) in enumerate(LEXICON.items()):
        nodes = [0, *(next(states) for _ in tokens), 0]
        for i, token in enumerate([*tokens, 5 + k]):
            arcs.append((nodes[i], nodes[i + 1], token, SYMBOLS[word] * (i == 0)))
    arcs.append((0, final := next(states), -1, -1))
    text = "".join(f"{a} {b} {token} {word} 0\n" for a, b, token, word in sorted(arcs))
    lexicon = k2.arc_sort(k2.Fsa.from_str(f"{text}{final}", acceptor=False))
    graph = k2.connect(k2.determinize(k2.connect(k2.compose(lexicon, grammar))))
    graph.labels = torch.where(graph.labels >= 4, 0, graph.labels)
    graph = k2.connect(k2.remove_epsilon(graph))
    graph.aux_labels = graph.aux_labels.remove_values_eq(0)
    graph = k2.arc_sort(
        k2.connect(k2.compose(k2.ctc_topo(3), k2.arc_sort(graph), inner_labels="tokens"))
    )
    graph.lm_scores = graph.scores.clone()

    output = torch.from_numpy(2 * random.standard_normal((3, 6, 4))).float().log_softmax(2)
    segments = torch.tensor([[i, 0, frames] for i, frames in enumerate(FRAMES)], dtype=torch.int32)
    dense = k2.DenseFsaVec(output, segments)
    lattice = k2.intersect_dense_pruned(graph, dense, 100, 100, 1000, 100_000)
    assert isinstance(lattice.aux_labels, k2.RaggedTensor)
    return folder, lattice, output.numpy()


def by_brute_force(output, model, weight):
    """The best sentence and its score, over every alignment of every sentence."""
    acoustic = {}
    for path in itertools.product(range(4), repeat=len(output)):
        tokens = tuple(token for token, _ in itertools.groupby(path) if token)
        score = output[np.arange(len(path)), path].sum()
        acoustic[tokens] = max(score, acoustic.get(tokens, -math.inf))
    candidates = [
        (list(words), acoustic[tokens])
        for length in range(5)
        for words in itertools.product(LEXICON, repeat=length)
        if (tokens := tuple(token for word in words for token in LEXICON[word])) in acoustic
    ]
    log10_probs = score_sentences(model, [" ".join(words) for words, _ in candidates])
    totals = np.array([score for _, score in candidates]) + weight * math.log(10) * log10_probs
    return candidates[totals.argmax()][0], totals.max()


@pytest.mark.parametrize("removes_old", [False, True])
def test_one_call_rescores_k2s_own_lattices(system, engine, removes_old):
    folder, lattice, output = system
    model, old = load_model(folder / "new.arpa"), folder / "old.arpa" if removes_old else None
    rescorer = Rescorer([model], old, folder / "words.txt", engine)
    for weight in (0.3, 1.0):
        result = rescore_fsas(lattice, rescorer, Weights(weight))
        best = [by_brute_force(output[i, :n], model, weight) for i, n in enumerate(FRAMES)]
        assert result.hypotheses == [words for words, _ in best]
    totals = result.lattice.get_tot_scores(use_double_scores=True, log_semiring=False)
    assert totals.tolist() == pytest.approx([score for _, score in best], abs=1e-3)


def test_tokens_survive_for_an_attention_decoder(system, library, engine):
    k2, (folder, lattice, _) = library("k2"), system
    lattice = lattice.clone()
    lattice.rows = k2.RaggedTensor([[token] for token in lattice.tokens.tolist()])
    result = rescore_fsas(
        lattice, Rescorer(folder / "new.arpa", None, folder / "words.txt", engine)
    )
    paths = k2.shortest_path(result.lattice, True)
    for i, words in enumerate(result.hypotheses):
        spelt = [token for word in words for token in LEXICON[word]]
        assert spelt and [token for token in paths[i].tokens.tolist() if token > 0] == spelt
        assert paths[i].rows.remove_values_leq(0).values.tolist() == spelt


def test_a_graphs_lm_is_not_counted_twice(system, library, bbos, tmp_path):
    folder, lattice = system[0], system[1].clone()
    del lattice.lm_scores
    models = {"lms": folder / "new.arpa", "words": folder / "words.txt"}
    with pytest.raises(InputError, match="no `lm_scores`"):
        rescore_fsas(lattice, Rescorer(**models))
    assert len(rescore_fsas(lattice, Rescorer(**models, graph_costs="keep")).hypotheses) == 3
    library("torch").save(lattice.as_dict(), tmp_path / "a.pt")
    command = "rescore", tmp_path / "a.pt", "--words", models["words"], "-o", tmp_path / "out"
    bbos(*command)
    assert "no `lm_scores`" in bbos(*command, "--lm", models["lms"], fails=True).stderr


def test_an_utterance_that_the_search_lost_keeps_its_place(system, library, engine):
    k2, torch, (folder, lattice, _) = library("k2"), library("torch"), system
    rescorer = Rescorer(folder / "new.arpa", None, folder / "words.txt", engine)
    first, _, last = rescore_fsas(lattice, rescorer).hypotheses
    with_a_gap = k2.index_fsa(lattice, torch.tensor([0, -1, 2], dtype=torch.int32))
    assert rescore_fsas(with_a_gap, rescorer).hypotheses == [first, [], last]


def test_saved_lattices_are_rescored_and_k2_loads_the_result(system, library, bbos, tmp_path):
    k2, torch, (folder, lattice, output) = library("k2"), library("torch"), system
    torch.save(lattice.as_dict(), tmp_path / "batch.pt")
    models = "--lm", folder / "new.arpa", "--words", folder / "words.txt"
    bbos("rescore", tmp_path / "batch.pt", *models, "-o", tmp_path / "out")
    model = load_model(folder / "new.arpa")
    best = {f"batch_{i}": by_brute_force(output[i, :n], model, 1)[0] for i, n in enumerate(FRAMES)}
    assert read_hypotheses(tmp_path / "out/hyp.txt") == best
    path = k2.shortest_path(k2.Fsa.from_dict(torch.load(tmp_path / "out/lat.1.pt")), True)[0]
    words = [SYMBOLS[word] for word in best["batch_0"]]
    assert [label for label in path.aux_labels.tolist() if label > 0] == words
    tokens = [token for token, _ in itertools.groupby(path.labels.tolist()) if token > 0]
    assert tokens == [token for word in best["batch_0"] for token in LEXICON[word]]


def test_tensor_files_agree_with_torch(library, tmp_path):
    torch, k2 = library("torch"), library("k2")
    matrix = np.arange(12, dtype=np.float32).reshape(3, 4)
    ragged = Ragged(np.array([0, 0, 2]), np.array([7, 8], np.int32))
    write_tensors({"m": matrix.T, "none": matrix[:0], "r": ragged, "ids": ["é"]}, tmp_path / "a.pt")
    loaded = torch.load(tmp_path / "a.pt")
    assert loaded["m"].tolist() == matrix.T.tolist() and loaded["none"].shape == (0, 4)
    assert loaded["r"].tolist() == [[], [7, 8]] and loaded["ids"] == ["é"]
    table = k2.SymbolTable.from_str("<eps> 0")
    torch.save(loaded | {"m": loaded["m"].T[1:, 1:], "labels_sym": table}, tmp_path / "b.pt")
    again = read_tensors(tmp_path / "b.pt")
    assert again["m"].tolist() == matrix[1:, 1:].tolist() and again["r"].splits.tolist() == [
        0,
        0,
        2,
    ]
