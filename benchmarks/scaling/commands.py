"""The commands, in an order in which each finds the files that it reads."""

from __future__ import annotations

from collections.abc import Iterator

from benchmarks.harness import Command, bbos, without_cache
from benchmarks.scaling.inputs import NEURAL_LM, OLD_LM, TOKENS, WORDS, Inputs
from tests.demo_data import ACOUSTIC_MODEL


def on_text(given: Inputs) -> Iterator[tuple[str, Command]]:
    work, text, dev = given.work, given.text, ("--dev", given.dev)
    kn, best = work / "kn.arpa", work / "best.lm"
    treebank = given.treebank
    yield "annotate", bbos("annotate", text, "-o", treebank)
    yield "prepare vocab", bbos("prepare", "vocab", text, "-o", work / "vocab.txt")
    yield "normalize", bbos("normalize", given.prose, "-o", work / "spoken.txt")
    yield "train wb", bbos("train", "wb", text, "-o", work / "wb.arpa")
    yield "train kn", bbos("train", "kn", text, "-o", kn)
    for kind in ("bbos", "bbos-plus", "superarv", "best"):
        yield f"train {kind}", bbos("train", kind, treebank, *dev, "-o", work / f"{kind}.lm")
    yield "sweep", bbos("sweep", treebank, *dev, "-o", work / "sweep")
    yield "explain", bbos("explain", treebank, "A", "PERSON")
    yield "parse", bbos("parse", work / "superarv.lm", "--text", text)
    yield "mix", bbos("mix", kn, work / "wb.arpa", *dev, "-o", work / "mixed.arpa")
    yield "prune", bbos("prune", kn, "--threshold", 1e-6, "-o", work / "pruned.arpa")
    yield "ppl, trigram", bbos("ppl", kn, text)
    yield "ppl, best", bbos("ppl", best, text)
    yield "compile, trigram", bbos("compile", kn, "-o", work / "kn.fst")
    yield "compile, best", bbos("compile", best, "-o", work / "best.fst")


def on_speech(given: Inputs, usual: Inputs) -> Iterator[tuple[str, Command]]:
    """The models stay those of the usual text, so that only the speech grows."""
    work, words = given.work, ("--words", WORDS)
    kn, best = usual.work / "kn.arpa", usual.work / "best.lm"
    yield "prepare kaldi", bbos("prepare", "kaldi", given.speech, "-o", work / "data")
    yield "decode, pocketsphinx", bbos("decode", work / "data", "--lm", kn, "-o", work / "decoded")
    wav2vec2 = bbos(
        "decode", given.speech, "--acoustic-model", ACOUSTIC_MODEL, "-o", work / "heard"
    )
    yield "decode, wav2vec2", without_cache(wav2vec2, work / "cache")
    ctc = "decode", given.posteriors, "--tokens", TOKENS, "-o", work / "ctc"
    yield "decode CTC, greedy", bbos(*ctc)
    yield "decode CTC, trigram", bbos(*ctc, "--lm", kn)
    yield "decode CTC, trigram, phrases", bbos(*ctc, "--lm", kn, "--phrases", given.phrases)
    tune = "--tune", given.posteriors, "--tune-ref", given.posterior_references
    yield "decode CTC, trigram, tuned", bbos(*ctc, "--lm", kn, *tune)
    yield "decode CTC, best", bbos(*ctc, "--lm", best)
    for to in ("kaldi-text", "slf", "k2", "nbest"):
        target = "--to", to, "-o", work / f"converted-{to}"
        yield f"convert to {to}", bbos("convert", given.lattices, *words, *target)
    lattices = "rescore", given.lattices, *words, "--old-lm", OLD_LM
    tune = "--tune", given.lattices, "--tune-ref", given.lattice_references
    yield "rescore lattices, trigram", bbos(*lattices, "--lm", kn, "-o", work / "with-kn")
    for name, options in {"tuned": tune, "MBR": ["--mbr"], "k2": ["--engine", "k2"]}.items():
        yield f"the same, {name}", bbos(*lattices, "--lm", kn, *options, "-o", work / "out")
    yield "rescore lattices, best", bbos(*lattices, "--lm", best, "-o", work / "with-best")
    yield "combine", bbos("combine", work / "with-kn", work / "with-best", "-o", work / "out")
    lists, said = ("rescore", given.lists), given.list_references
    tune = "--tune", given.lists, "--tune-ref", said
    yield "rescore lists, trigram", bbos(*lists, "--lm", kn, "-o", work / "lists-kn")
    folds = bbos(*lists, "--lm", kn, "--tune-ref", said, "-o", work / "out")
    yield "rescore lists, trigram, cross-validated", folds
    yield "rescore lists, best, tuned", bbos(*lists, "--lm", best, *tune, "-o", work / "lists-best")
    neural = bbos("rescore", given.few_lists, "--neural-lm", NEURAL_LM, "-o", work / "neural")
    yield "rescore a few lists, DistilGPT2", without_cache(neural, work / "cache")
    score = "score", said, work / "lists-kn/hyp.txt", work / "lists-best/hyp.txt"
    yield "score, two systems", bbos(*score)
    yield "the same, with the report", bbos(*score, "-o", work / "report.html")
    yield "score whole calls", bbos("score", *map(given.calls, ("reference", "amazon", "google")))
