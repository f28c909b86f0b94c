"""Decode with flashlight or pyctcdecode, as their users do. This runs in the peers' environment.

Usage: ctc_decode.py PEER POSTERIORS.npz TOKENS LM.arpa WORDS BEAM HYPOTHESES

The weights were tuned on the earnings call's dev set. WORDS lists the LM's words.
"""

import sys
from pathlib import Path

import numpy as np

BLANK, SEPARATOR = "<pad>", "|"


def flashlight(tokens, lm_path, words, beam):
    from flashlight.lib.text import decoder as fl
    from flashlight.lib.text.decoder.kenlm import KenLM
    from flashlight.lib.text.dictionary import Dictionary

    columns = {token: column for column, token in enumerate(tokens)}
    words = [word for word in words if set(word) <= columns.keys()]
    lm = KenLM(lm_path, Dictionary([*words, "<unk>"]))
    trie, start = fl.Trie(len(tokens), columns[SEPARATOR]), lm.start(False)
    for number, word in enumerate(words):
        spelling = [columns[letter] for letter in word + SEPARATOR]
        trie.insert(spelling, number, lm.score(start, number)[1])
    trie.smear(fl.SmearingMode.MAX)
    options = fl.LexiconDecoderOptions(
        beam_size=beam,
        beam_size_token=len(tokens),
        beam_threshold=50,
        lm_weight=2.6,
        word_score=1,
        unk_score=-np.inf,
        sil_score=0,
        log_add=False,
        criterion_type=fl.CriterionType.CTC,
    )
    special = columns[SEPARATOR], columns[BLANK], len(words)
    decoder = fl.LexiconDecoder(options, trie, lm, *special, [], False)

    def decode(posteriors):
        best = decoder.decode(posteriors.ctypes.data, *posteriors.shape)[0]
        return " ".join(words[number] for number in best.words if number >= 0)

    return decode


def pyctcdecode(tokens, lm_path, words, beam):
    from pyctcdecode import build_ctcdecoder

    decoder = build_ctcdecoder(tokens, lm_path, words, alpha=0.8, beta=2)
    return lambda posteriors: decoder.decode(posteriors, beam_width=beam)


def main(peer, posteriors_path, tokens_path, lm_path, words_path, beam, output):
    tokens = Path(tokens_path).read_text().split()[::2]
    words = Path(words_path).read_text().split()
    make = {"flashlight": flashlight, "pyctcdecode": pyctcdecode}[peer]
    decode = make(tokens, lm_path, words, int(beam))
    with np.load(posteriors_path) as matrices, Path(output).open("w") as stream:
        for name, matrix in matrices.items():
            print(name, decode(np.ascontiguousarray(matrix, np.float32)), file=stream)


if __name__ == "__main__":
    main(*sys.argv[1:])
