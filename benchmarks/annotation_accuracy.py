"""How the way that ASR text is shown to spaCy changes its accuracy on a UD treebank.

Usage: python -m benchmarks.annotation_accuracy en_ewt-ud-test.conllu.gz
"""

from __future__ import annotations

import sys
from collections.abc import Callable

import numpy as np

from bbos_asr.annotate import ROOT, annotate, read_conllu
from bbos_asr.parallel import Workers
from bbos_asr.resources import load_spacy


def main(path: str) -> None:
    gold = read_conllu(path)
    spoken = np.array(gold.upos.strings()) != "PUNCT"
    kept = np.flatnonzero(spoken)
    forms = np.array(gold.form.strings(), object)
    sentences = [
        list(forms[part])
        for part in np.split(kept, np.searchsorted(kept, gold.offsets[1:-1]))
        if len(part)
    ]
    gold_tags = np.array(gold.xpos.strings())[spoken]

    def report(name: str, tags: list[str], heads: np.ndarray) -> None:
        right_heads = np.where(heads == ROOT, ROOT, kept[heads]) == gold.head[spoken]
        print(
            f"| {name} | {100 * np.mean(gold_tags == tags):.1f} | {100 * right_heads.mean():.1f} |"
        )

    nlp = load_spacy(exclude=("ner", "senter", "lemmatizer"))
    from spacy.tokens import Doc

    def directly(name: str, recase: Callable[[str], str]) -> None:
        docs = (
            Doc(
                nlp.vocab, list(map(recase, words)), sent_starts=[True] + [False] * (len(words) - 1)
            )
            for words in sentences
        )
        tokens = [token for doc in nlp.pipe(docs) for token in doc]
        shifts = np.array([token.head.i - token.i for token in tokens])
        heads = np.where(shifts == 0, ROOT, np.arange(len(tokens)) + shifts)
        report(name, [token.tag_ for token in tokens], heads)

    print(f"{len(kept):,} words\n\n| Shown as | Tags right, % | Heads right, % |\n|---|---|---|")
    directly("upper case, as it is", str.upper)
    directly("lower case", str.lower)
    for name, recase in (("`annotate`", str.upper), ("`annotate`, given the true case", str)):
        found = annotate((recase(" ".join(words)) for words in sentences), Workers(1))
        report(name, found.xpos.strings(), found.head)


if __name__ == "__main__":
    main(sys.argv[1])
