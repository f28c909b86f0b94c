"""The sweep and `explain`, against models that are trained one at a time."""

import json

import numpy as np
import pytest

from bbos_asr.lm import load_model, perplexity
from tests.lm.bbos.toys import distribution, literal_bin, plain, random_case


def records(path):
    return json.loads(path.read_text())


def test_the_sweep_has_155_mixtures_that_training_gives_too(bbos, files, tmp_path):
    test = tmp_path / "test.txt"
    test.write_text("\n".join(plain(random_case(9)[0])))
    printed = bbos("sweep", *files, "--test", test, "-o", tmp_path / "out").stdout
    rows = records(tmp_path / "out/mixtures.json")
    ppl = {(row["metric"], row["bins"]): row["ppl"] for row in rows}
    assert len(rows) == len(ppl) == 155
    ppl |= {("shuffled", r["bins"]): r["ppl"] for r in records(tmp_path / "out/shuffled.json")}
    for key, options in {
        ("none", "1,2,3,4,5"): [],
        ("modularity", "1,3"): ["--metric", "modularity", "--bins", "1,3"],
        ("degree", "4"): ["--metric", "degree", "--bins", "4"],
        ("shuffled", "2"): ["--shuffle-ontology", "1", "--bins", "2"],
    }.items():
        bbos("train", "bbos", *files, *options, "-o", tmp_path / "m.lm")
        assert ppl[key] == pytest.approx(perplexity(load_model(tmp_path / "m.lm"), test).ppl, 1e-4)

    table = {row["bins"]: row for row in records(tmp_path / "out/table1.json")}
    assert table["1 ≤ d ≤ 3"]["hits"] == ppl["hits", "1,2,3"]
    chosen = min((row for row in rows if row["metric"] == "degree"), key=lambda r: r["dev_ppl"])
    assert table["best on dev"]["degree"] == chosen["ppl"]
    assert printed == (tmp_path / "out/table1.txt").read_text()
    assert (tmp_path / "out/sweep.png").read_bytes().startswith(b"\x89PNG")


def test_the_sweep_is_the_same_on_a_cluster(bbos, files, tmp_path, library):
    arguments = ["sweep", *files, "--max-distance", 2, "-o", tmp_path / "out"]
    alone = bbos(*arguments, "--nj", 1).stdout
    cluster = library("distributed").LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    )
    with cluster:
        assert bbos(*arguments, "--scheduler", cluster.scheduler_address).stdout == alone


def recogniser_output(folder, seed):
    """Text lattices that each offer a sentence or its neighbour, and the references."""
    folder.mkdir()
    sentences, random = plain(random_case(seed, sentences=41)[0]), np.random.default_rng(seed)
    lines = []
    for i in range(40):
        lines.append(f"u{i}")
        for at, word in enumerate(said := sentences[i].split()):
            for option in dict.fromkeys([word, random.choice(sentences[i + 1].split())]):
                lines.append(
                    f"{at} {at + 1} {option} 0,{random.normal(20 * (option != word), 20)},"
                )
        lines += [f"{len(said)} 0,0,", ""]
    (folder / "lat.txt").write_text("\n".join(lines) + "\n")
    (folder / "ref").write_text("".join(f"u{i} {sentences[i]}\n" for i in range(40)))
    return folder / "lat.txt", folder / "ref"


def test_table_two_is_what_rescore_and_score_give(bbos, files, tmp_path):
    (dev, dev_ref), (test, ref) = (recogniser_output(tmp_path / str(seed), seed) for seed in (7, 8))
    tune, near = ["--tune", dev, "--tune-ref", dev_ref], ["--max-distance", 2]
    bbos("sweep", *files, *near, *tune, "--lattices", test, "--ref", ref, "-o", tmp_path / "out")
    rows = records(tmp_path / "out/table2.json")
    assert [row["model"] for row in rows] == [
        *("Witten-Bell", "Kneser-Ney", "BBOS", "BBOS"),
        *("HITS", "PageRank", "Modularity", "Degree", "Shuffled"),
    ]
    row = rows[7]
    options = ["--metric", "degree", "--bins", row["bins"]]
    bbos("train", "bbos", *files, *near, *options, "-o", tmp_path / "m.lm")
    bbos("rescore", test, "--lm", tmp_path / "m.lm", *tune, "-o", tmp_path / "rescored")
    (score,) = json.loads(bbos("score", ref, tmp_path / "rescored/hyp.txt", "--json").stdout)
    assert row["wer"] == pytest.approx(score["wer"], abs=0.01) and row["wer"] > 0
    assert row["sub"] == pytest.approx(100 * score["sub"] / score["words"])
    kept = tmp_path / f"out/hyp/degree-{row['bins'].replace(',', '-')}.txt"
    assert kept.read_text() == (tmp_path / "rescored/hyp.txt").read_text()


def test_table_two_needs_a_dev_set(bbos, files, tmp_path):
    test, ref = recogniser_output(tmp_path / "test", 1)
    arguments = ["sweep", *files, "--lattices", test, "--ref", ref, "-o", tmp_path / "out"]
    assert "needs all of" in bbos(*arguments, fails=True).stderr
    result = bbos(*arguments, "--tune", tmp_path / "absent", "--tune-ref", ref, fails=True)
    assert "absent" in result.stderr and not (tmp_path / "out").exists()


@pytest.mark.parametrize("word", ["N2NN", "OF"])
@pytest.mark.parametrize("history", [[], ["THE"], ["<s>", "THE"]])
def test_explain_gives_the_equations_counts_and_the_models_probability(
    bbos, files, tmp_path, history, word
):
    text, _, edges = random_case(0, sentences=200)
    # Each lexeme gets just the forms that the literal implementation sees.
    words = {word for line in plain(text[:150]) for word in line.split()} - {"BOTH"}
    (tmp_path / "vocab.txt").write_text("\n".join(words))
    files = [*files, "--vocab", tmp_path / "vocab.txt"]
    rows = json.loads(bbos("explain", *files, *history, word, "--json").stdout)
    known = [
        line.replace("BOTH/n0/NN", "BOTH").replace("BOTH/v0/VB", "BOTH") for line in text[:150]
    ]
    expected = [literal_bin(known, edges, 3, d, 5)[*history, word] for d in range(1, 6)]
    assert [row["count"] for row in rows[1:6]] == pytest.approx(expected) and sum(expected) > 0
    assert sum(row["share"] for row in rows[:6]) == pytest.approx(1)
    if "<s>" in history:
        bbos("train", "bbos", *files, "-o", tmp_path / "m.lm")
        probability = distribution(load_model(tmp_path / "m.lm"), history[1:])[word]
        assert rows[-1]["probability"] == pytest.approx(probability)


def test_explain_names_what_it_cannot_explain(bbos, files):
    assert "no entry, so no relatives" in bbos("explain", *files, "THE").stdout
    assert "Did you mean THE?" in bbos("explain", *files, "the", fails=True).stderr
    assert "not in the vocabulary" in bbos("explain", *files, "$(x)", fails=True).stderr
    for ngram in ("", "<s>", "THE <s> OF"):
        assert "give a word" in bbos("explain", *files, ngram, fails=True).stderr
