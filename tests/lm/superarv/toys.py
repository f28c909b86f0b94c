"""Small treebanks, written by rule or word by word."""

import random
import tempfile
from pathlib import Path

from bbos_asr.annotate import read_conllu

# form, upos, xpos, feats, head, then spaCy's label and that of Universal Dependencies
WHAT_DID_YOU_LEARN = """
WHAT PRON WP PronType=Int 4 dobj obj
DID AUX VBD Tense=Past|VerbForm=Fin 4 aux aux
YOU PRON PRP Case=Nom|Person=2|PronType=Prs 4 nsubj nsubj
LEARN VERB VB VerbForm=Inf 0 ROOT root
"""


def conllu(*sentences, universal=False):
    """CoNLL-U for sentences that are laid out as `WHAT_DID_YOU_LEARN` is."""
    lines = []
    for sentence in sentences:
        for number, row in enumerate(sentence.strip().splitlines(), 1):
            form, upos, xpos, feats, head, *labels = row.split()
            label = labels[-1 if universal else 0]
            fields = [number, form, form.lower(), upos, xpos, feats, head, label, "_", "_"]
            lines.append("\t".join(map(str, fields)))
        lines.append("")
    return "\n".join(lines) + "\n"


def treebank(*sentences, universal=False):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "toy.conllu"
        path.write_text(conllu(*sentences, universal=universal))
        return read_conllu(path)


def clauses(count, seed=0, nouns=("FISH", "DUCK", "SAW", "DOG", "ÉTÉ")):
    """Subject, verb and maybe an object. Some words are both nouns and verbs."""
    draw, sentences = random.Random(seed), []
    for _ in range(count):
        has_article, has_object = draw.random() < 0.5, draw.random() < 0.6
        verb = 2 + has_article
        rows = ["THE DET DT _ 2 det"] * has_article
        rows.append(f"{draw.choice(nouns)} NOUN NN Number=Sing {verb} nsubj")
        rows.append(f"{draw.choice(['FISH', 'DUCK', 'SAW', 'ATE'])} VERB VBD _ 0 root")
        rows += [f"{draw.choice(nouns)} NOUN NN Number=Sing {verb} dobj"] * has_object
        sentences.append("\n".join(rows))
    return sentences


def plain(sentences):
    return [" ".join(row.split()[0] for row in s.strip().splitlines()) for s in sentences]
