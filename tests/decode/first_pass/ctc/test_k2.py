"""The k2 engine, against the native one, and its exported graph in k2's own hands."""

import pickle

import numpy as np
import pytest

from bbos_asr.decode import Weights
from bbos_asr.decode.first_pass.ctc import Beams, Decoder, k2_search
from bbos_asr.decode.search.paths import best_paths
from bbos_asr.errors import InputError
from bbos_asr.lm import read_symbols, save_model, score_sentences, train_ngram

WORDS = ["A", "AA", "AB", "BA", "ABC", "CAB", "CC"]
PHONES = {"A": ["a"], "AA": ["a", "a a"], "AB": ["a b"], "BA": ["b a"], "CAB": ["k a b", "b"]}
SYSTEMS = {
    "characters": {"tokens": ["<pad>", "<unk>", "|", "A", "B", "C"]},
    "blank last": {"tokens": [" ", "A", "B", "C"]},
    "SentencePiece": {"tokens": ["<blk>", "▁", "▁A", "▁AB", "▁C", "A", "B", "C", "AB"]},
    "WordPiece": {"tokens": ["[PAD]", "A", "B", "C", "AB", "##A", "##B", "##C", "##AB"]},
    "phones": {
        "tokens": ["<blk>", "SIL", "a", "b", "k"],
        "lexicon": {word: [each.split() for each in spoken] for word, spoken in PHONES.items()},
    },
}
WIDE = Beams(hypotheses=3000, threshold=60, lattice=9)


@pytest.fixture(scope="module")
def model(library):
    library("k2")
    draw = np.random.default_rng(0)
    return train_ngram([" ".join(draw.choice(WORDS, draw.integers(1, 6))) for _ in range(40)])


def random_posteriors(decoder, lengths):
    draw = np.random.default_rng(1)
    return [4 * draw.standard_normal((frames, len(decoder.tokens))) for frames in lengths]


def cost_of(transcript, decoder):
    cost = decoder.weights.cost(transcript.lattice.arcs)
    return cost[best_paths(transcript.lattice, cost).arcs].sum()


@pytest.mark.parametrize("system", SYSTEMS)
def test_at_wide_beams_both_engines_agree(system, model):
    native, k2 = (
        Decoder(**SYSTEMS[system], lm=model, beams=WIDE, engine=engine)
        for engine in ("native", "k2")
    )
    words = set()
    for matrix in random_posteriors(native, [0, 1, 2, *[5, 9, 13] * 4]):
        expected, found = native.decode(matrix), k2.decode(matrix)
        assert cost_of(found, k2) == pytest.approx(cost_of(expected, native), abs=1e-3)
        assert [word[:2] for word in found.words] == [word[:2] for word in expected.words]
        words.update(found.text.split())
    assert words & set(WORDS)
    assert bool(words - set(WORDS)) == (system != "phones")


def test_they_agree_on_real_speech(shared, library):
    library("k2")
    folder = shared / "earnings"
    model = train_ngram(folder / "text/dev.txt")
    with np.load(folder / "dev/posteriors.npz") as archive:
        matrices = [archive[name] for name in list(archive)[:6]]
    native = Decoder(folder / "tokens.txt", model, beams=Beams(hypotheses=500))
    k2 = Decoder(folder / "tokens.txt", model, engine="k2", beams=Beams(hypotheses=200))
    expected = [transcript.text for transcript in native.decode_batch(matrices)]
    assert [transcript.text for transcript in k2.decode_batch(matrices)] == expected


def test_a_pruned_graph_is_rescored_with_the_whole_model(model, monkeypatch):
    monkeypatch.setattr(k2_search, "_NGRAMS_BEYOND_WORDS", 5)
    native = Decoder(**SYSTEMS["characters"], lm=model, beams=WIDE)
    k2 = Decoder(**SYSTEMS["characters"], lm=model, beams=WIDE, engine="k2")
    for matrix in random_posteriors(native, [9] * 5):
        expected = cost_of(native.decode(matrix), native)
        assert cost_of(k2.decode(matrix), k2) == pytest.approx(expected, abs=1e-3)


def test_speech_that_breaks_off_keeps_its_whole_words(model):
    lexicon = {"A": [["a"]], "CAB": [["k", "b", "b"]]}
    narrow = Beams(hypotheses=1, threshold=1, lattice=0)
    decoder = Decoder(["<blk>", "a", "b", "k"], model, lexicon=lexicon, beams=narrow, engine="k2")
    assert decoder.decode(200 * np.eye(4)[[1, 0, 3]]).text == "A"


def test_a_worker_rebuilds_the_same_engine(model):
    decoder = Decoder(**SYSTEMS["characters"], lm=model, engine="k2")
    received = pickle.loads(pickle.dumps(decoder))
    with pytest.raises(InputError, match="k2 gives no partial results"):
        _ = received.stream().partial


def test_k2_decodes_with_the_exported_graph(model, library, tmp_path):
    k2, torch = library("k2"), library("torch")
    decoder = Decoder(**SYSTEMS["characters"], lm=model, weights=Weights(0.5), engine="k2")
    decoder.export_graph(tmp_path)
    graph = k2.Fsa.from_dict(torch.load(tmp_path / "HLG.pt"))
    tokens, words = (read_symbols(tmp_path / name) for name in ("tokens.txt", "words.txt"))
    spoken = [tokens[name] for name in ["C", "A", "A", "B", "|", "A", "<pad>", "A"]]
    output = 100 * (torch.eye(len(tokens))[spoken] - 1)
    dense = k2.DenseFsaVec(output[None], torch.tensor([[0, 0, len(spoken)]], dtype=torch.int32))
    best = k2.shortest_path(k2.intersect_dense_pruned(graph, dense, 20, 8, 30, 10_000), True)
    assert [each for each in best.aux_labels.tolist() if each > 0] == [words["CAB"], words["AA"]]
    assert [each for each in best.tokens.tolist() if each > 0] == [tokens[t] for t in "CAB|AA"]
    (log10_prob,) = score_sentences(model, ["CAB AA"])
    assert best.scores.sum().item() == pytest.approx(0.5 * np.log(10) * log10_prob, abs=1e-4)


@pytest.fixture
def arguments(model, tmp_path):
    (tmp_path / "tokens.txt").write_text("<blk>\n|\nA\nB\nC\n")
    np.savez(tmp_path / "u.npz", u=20 * np.eye(5)[[2, 3, 0, 1, 4, 0, 4]])
    save_model(model, tmp_path / "lm.arpa")
    return ["decode", tmp_path / "u.npz", "--tokens", tmp_path / "tokens.txt"]


def test_the_command_writes_lattices_and_the_graph(arguments, bbos, tmp_path):
    options = ["--lm", tmp_path / "lm.arpa", "--engine", "k2", "--device", "cpu"]
    bbos(*arguments, *options, "--export-graph", tmp_path / "graph", "-o", tmp_path / "out")
    bbos("rescore", tmp_path / "out", "--lm", tmp_path / "lm.arpa", "-o", tmp_path / "again")
    for folder in ("out", "again"):
        assert (tmp_path / folder / "hyp.txt").read_text() == "u AB CC\n"
    bbos("compile", tmp_path / "lm.arpa", "-o", tmp_path / "G.pt")
    assert (tmp_path / "graph/words.txt").read_text() == (tmp_path / "G.words.txt").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--engine k2", "Leave out --engine"),
        ("--lm lm.arpa --export-graph graph", "needs --engine k2"),
        ("--lm lm.arpa --engine k2 --export-graph out", "another folder"),
        ("--lm lm.arpa --engine k2 --device nowhere", "k2 cannot use nowhere"),
    ],
)
def test_options_that_cannot_apply(options, message, arguments, bbos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert message in bbos(*arguments, *options.split(), "-o", "out", fails=True).stderr


@pytest.mark.parametrize("limit", ["MAX_TOKENS", "MAX_GRAMMAR_ARCS"])
def test_too_large_a_graph_is_refused(limit, model, monkeypatch):
    monkeypatch.setattr(k2_search, limit, 3)
    with pytest.raises(InputError, match="k2's graph may"):
        Decoder(**SYSTEMS["characters"], lm=model, engine="k2")
