"""Training, loading, scoring, compiling, mixing and pruning n-grams on the novels."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from bbos_asr.io.files import write_text
from bbos_asr.io.symbols import write_symbols
from bbos_asr.lm import Vocabulary, read_vocabulary
from bbos_asr.lm.corpus import Corpus, read_corpus, split_sentences
from bbos_asr.lm.fst.tables import kaldi_symbols
from bbos_asr.lm.vocabulary import BOS, EOS, UNK
from benchmarks.harness import DATA, Command, Peer, Race, Workspace, bbos, run, shell

NOVELS = DATA / "novels"
OTHER_WORD = "OTHERWORD"  # lmplz refuses a literal <unk>
PERTURBED_SHARE = 0.1


def _write_sentences(pieces: Iterable[Corpus], path: Path) -> None:
    with write_text(path) as stream:
        for corpus in pieces:
            spelling = np.array([f"{word} " for word in corpus.vocabulary.words], object)
            spelling[[UNK, BOS, EOS]] = f"{OTHER_WORD} ", "", "\n"
            for tokens in split_sentences(corpus.tokens, 1 << 20):
                stream.write("".join(spelling[tokens]).replace(" \n", "\n"))


def plain_text(work: Workspace, name: str) -> Path:
    """Plain text on the 20k vocabulary, so that every tool counts the same n-grams."""

    def make(path: Path) -> None:
        corpus = read_corpus(NOVELS / f"{name}.txt.gz")
        _write_sentences([corpus.on(read_vocabulary(NOVELS / "vocab.txt"))], path)

    return work.cached(f"ngram-{name}.txt", make)


def write_perturbed_copies(work: Workspace, copies: float, path: Path) -> None:
    """Shuffled copies of the large text, each with a tenth of its words drawn anew.

    Its n-grams then multiply, as those of a longer text do. The last copy may be a part of one.
    """
    corpus = read_corpus(plain_text(work, "train"))
    sentences = np.split(corpus.tokens, np.flatnonzero(corpus.tokens == BOS)[1:])

    def copy(seed: int) -> Corpus:
        random = np.random.default_rng(seed)
        chosen = random.permutation(len(sentences))[: round((copies - seed) * len(sentences))]
        tokens = np.concatenate([sentences[i] for i in chosen])
        words = np.flatnonzero(tokens > EOS)
        changed = words[random.random(len(words)) < PERTURBED_SHARE]
        tokens[changed] = tokens[random.choice(words, len(changed))]
        return Corpus(tokens, corpus.vocabulary)

    _write_sentences(map(copy, range(math.ceil(copies))), path)


def _tenfold_text(work: Workspace) -> Path:
    return work.cached("ngram-tenfold.txt", lambda path: write_perturbed_copies(work, 10, path))


def _arpa(work: Workspace, name: str) -> Path:
    def train(path: Path) -> None:
        run(bbos("train", "kn", plain_text(work, name), "-o", path))

    return work.cached(f"ngram-{name}.arpa", train)


def _training(work: Workspace, text: Path, order: int, lmplz_memory: str) -> list[Command]:
    """Our command and KenLM's. Each ends by printing the numbers of n-grams that it wrote."""
    arpa, header = work / "out.arpa", f" && head -n {order + 1} {{}}"
    ours = bbos("train", "kn", text, "--order", order, "--memory", "2G", "-o", arpa)
    lmplz = "lmplz -o {} -S {} -T {} --discount_fallback < {} > {}"
    return [
        shell("{} " * len(ours) + header, *ours, arpa),
        shell(lmplz + header, order, lmplz_memory, work.folder, text, arpa, arpa),
    ]


def _same_ngram_counts(ours: str, theirs: str) -> None:
    assert ours == theirs, f"we wrote {ours!r}, and the peer {theirs!r}"


def _training_race(
    work: Workspace, name: str, order: int, title: str, target: float, megabytes: float | None
) -> Race:
    ours, theirs = _training(work, plain_text(work, name), order, "1G")
    return Race(title, ours, [Peer("lmplz -S 1G", theirs, target)], megabytes, _same_ngram_counts)


def train_trigram(work: Workspace) -> Race:
    return _training_race(work, "train", 3, "Kneser-Ney trigram to ARPA, 12.8M words", 5, 1200)


def train_fourgram(work: Workspace) -> Race:
    return _training_race(work, "train", 4, "Kneser-Ney 4-gram to ARPA, 12.8M words", 3, None)


def train_small(work: Workspace) -> Race:
    return _training_race(work, "small", 3, "Kneser-Ney trigram to ARPA, 1.25M words", 1, None)


def train_tenfold(work: Workspace) -> Race:
    """Time is about linear if ten runs on a tenth of the text take over half as long."""
    ours, theirs = _training(work, _tenfold_text(work), 3, "2G")
    tenth = _training(work, plain_text(work, "train"), 3, "2G")[0]
    return Race(
        "Kneser-Ney trigram to ARPA, 128M words, --memory 2G",
        ours,
        [Peer("lmplz -S 2G", theirs, 1), Peer("ten of our runs on 12.8M words", tenth, 0.5, 10)],
        max_megabytes=2048,
    )


def load_arpa(work: Workspace) -> Race:
    arpa = _arpa(work, "train")
    return Race(
        "ARPA of 8M n-grams to the native format",
        bbos("compile", arpa, "-o", work / "out.lm"),
        [Peer("KenLM build_binary", ["build_binary", arpa, work / "out.klm"], 3)],
    )


def _same_perplexity(ours: str, theirs: str) -> None:
    found = re.search(r"including OOVs:\s+(\S+)", theirs)
    assert found and math.isclose(json.loads(ours)["ppl"], float(found[1]), rel_tol=1e-4)


def perplexity(work: Workspace) -> Race:
    arpa, text = _arpa(work, "train"), plain_text(work, "train")
    ours = work.cached("ngram-train.lm", lambda path: run(bbos("compile", arpa, "-o", path)))
    theirs = work.cached("ngram-train.klm", lambda path: run(["build_binary", arpa, path]))
    return Race(
        "Perplexity of 12.8M words",
        bbos("ppl", ours, text, "--json"),
        [Peer("KenLM query", shell("query -v summary {} < {}", theirs, text), 3)],
        check=_same_perplexity,
    )


def compile_grammar(work: Workspace) -> Race:
    arpa, fst = _arpa(work, "train"), work / "out.fst"
    vocabulary = Vocabulary([*read_vocabulary(NOVELS / "vocab.txt").words, OTHER_WORD])
    words = work.cached("ngram-words.txt", lambda p: write_symbols(kaldi_symbols(vocabulary), p))
    arpa2fst = ["arpa2fst", "--disambig-symbol=#0", f"--read-symbol-table={words}", arpa, fst]
    return Race(
        "ARPA of 8M n-grams to G.fst",
        bbos("compile", arpa, "--words", words, "-o", fst),
        [Peer("Kaldi arpa2fst", arpa2fst, 10)],
    )


def _halves(work: Workspace) -> list[Path]:
    """A trigram of each half of the large text."""

    def trainer(half: int) -> Callable[[Path], object]:
        def train(path: Path) -> None:
            command = bbos("train", "kn", "-", "-o", path)
            pipeline = "split -n {} {} | " + "{} " * len(command)
            run(shell(pipeline, f"l/{half}/2", plain_text(work, "train"), *command))

        return train

    return [work.cached(f"ngram-half{half}.arpa", trainer(half)) for half in (1, 2)]


def mix(work: Workspace) -> Race:
    (first, second), out = _halves(work), work / "out.arpa"
    opengrm = (
        "ngramread --ARPA {0} {2}.1 & ngramread --ARPA {1} {2}.2; wait $!; "
        "ngrammerge --method=model_merge --normalize --alpha=0.5 --beta=0.5 {2}.1 {2}.2 "
        "| ngramprint --ARPA > {2}"
    )
    return Race(
        "Mixing two ARPA files of 4.5M n-grams",
        bbos("mix", first, second, "--weights", "0.5,0.5", "-o", out),
        # IRSTLM's interpolate-lm only scores with a mixture, and writes no merged model.
        [Peer("OpenGrm ngrammerge", shell(opengrm, first, second, out), 3)],
    )


def prune(work: Workspace) -> Race:
    arpa, out, threshold = _arpa(work, "train"), work / "out.arpa", "1e-7"
    opengrm = (
        "ngramread --ARPA {} | ngramshrink --method=relative_entropy --theta={} "
        "| ngramprint --ARPA > {}"
    )
    return Race(
        "Entropy pruning of an ARPA file of 8M n-grams",
        bbos("prune", arpa, "--threshold", threshold, "-o", out),
        [
            Peer("OpenGrm ngramshrink", shell(opengrm, arpa, threshold, out), 3),
            Peer("IRSTLM prune-lm", ["prune-lm", f"--threshold={threshold}", arpa, out], 3),
        ],
    )


ROWS = [
    train_trigram,
    train_fourgram,
    train_small,
    load_arpa,
    perplexity,
    compile_grammar,
    mix,
    prune,
    train_tenfold,
]
