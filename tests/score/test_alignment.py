"""Alignments against hand counts, a plain dynamic programme, compute-wer and sclite."""

import re
import tracemalloc
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bbos_asr.errors import InputError
from bbos_asr.score import alignment
from bbos_asr.score.alignment import count_errors
from bbos_asr.score.conventions import Conventions
from bbos_asr.score.details import kaldi_summary
from bbos_asr.score.system import score_systems
from bbos_asr.text.transcripts import read_transcripts
from bbos_asr.text.transcripts.trn import write_trn
from tests.score.helpers import letters, random_utterances, sclite_letters, write_kaldi

SCLITE = Conventions("sclite")


def plain_counts(said, heard, aligner):
    """The textbook table, cell by cell. `min` keeps the first of equals."""
    swap, gap, order = {"kaldi": (1, 1, "IDS"), "sclite": (4, 3, "SID")}[aligner]
    row = [(gap * j, 0, 0, j) for j in range(len(heard) + 1)]
    for i, word in enumerate(said, 1):
        above, row = row, [(gap * i, 0, i, 0)]
        for j, other in enumerate(heard, 1):
            wrong = int(word != other)
            moves = {
                "S": np.add(above[j - 1], (swap * wrong, wrong, 0, 0)),
                "D": np.add(above[j], (gap, 0, 1, 0)),
                "I": np.add(row[-1], (gap, 0, 0, 1)),
            }
            row.append(min((moves[move] for move in order), key=lambda cell: cell[0]))
    return list(row[-1][1:])


def ragged(sequences):
    offsets = np.cumsum([0, *map(len, sequences)], dtype=np.int32)
    return np.array([word for words in sequences for word in words], np.int32), offsets


@pytest.mark.parametrize(
    ("said", "heard", "kaldi", "sclite"),
    [
        ("a b", "b c", [0, 1, 1], [0, 1, 1]),
        ("a b c d e", "d e x y z", [5, 0, 0], [0, 3, 3]),
        ("", "a b", [0, 0, 2], [0, 0, 2]),
        ("a b", "", [0, 2, 0], [0, 2, 0]),
        ("A b É", "a b é", [2, 0, 0], [1, 0, 0]),
    ],
)
def test_the_aligners_differ_in_costs_and_case(said, heard, kaldi, sclite):
    for aligner, expected in (("kaldi", kaldi), ("sclite", sclite)):
        (score,) = score_systems({"u": said}, [{"u": heard}], Conventions(aligner))
        assert score.alignment.counts.tolist() == [expected]


SENTENCES = st.lists(st.integers(0, 3), max_size=12)


@given(st.lists(st.tuples(SENTENCES, SENTENCES)), st.sampled_from(["kaldi", "sclite"]))
def test_a_batch_equals_the_plain_table(pairs, aligner):
    said, heard = ([pair[side] for pair in pairs] for side in (0, 1))
    counts = count_errors(*ragged(said), *ragged(heard), aligner=aligner)
    assert counts.tolist() == [plain_counts(*pair, aligner) for pair in pairs]


def test_hypotheses_can_share_a_reference():
    lists = ragged([[1, 2], [1], [4, 4], [3]])
    counts = count_errors(*ragged([[1, 2], [3]]), *lists, reference_of=np.array([0, 0, 1, 1]))
    assert counts.tolist() == [[0, 0, 0], [0, 1, 0], [1, 0, 1], [0, 0, 0]]


@pytest.fixture(scope="module", params=["dev_other", "test_other"])
def nbest(request, any_data):
    """A reference and a hypothesis for every entry of every list."""
    folder = any_data / "nbest" / request.param
    reference = dict(read_transcripts(folder / "ref.txt"))
    said, heard = {}, {}
    for text in sorted(folder.glob("logdir/*/*best_recog/text")):
        for utterance, words in read_transcripts(text).items():
            key = f"{utterance}_{text.parent.name}"
            said[key], heard[key] = reference[utterance], words
    assert len(said) == 10 * len(reference)
    return said, heard


def test_real_lists_equal_compute_wer(nbest, oracle, tmp_path):
    """compute-wer prints only totals, so it runs on each group that we give one DEL and INS."""
    (score,) = score_systems(nbest[0], [nbest[1]])
    groups = defaultdict(list)
    for row, (_, deletions, insertions) in enumerate(score.alignment.counts.tolist()):
        groups[deletions, insertions].append(row)
    for rows in groups.values():
        keys = [score.reference.ids[row] for row in rows]
        files = [
            write_kaldi(tmp_path / name, {key: side[key] for key in keys})
            for name, side in zip("rh", nbest, strict=True)
        ]
        line = oracle("compute-wer", *(f"ark:{file}" for file in files), text=True).stdout
        ours = score.counts(rows)
        assert f"{ours.insertions} ins, {ours.deletions} del, {ours.substitutions} sub" in line


def test_real_lists_equal_sclite_word_for_word(nbest, oracle, tmp_path):
    files = tmp_path / "ref.trn", tmp_path / "hyp.trn"
    for side, file in zip(nbest, files, strict=True):
        write_trn(side, file)
    assert letters(*score_systems(files[0], files[1:], SCLITE)) == sclite_letters(oracle, *files)


@pytest.mark.parametrize(("count", "longest"), [(300, 9), (3, 3000)])
def test_ties_and_long_utterances_give_compute_wers_output(count, longest, oracle, tmp_path):
    said, heard = (random_utterances(seed, count, longest) for seed in (1, 2))
    del heard["s_1"]
    files = write_kaldi(tmp_path / "r", said), write_kaldi(tmp_path / "h", heard)
    expected = oracle("compute-wer", "--mode=all", *(f"ark:{f}" for f in files), text=True).stdout
    assert kaldi_summary(*score_systems(files[0], files[1:])) == expected


@pytest.mark.parametrize("name", ["csrnab.{}", "test.vietnamese.{}.trn"])
def test_nists_samples_equal_sclite(name, shared, oracle):
    said, heard = (shared / "sclite" / name.format(side) for side in ("ref", "hyp"))
    assert letters(*score_systems(said, [heard], SCLITE)) == sclite_letters(oracle, said, heard)


def test_random_alternations_equal_sclite(oracle, tmp_path):
    random = np.random.default_rng(0)

    def phrase(depth):
        if depth == 0 or random.random() < 0.6:
            return random.choice(list("abcd"))
        choices = [" ".join(phrase(depth - 1) for _ in range(n)) for n in random.integers(0, 3, 2)]
        return "{ " + " / ".join(choice or "@" for choice in choices) + " }"

    said, heard = tmp_path / "ref.trn", tmp_path / "hyp.trn"
    said.write_text("".join(f"{phrase(2)} {phrase(2)} {phrase(2)} (s_{i})\n" for i in range(400)))
    write_trn(random_utterances(3, 400, 6), heard)
    ours, theirs = (
        letters(*score_systems(said, [heard], SCLITE)),
        sclite_letters(oracle, said, heard),
    )
    # Where `@` occurs, the rounding of sclite's floats settles a rare tie in the order of errors.
    assert {k: sorted(v) for k, v in ours.items()} == {k: sorted(v) for k, v in theirs.items()}


def test_characters_equal_sclite(oracle, tmp_path):
    said, heard = tmp_path / "ref.trn", tmp_path / "hyp.trn"
    write_trn({"s_1": ["今天", "天气很好"], "s_2": ["naïve", "cat"]}, said)
    write_trn({"s_1": ["今天天", "汽好"], "s_2": ["naive", "cats"]}, heard)
    (score,) = score_systems(said, [heard], Conventions("sclite", unit="char"))
    assert letters(score) == sclite_letters(oracle, said, heard, "-e", "utf-8", "-c")
    assert (score.total.errors, score.total.words) == (4, 14)


def test_sclite_counts_every_exported_word(oracle, tmp_path):
    words = [";;", "{", "a", "/", "b", "}", "@", "{laugh}", "(uh)", "%7B", "*", "a\\b", "x;y"]
    write_trn({"s_1": words}, tmp_path / "ref.trn")
    write_trn({"s_1": [*words[:-1], "x;z"]}, tmp_path / "hyp.trn")
    found = sclite_letters(oracle, tmp_path / "ref.trn", tmp_path / "hyp.trn")
    assert found == {"s_1": "C" * 12 + "S"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a " * 60_001, "60,000 words"),
        ("{ a / b } " + "a " * 20_000, "16,000 words"),
        ("{ " + "a / " * 300 + "b }", "256 alternatives"),
    ],
    ids=["plain", "alternating", "wide"],
)
def test_oversized_utterances_are_refused(line, message, tmp_path):
    (tmp_path / "r.trn").write_text(f"{line} (long)")
    with pytest.raises(InputError, match=f"r.trn.*long.*{re.escape(message)}"):
        score_systems(tmp_path / "r.trn", [{"long": "a " * 20_000}])


@pytest.mark.parametrize("aligner", ["kaldi", "sclite"])
def test_strips_give_the_whole_tables_alignment(aligner, monkeypatch):
    said, heard = random_utterances(5, 200, 24), random_utterances(6, 200, 24)
    whole = letters(*score_systems(said, [heard], Conventions(aligner)))
    monkeypatch.setattr(alignment, "_TABLE_CELLS", 0)
    monkeypatch.setattr(alignment, "_ROWS_A_STRIP", 4)
    assert letters(*score_systems(said, [heard], Conventions(aligner))) == whole


@pytest.mark.parametrize("bits_a_strip", [100, 10_000])
def test_bit_vectors_give_the_whole_tables_alignment(bits_a_strip, monkeypatch):
    said, heard = random_utterances(5, 200, 70), random_utterances(6, 200, 70)
    whole = letters(*score_systems(said, [heard]))
    monkeypatch.setattr(alignment, "_LENGTH_FOR_BITS", 0)
    monkeypatch.setattr(alignment, "_BITS_A_STRIP", bits_a_strip)
    assert letters(*score_systems(said, [heard])) == whole


@pytest.mark.parametrize("aligner", ["kaldi", "sclite"])
def test_a_long_utterance_needs_no_table(aligner):
    said = np.arange(12_000)
    heard, ends = np.where(said % 10, said, -1), np.array([0, len(said)])
    tracemalloc.start()
    counts = count_errors(said, ends, heard, ends, aligner=aligner)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert counts.tolist() == [[1200, 0, 0]] and peak < 20e6
