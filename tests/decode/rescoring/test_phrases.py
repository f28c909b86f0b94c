"""Favouring names and phrases in lists and lattices."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bbos_asr.decode import Weights, list_entries, read_lattices
from bbos_asr.decode.rescoring.phrases import FavourPhrases
from bbos_asr.lm import save_model, train_ngram
from tests.decode.toys import read_hypotheses

sentences = st.lists(st.sampled_from("ABC"), min_size=1, max_size=4).map(" ".join)


def write_lists(path, scored):
    rows = "".join(f"u\t{score}\t{text}\n" for score, text in scored)
    path.write_text(f"utterance\tscore\ttext\n{rows}")
    return path


@given(st.lists(sentences, min_size=1, max_size=4), st.lists(sentences, min_size=2, max_size=4))
def test_each_occurrence_of_a_phrase_gains_once(tmp_path_factory, phrases, pieces):
    said = [" ".join(pieces), " D ".join(pieces)]
    table = write_lists(tmp_path_factory.mktemp("lists") / "nbest.tsv", enumerate(said))
    stage = FavourPhrases(phrases, None)
    lists = stage(next(read_lattices(table)), Weights(1.0))[0]
    entries = list_entries(lists)
    totals = entries.total(lists.arcs.costs["phrase"])
    for words, total in zip(entries.sentences(), totals, strict=True):
        spans = [words[i:j] for j in range(len(words) + 1) for i in range(j)]
        assert -total == pytest.approx(sum(stage.gains.get(tuple(span), 0) for span in spans))


def test_rare_phrases_gain_more_than_common_ones():
    model = train_ngram(["THE CAT SAT"] * 3000 + ["A YAK RAN"] * 2, "wb")
    gains = FavourPhrases(["THE", "YAK", "THE GNU"], model).gains
    assert gains["THE",] == 1 < gains["YAK",] < gains["GNU",]
    assert ("THE", "GNU") in gains


@pytest.mark.parametrize("lm", [[], ["--lm", "lm.arpa"]])
def test_the_command_favours_a_phrase_however_it_is_typed(lm, bbos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_model(train_ngram(["WE MET JOAN LEE", "WE MET HIM"] * 500, "wb"), "lm.arpa")
    write_lists(tmp_path / "lists.tsv", [(-1, "WE MET JOAN LI"), (-1.2, "WE MET ZHOU LI")])
    (tmp_path / "names").write_bytes(b"\xef\xbb\xbfZhou Li\r\n\r\n")
    for options, name in [([], "JOAN"), (["--phrases", "names"], "ZHOU")]:
        bbos("rescore", "lists.tsv", *lm, *options, "-o", "out")
        assert read_hypotheses(tmp_path / "out/hyp.txt")["u"][2] == name
