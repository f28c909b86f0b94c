"""Tiny models and posteriors for the CTC tests."""

import numpy as np

from bbos_asr.lm import train_ngram

LETTERS = ["<blk>", "|", *"ABCDEFGHIJKLMNOPQRSTUVWXYZ'"]
TEXT = [
    "THE CAT SAT ON THE MAT",
    "THE DOG SAT ON THE LOG",
    "A CAT SAW A DOG",
    "THE DOG SAW THE BALL",
    "WE WILL SEE THE CAT",
] * 3


def toy_lm(order=3, text=TEXT):
    return train_ngram(text, "wb", order)


def spoken(sentence, tokens=LETTERS, certainty=12.0, rivals=()):
    """Logits that give each letter a frame and a blank after it. Letter i is in frame 2 i.

    A rival is a letter's place, another letter, and how far that one is ahead.
    """
    logits = np.zeros((2 * len(sentence), len(tokens)), np.float32)
    logits[1::2, 0] = certainty
    for place, letter in enumerate(sentence.replace(" ", "|")):
        logits[2 * place, tokens.index(letter)] = certainty
    for place, letter, ahead in rivals:
        logits[2 * place, tokens.index(letter)] = certainty + ahead
    return logits


def write_inputs(folder, utterances, tokens=LETTERS):
    """The start of a `decode` command."""
    np.savez(folder / "posteriors.npz", **utterances)
    (folder / "tokens.txt").write_text("".join(f"{t} {i}\n" for i, t in enumerate(tokens)))
    return ["decode", folder / "posteriors.npz", "--tokens", folder / "tokens.txt"]
