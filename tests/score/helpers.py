"""Small test sets, and sclite's view of them."""

import re

import numpy as np

from bbos_asr.score.details import LETTERS


def random_utterances(seed, count, longest):
    """Four words are few enough to make ties common."""
    random = np.random.default_rng(seed)
    lengths = random.integers(0, longest + 1, count)
    return {f"s_{i}": random.choice(list("abcd"), n).tolist() for i, n in enumerate(lengths)}


def write_kaldi(path, utterances):
    path.parent.mkdir(exist_ok=True)
    lines = (
        f"{key} {words if isinstance(words, str) else ' '.join(words)}\n"
        for key, words in utterances.items()
    )
    path.write_text("".join(lines))
    return path


def letters(score):
    """Each utterance's alignment, such as "CCSID"."""
    operations, _, _, spans = score.columns
    text = "".join(LETTERS[operations].tolist())
    return {key.lower(): text[span] for key, span in zip(score.reference, spans, strict=True)}


def sclite_sgml(oracle, said, heard, *options):
    files = "-r", said, "trn", "-h", heard, "trn", heard.stem
    return oracle("sclite", *files, "-i", "rm", "-f", 0, "-o", "sgml", "stdout", *options).stdout


def sclite_letters(oracle, said, heard, *options):
    sgml = sclite_sgml(oracle, said, heard, *options).decode(errors="replace")
    paths = re.findall(r'<PATH id="\((.*?)\)".*?>\n(.*?)</PATH>', sgml, re.DOTALL)
    return {key.lower(): "".join(re.findall(r"(?:^|:)([CSDI]),", path)) for key, path in paths}
