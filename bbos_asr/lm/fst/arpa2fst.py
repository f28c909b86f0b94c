"""The grammar that Kaldi's `arpa2fst` makes of an ARPA file that lacks some histories' lines.

We add such a history when we read the file. `arpa2fst` skips the n-grams after it, so a decoder
never paid for them, and they must not be taken out of its lattices.
"""

from __future__ import annotations

import logging
from dataclasses import replace

import numpy as np

from bbos_asr.kernel import Ints, Mask, tight_kernel
from bbos_asr.lm.fst.grammar import Grammar, build_grammar, to_grammar
from bbos_asr.lm.ngram.model import NgramModel
from bbos_asr.lm.ngram.trie import ROOT, Trie
from bbos_asr.lm.vocabulary import BOS, UNK

log = logging.getLogger(__name__)


def arpa2fst(model: NgramModel) -> Grammar:
    if model.listed_nodes is None:
        return to_grammar(model)
    trie = model.trie
    has_arc = np.zeros(len(trie.word), np.bool_)
    has_state = np.zeros(len(trie.word), np.bool_)
    has_state[ROOT] = True
    _consume(trie, trie.parents(), model.listed_nodes, has_arc, has_state)
    log.info(
        "left out %d n-grams of the old LM whose history has no line, as arpa2fst does. If "
        "`bbos-asr compile` made the first pass's grammar, give that G.fst.",
        len(model.listed_nodes) - np.count_nonzero(has_arc),
    )
    usable = np.ones(len(model.vocabulary), np.bool_)
    usable[UNK], usable[BOS] = not model.is_closed, False
    # No arc reads <s>, so an n-gram that is given that word is passed over.
    skipping = replace(
        model,
        trie=trie._replace(word=np.where(has_arc, trie.word, np.int32(BOS))),
        log10_backoff=model.log10_backoff * has_arc[: trie.histories],
    )
    return build_grammar(skipping, usable, np.flatnonzero(has_state & ~has_arc))


@tight_kernel
def _consume(trie: Trie, parent: Ints, nodes: Ints, has_arc: Mask, has_state: Mask) -> None:
    """Take the n-grams in the file's sequence. One gets an arc if its history has a state by then.

    An n-gram of the highest order gives a state to its suffix, even to one that has no line.
    """
    for node in nodes:
        if has_state[parent[node]]:
            has_arc[node] = True
            if node < trie.first_node[-2]:
                has_state[node] = True
            elif trie.suffix[node] >= trie.first_node[-3]:  # one word shorter
                has_state[trie.suffix[node]] = True
