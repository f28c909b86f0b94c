"""The search against enumerating every alignment."""

import itertools
import math
import random

import numpy as np
import pytest
from scipy.special import log_softmax

from bbos_asr.decode import Weights, nbest_paths
from bbos_asr.decode.first_pass.ctc import Beams, Decoder
from bbos_asr.lm import Vocabulary, score_sentences, train_ngram
from bbos_asr.lm.spelling import UnknownWords
from tests.decode.first_pass.ctc.toys import LETTERS, spoken, toy_lm

WORDS = ["A", "B", "AA", "AB", "BA", "ABA", "BAB"]
FRAMES = 6
PRONUNCIATIONS = {
    "A": [["p"], ["q", "q"]],
    "B": [["p"]],
    "AB": [["p", "q"]],
    "BA": [["q", "p"], ["q"]],
}


def by_pronunciation(phones):
    """Every sentence that can be said so. Silence may stand only between words."""
    if not phones:
        return [[]]
    if phones[0] == "sil":
        return by_pronunciation(phones[1:])
    return [
        [word, *rest]
        for word, variants in PRONUNCIATIONS.items()
        for said in variants
        if phones[: len(said)] == said
        for rest in by_pronunciation(phones[len(said) :])
    ]


def by_word_piece(pieces):
    return ["".join(p[2:] if p.startswith("##") else f" {p}" for p in pieces).split()]


STYLES = {
    "characters": (["<pad>", "|", "A", "B"], lambda t: ["".join(t).replace("|", " ").split()]),
    "sentencepiece": (
        ["<blk>", "▁A", "▁", "B", "BA"],
        lambda t: ["".join(t).replace("▁", " ").split()],
    ),
    "wordpiece": (["[PAD]", "A", "BA", "##B", "##A"], by_word_piece),
    "phones": (["<blk>", "p", "q", "sil"], by_pronunciation),
}


def enumerated(costs, names, sentences_of):
    """The acoustic cost of each sentence's best alignment."""
    alignments = np.array(list(itertools.product(range(len(names)), repeat=len(costs))))
    totals = costs[np.arange(len(costs)), alignments].sum(axis=1)
    cheapest, best = {}, {}
    for alignment, total in zip(alignments.tolist(), totals.tolist(), strict=True):
        said = tuple(token for token, _ in itertools.groupby(alignment) if token)
        cheapest[said] = min(total, cheapest.get(said, math.inf))
    for said, total in cheapest.items():
        for sentence in map(" ".join, sentences_of([names[token] for token in said])):
            best[sentence] = min(total, best.get(sentence, math.inf))
    return best


def graph_costs(model, sentences, weights):
    unknown, columns = UnknownWords(model), weights.columns
    costs = -math.log(10) * score_sentences(model, sentences, oovs_as_unk=True)
    for row, words in enumerate(map(str.split, sentences)):
        new = [word for word in words if word not in model.vocabulary]
        spelling = -math.log(10) * (unknown.log10_shares(new) - unknown.log10_share).sum()
        costs[row] += columns["oov"] * len(new) + columns["spelling"] * spelling
        costs[row] += weights.word_penalty * len(words) + columns["letters"] * len("".join(words))
    return weights.lm_weight * costs


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("style", STYLES)
def test_the_result_is_that_of_enumerating_every_alignment(style, seed):
    (names, sentences_of), draw = STYLES[style], random.Random(seed)
    text = [" ".join(draw.choices([*WORDS, "RARE"], k=draw.randint(1, 4))) for _ in range(25)]
    # Some vocabularies are out of order, and some leave out a word, so that <unk> has contexts.
    listed = draw.sample(WORDS, len(WORDS)) + ["RARE"] * (seed % 2)
    model = train_ngram(text, "wb", 1 + seed % 4, vocabulary=Vocabulary(listed))
    is_phonetic = style == "phones"
    letters = 0.0 if is_phonetic else draw.uniform(-1, 0.5)
    columns = {"oov": draw.uniform(-1, 1), "spelling": draw.uniform(0.2, 1), "letters": letters}
    weights = Weights(draw.uniform(0.2, 1.5), draw.uniform(-2, 1), columns)
    logits = 3 * np.random.default_rng(seed).standard_normal((FRAMES, len(names)))

    acoustic = enumerated(-log_softmax(logits, axis=1), names, sentences_of)
    sentences = list(acoustic)
    totals = graph_costs(model, sentences, weights) + list(acoustic.values())
    total_of = dict(zip(sentences, totals, strict=True))

    lexicon = PRONUNCIATIONS if is_phonetic else None
    for lattice_beam in (1e-3, 8.0):  # the search's own choice, and the lattice's
        beams = Beams(2000, 1000.0, lattice_beam)
        result = Decoder(names, model, weights=weights, beams=beams, lexicon=lexicon).decode(logits)
        assert total_of[result.text] == pytest.approx(totals.min(), abs=1e-3)
    cost = Weights(weights.lm_weight, weights.word_penalty).cost(result.lattice.arcs)
    listed = nbest_paths(result.lattice, cost, 20)
    expected = np.array([total_of[" ".join(words)] for words in listed.sentences()])
    assert listed.total(cost)[0] == pytest.approx(totals.min(), abs=1e-3)
    assert (listed.total(cost) >= expected - 1e-3).all()
    assert np.mean(np.isclose(listed.total(cost), expected, atol=1e-3)) > 0.6
    assert len(expected) >= min(20, np.count_nonzero(totals < totals.min() + 8)) * 0.6
    assert listed.total(result.lattice.arcs.frames.astype(float)).tolist() == [FRAMES] * len(
        expected
    )


def test_words_have_the_times_of_their_letters():
    silence = np.tile(spoken("A")[1], (50, 1))
    logits = np.vstack([silence, spoken("THE "), silence, spoken("CAT"), silence])
    for model in (toy_lm(), None):
        words = Decoder(LETTERS, model, frame_shift=0.04).decode(logits).words
        assert words == [("THE", 2.0, 2.2), ("CAT", 4.32, 4.52)]


def test_the_model_mends_a_misheard_letter():
    logits = spoken("THE CAT SAT", rivals=[(5, "U", 1.0)])
    assert Decoder(LETTERS).decode(logits).text == "THE CUT SAT"
    assert Decoder(LETTERS, toy_lm()).decode(logits).text == "THE CAT SAT"


def test_a_clear_unknown_word_is_recognised_and_words_do_not_run_together():
    decoder = Decoder(LETTERS, toy_lm())
    said = "THE ZEBRA SAT ON THE MAT"
    assert decoder.decode(spoken(said)).text == said
    doubtful_blanks = [(place, "<blk>", -1.5) for place, letter in enumerate(said) if letter == " "]
    assert decoder.decode(spoken(said, rivals=doubtful_blanks)).text == said


def test_a_language_without_blanks_is_decoded_by_characters():
    model, tokens = toy_lm(2, ["今 天 很 好", "天 气 很 好"] * 3), ["<pad>", "|", *"今天很好气号"]
    logits = spoken("今天很好", tokens, rivals=[(3, "号", 0.5)])
    assert Decoder(tokens).decode(logits).text == "今天很号"
    assert Decoder(tokens, model).decode(logits).text == "今 天 很 好"


@pytest.mark.parametrize("beam", [1, 3, 50])
def test_noise_leaves_a_result_at_any_beam(beam):
    logits = np.random.default_rng(beam).standard_normal((300, len(LETTERS)))
    logits[::2, 0] += 3
    lexicon = {"CAT": [[*"CAT"]], "DOG": [[*"DOG"]]}
    for options in ({}, {"lexicon": lexicon}):
        lattice = Decoder(LETTERS, toy_lm(), beams=Beams(beam), **options).decode(logits).lattice
        path = nbest_paths(lattice, lattice.arcs.costs["acoustic"], 1)
        assert path.total(lattice.arcs.frames.astype(float)).tolist() == [300]
