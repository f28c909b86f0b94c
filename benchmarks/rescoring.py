"""Rescoring 120 LibriSpeech lattices with a trigram of 8M n-grams, beside Kaldi and k2."""

from __future__ import annotations

from pathlib import Path

from bbos_asr.lm import read_symbols
from benchmarks.harness import DATA, InProcess, Peer, Race, Workspace, bbos, python, run, shell

LATTICES, NOVELS = DATA / "lattices/librispeech", DATA / "novels"
WORDS = LATTICES / "words.txt"

RESCORE = (
    'lattice-lmrescore --lm-scale=-1 "ark:gunzip -c {}|" {} ark:- |'
    " lattice-lmrescore-const-arpa ark:- {} ark:- | gzip -c > {}"
)
# The loop of steps/scoring/score_kaldi_wer.sh, a job on each core.
GRID = """
for penalty in 0.0 0.5 1.0; do
  seq 7 17 | xargs -P "$(nproc)" -I LMWT bash -o pipefail -ec "gunzip -c {} |
    lattice-scale --inv-acoustic-scale=LMWT ark:- ark:- |
    lattice-add-penalty --word-ins-penalty=$penalty ark:- ark:- |
    lattice-best-path --word-symbol-table={} ark:- ark,t:{}-$penalty-LMWT.txt 2> /dev/null"
done
"""
OUR_K2 = """
import sys, time, k2
from bbos_asr.decode import Outputs
from bbos_asr.decode import Rescorer
from bbos_asr.decode import rescore
lattices, model, words, output = sys.argv[1:]
started = time.perf_counter()
rescorer = Rescorer([model], words=words, engine="k2")
rescore(lattices, output, rescorer, lm_weight=10, outputs=Outputs(lattices=False))
print(time.perf_counter() - started)
"""
# The steps of icefall's rescore_with_whole_lattice.
USUAL_K2 = """
import sys, time, k2, torch
started = time.perf_counter()
saved = torch.load(sys.argv[1])
lattice = k2.Fsa.from_dict({name: saved[name] for name in ("arcs", "lm_scores")})
lattice.scores = (lattice.scores - lattice.lm_scores) / 10
del lattice.lm_scores
G = k2.Fsa(torch.load(sys.argv[2])["arcs"])
G = k2.arc_sort(k2.add_epsilon_self_loops(G))
to_G = torch.zeros(lattice.shape[0], dtype=torch.int32)
product = k2.intersect_device(G, k2.add_epsilon_self_loops(lattice), to_G, sorted_match_a=True)
product = k2.connect(k2.remove_epsilon_self_loops(product))
k2.shortest_path(k2.top_sort(product), use_double_scores=True)
print(time.perf_counter() - started)
"""


def _archive(work: Workspace) -> Path:
    parts = [LATTICES / name / "lat.1.gz" for name in ("dev", "test")]
    return work.cached("rescore-lat.gz", lambda path: run(shell("cat {} {} > {}", *parts, path)))


def _trigram(work: Workspace, suffix: str = "lm") -> Path:
    def train(path: Path) -> None:
        text, vocabulary = NOVELS / "train.txt.gz", NOVELS / "vocab.txt"
        run(bbos("train", "kn", text, "--vocab", vocabulary, "-o", path))

    native = work.cached("rescore-kn3.lm", train)
    table = ["--words", WORDS] if suffix == "pt" else []
    return work.cached(
        f"rescore-kn3.{suffix}",
        lambda path: run(bbos("compile", native, *table, "-o", path)),
    )


def _const_arpa(work: Workspace) -> Path:
    ids = read_symbols(WORDS)
    to_ids = (
        'NR == FNR {split($0, f, " "); id[f[1]] = f[2]; id["<unk>"] = id["<UNK>"]; next} '
        'NF > 1 {n = split($2, w, " "); $2 = id[w[1]]; '
        'for (i = 2; i <= n; i++) $2 = $2 " " id[w[i]]} 1'
    )
    line = (
        "awk -F '\\t' -v OFS='\\t' {} {} {} |"
        " arpa-to-const-arpa --bos-symbol={} --eos-symbol={} --unk-symbol={} - {}"
    )
    special = ids["<s>"], ids["</s>"], ids["<UNK>"]
    return work.cached(
        "rescore-kn3.carpa",
        lambda path: run(shell(line, to_ids, WORDS, _trigram(work, "arpa"), *special, path)),
    )


def _old_grammar(work: Workspace) -> Path:
    line = "gunzip -c {} | arpa2fst --disambig-symbol=#0 --read-symbol-table={} - {}"
    arpa = LATTICES / "first-pass.arpa.gz"
    return work.cached("rescore-old.fst", lambda path: run(shell(line, arpa, WORDS, path)))


def _kaldi_arguments(work: Workspace) -> list[Path]:
    line = "fstproject --project_type=output {} {}"
    old = work.cached("rescore-old-eps.fst", lambda p: run(shell(line, _old_grammar(work), p)))
    return [_archive(work), old, _const_arpa(work), work / "rescored-by-kaldi.gz"]


def _our_arguments(work: Workspace) -> list[object]:
    models = "--old-lm", _old_grammar(work), "--lm", _trigram(work)
    return ["rescore", _archive(work), "--words", WORDS, *models, "-o", work / "rescored"]


def native(work: Workspace) -> Race:
    return Race(
        "Rescore 120 lattices with a trigram",
        bbos(*_our_arguments(work)),
        [Peer("lattice-lmrescore-const-arpa", shell(RESCORE, *_kaldi_arguments(work)), target=7)],
    )


def with_grid(work: Workspace) -> Race:
    arguments = _kaldi_arguments(work)
    kaldi = shell(RESCORE + GRID, *arguments, arguments[-1], WORDS, work / "kaldi-grid")
    return Race(
        "The same, with the 33-point weight grid",
        bbos(*_our_arguments(work), "--grid"),
        [Peer("that and Kaldi's scoring loop", kaldi, target=15)],
    )


def through_k2(work: Workspace) -> Race:
    """Both sides replace `lm_scores`, as icefall does. The peer's back-off scores are inexact.

    Each clock starts once the libraries are loaded, and covers reading the lattices and the model.
    """
    lattices = work.cached(
        "rescore-lat.pt",
        lambda path: run(bbos("convert", _archive(work), "--to", "k2", "-o", path)),
    )
    usual = InProcess(python("-c", USUAL_K2, lattices, _trigram(work, "pt")))
    return Race(
        "The same through k2, in process",
        InProcess(python("-c", OUR_K2, lattices, _trigram(work), WORDS, work / "rescored-k2")),
        [Peer("k2 with a whole epsilon G", usual, target=2)],
    )


def hundred_best(work: Workspace) -> Race:
    line = "gunzip -c {} | lattice-to-nbest --acoustic-scale=0.1 --n=100 ark:- ark:{}"
    options = "--to", "kaldi", "-n", 100, "--lm-weight", 10
    return Race(
        "100-best of 120 lattices",
        bbos("convert", _archive(work), *options, "-o", work / "our-100-best.ark"),
        [Peer("lattice-to-nbest", shell(line, _archive(work), work / "100-best.ark"), target=4)],
    )


ROWS = [native, with_grid, through_k2, hundred_best]
