"""Pauses, noises and the recogniser's own unknown word are no misspelt words."""

import json
import math

import pytest

from bbos_asr.lm import load_model
from bbos_asr.lm.spelling import UnknownWords
from tests.decode.toys import graph_costs, read_hypotheses, unigram

LN10 = math.log(10)


def slf(*links):
    """Each link is its two nodes, its word, and its acoustic and LM costs."""
    nodes = "".join(f"I={i}\n" for i in range(1 + max(link[1] for link in links)))
    lines = (
        f"J={j} S={s} E={e} W={w} a={-a} l={-lm}\n" for j, (s, e, w, a, lm) in enumerate(links)
    )
    return "VERSION=1.0\nlmscale=10\n" + nodes + "".join(lines)


@pytest.fixture
def bigram(here):
    text = unigram(A=-0.5, B=-2, unk=-3).replace("\n\n\\1", "\nngram 2=1\n\n\\1")
    here({"bigram": text.replace("\\end", "\\2-grams:\n-0.25\tA B\n\n\\end")})


@pytest.mark.parametrize("silence", ["<sil>", "[SILENCE]", "!SIL", "<SIL>"])
def test_a_silence_is_no_word(bbos, here, engine, bigram, silence):
    links = (0, 1, "A", 0, 1), (1, 2, silence, 0, 0), (1, 2, "A", 5, 1), (2, 3, "B", 0, 1)
    folder = here({"u1.slf": slf(*links), "ref": "u1 A B\n"})
    for models in ([], ["--lm", "bigram"]):
        bbos("rescore", "u1.slf", *models, "--engine", engine, "--oracle", "ref", "-o", "out")
        for name in ("hyp.txt", "oracle.txt"):
            assert read_hypotheses(folder / "out" / name) == {"u1": ["A", "B"]}
    assert graph_costs("out")["A B"] == pytest.approx((0.5 + 0.25 + 1) * LN10, abs=1e-4)
    bbos("combine", "u1.slf", "out", "-o", "combined")
    assert read_hypotheses(folder / "combined/hyp.txt") == {"u1": ["A", "B"]}


@pytest.mark.parametrize("noise", ["[laughter]", "<NOISE>", "++BREATH++"])
def test_a_noise_keeps_its_first_pass_cost_unless_the_new_lm_has_it(bbos, here, bigram, noise):
    links = (0, 1, "A", 0, LN10), (1, 2, noise, 0, 4 * LN10), (2, 3, "B", 0, 2 * LN10)
    here({"u1.slf": slf(*links), "old": unigram(A=-1, B=-1, **{noise: -4})})
    here({"noisy": unigram(A=-1, B=-1, **{noise: -2})})
    for options, log10_cost in [
        ("--lm bigram", 0.5 + 4 + 0.25 + 1),
        ("--lm bigram --old-lm old", 0.5 + 4 + 0.25 + 1),
        ("--lm noisy", 1 + 2 + 1 + 1),
        ("--lm noisy --old-lm old", 1 + 2 + 1 + 1),
    ]:
        result = bbos("rescore", "u1.slf", *options.split(), "-o", "out")
        assert graph_costs("out") == pytest.approx({f"A {noise} B": log10_cost * LN10}, abs=1e-4)
        assert noise not in result.stderr


@pytest.mark.parametrize("label", ["<unk>", "<UNK>", "[unk]"])
def test_the_recognisers_unknown_word_gets_the_whole_of_the_models(bbos, here, label):
    here({"u1.slf": slf((0, 1, label, 0, 1), (0, 1, "X", 0, 1))})
    here({"open": unigram(A=-0.5, B=-4, unk=-1)})
    bbos("rescore", "u1.slf", "--lm", "open", "-o", "out")
    assert graph_costs("out") == pytest.approx({label: 2 * LN10, "X": 5 * LN10 + 3}, abs=0.01)
    first_release = {"lm_weight": 10, "word_penalty": 0, "columns": {"lm1": 1, "oov": 3}}
    here({"weights.json": json.dumps(first_release)})
    bbos("rescore", "u1.slf", "--lm", "open", "--weights", "weights.json", "-o", "out")
    assert graph_costs("out") == pytest.approx(dict.fromkeys([label, "X"], 2 * LN10 + 3), abs=0.01)


def test_a_free_ctc_search_pays_for_its_spellings_and_its_letters(bbos, here):
    folder = here({"table": "utterance score text\nu1 0 ABBA\nu1 0 A B\n"})
    bbos(
        "rescore", "table", "--system", "ctc", "--lm", "new", "--weight", "letters=-2", "-o", "out"
    )
    (log10_share,) = UnknownWords(load_model(folder / "new")).log10_shares(["ABBA"])
    expected = {"ABBA": (3 - log10_share + 1) * LN10 - 8, "A B": 3.5 * LN10 - 4}
    assert graph_costs("out") == pytest.approx(expected, abs=0.01)
