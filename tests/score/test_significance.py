"""MAPSSWE against sc_stats, and the bootstrap against Kaldi's and against known answers."""

import re

import numpy as np
import pytest
from scipy import stats

from bbos_asr.score.comparison import compare
from bbos_asr.score.conventions import Conventions
from bbos_asr.score.significance import bootstrap, mapsswe
from bbos_asr.score.system import score_systems
from bbos_asr.text.transcripts import read_transcripts
from bbos_asr.text.transcripts.trn import write_trn
from tests.score.helpers import sclite_sgml, write_kaldi


@pytest.fixture(scope="module")
def ranks(shared):
    """The reference, and the first three entries of each list as three systems."""
    folder = shared / "nbest/test_other"

    def system(rank):
        texts = sorted(folder.glob(f"logdir/*/{rank}best_recog/text"))
        return {key: words for text in texts for key, words in read_transcripts(text).items()}

    return [read_transcripts(folder / "ref.txt"), *map(system, (1, 2, 3))]


@pytest.mark.parametrize(("first", "second", "size"), [(1, 2, None), (3, 2, None), (2, 3, 200)])
def test_mapsswe_equals_sc_stats(first, second, size, ranks, oracle, tmp_path):
    said, *heard = files = [tmp_path / f"{name}.trn" for name in "rab"]
    for rank, file in zip((0, first, second), files, strict=True):
        write_trn({key: ranks[rank][key] for key in ranks[0].ids[:size]}, file)
    sgml = b"".join(sclite_sgml(oracle, said, file) for file in heard)
    report = oracle("sc_stats", "-p", "-t", "mapsswe", "-v", "-n", "-", input=sgml).stdout
    segments, z = re.search(rb"# segs: (\d+).*Z Stat: (\S+)\)", report).groups()
    ours = mapsswe(*score_systems(said, heard, Conventions("sclite")))
    assert (ours.segments, ours.z) == (int(segments), pytest.approx(float(z), abs=1e-3))
    assert ours.p == pytest.approx(2 * stats.norm.sf(abs(ours.z)))


def test_segments_by_hand():
    # Errors at a and c share a segment; two good words close it; an insertion breaks a run.
    said = {"u": "a b c d e f g h i"}
    systems = [{"u": "X b X d e f g Y h i"}, {"u": "a b c d e X g h i Y"}]
    ours = mapsswe(*score_systems(said, systems))
    differences = [2 - 0, 1 - 1, 0 - 1]
    assert (ours.segments, ours.z) == (3, pytest.approx(stats.ttest_1samp(differences, 0)[0]))


def test_systems_may_choose_different_alternatives(tmp_path):
    (tmp_path / "r.trn").write_text("a { b c / d / @ } e f g h (u)\n")
    systems = [{"u": "X b c e f g X"}, {"u": "a e f g h"}]
    assert mapsswe(*score_systems(tmp_path / "r.trn", systems)).segments == 2


def test_bootstrap_agrees_with_kaldi(ranks, oracle, tmp_path):
    sets = [{key: ranks[rank][key] for key in ranks[0].ids[:200]} for rank in (0, 2, 3)]
    files = [write_kaldi(tmp_path / str(i), utterances) for i, utterances in enumerate(sets)]
    report = oracle("compute-wer-bootci", *(f"ark:{file}" for file in files), text=True).stdout
    rows = compare(files[0], {"a": files[1], "b": files[2]}).table.rows
    for row, interval in zip(rows, re.findall(r"\[ (\S+), (\S+) \]", report), strict=True):
        assert [row["wer_low"], row["wer_high"]] == pytest.approx([*map(float, interval)], abs=0.15)
    improves = float(re.search(r"improving Set1: (\S+)", report)[1]) / 100
    assert rows[1]["p_bootstrap"] == pytest.approx(2 * min(improves, 1 - improves), abs=0.03)


def test_one_word_utterances_give_the_binomial_interval():
    errors = np.arange(1000) < 200
    low, high, _ = bootstrap(errors.astype(int), np.ones(1000, int))
    assert [low, high] == pytest.approx(stats.binom.ppf([0.025, 0.975], 1000, 0.2) / 10, abs=0.11)


def test_noise_is_rarely_called_a_gain_and_a_gain_is_found():
    random = np.random.default_rng(0)
    said = {f"u{i}": ["a", "b", "c", "d", "e", "f"] for i in range(100)}

    def system(rate):
        return {k: np.where(random.random(6) < rate, "x", v).tolist() for k, v in said.items()}

    def verdict(rate):
        return compare(said, {"old": system(0.2), "new": system(rate)}).table.rows[1]["verdict"]

    assert sum(verdict(0.2) != "within noise" for _ in range(60)) <= 6
    assert (verdict(0.1), verdict(0.35)) == ("better", "worse")
