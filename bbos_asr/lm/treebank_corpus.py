"""A treebank's words as a corpus."""

from __future__ import annotations

from bbos_asr.annotate.treebank import Treebank
from bbos_asr.errors import InputError
from bbos_asr.lm.corpus import Corpus, choose_vocabulary, read_on
from bbos_asr.lm.vocabulary import BOS, EOS, RESERVED, Vocabulary


def corpus_of(treebank: Treebank, vocabulary: Vocabulary | None = None) -> Corpus:
    """The sentences on `vocabulary`, or on their own words in sorted order.

    The tokens other than `<s>` and `</s>` are the treebank's, one for one and in order.
    """
    forms = treebank.form.values
    if markers := sorted(set(RESERVED[BOS : EOS + 1]).intersection(forms)):
        raise InputError(f"{markers[0]} is annotated as a word. Remove the sentence markers.")
    own = Vocabulary(forms)
    corpus = Corpus.from_words(own.ids(forms)[treebank.form.ids], treebank.offsets, own)
    return read_on(corpus, vocabulary or choose_vocabulary(own))
