"""A treebank's words as a corpus."""

from __future__ import annotations

from dataclasses import replace

from bbos_asr.annotate import Treebank, load_treebank
from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath
from bbos_asr.lm.corpus import Corpus, choose_vocabulary, read_on
from bbos_asr.lm.vocabulary import BOS, EOS, RESERVED, Vocabulary
from bbos_asr.parallel import Workers
from bbos_asr.text.normalizer import Normalizer


def training_treebank(
    text: StrPath | Treebank, normalizer: Normalizer, workers: Workers | None = None
) -> Treebank:
    """Read CoNLL-U, or annotate text, which `normalizer` first puts into spoken form."""
    if isinstance(text, Treebank):
        treebank, name = text, None
    else:
        treebank, name = load_treebank(text, workers, normalizer=normalizer), text
    if normalizer.form_for(_on_own_words(treebank).sample()):
        raise InputError(
            "this treebank's words have case and punctuation, which a recogniser's lack. Parse the "
            "output of `bbos-asr normalize`, or keep them with --normalize none.",
            name,
        )
    return treebank


def corpus_of(treebank: Treebank, vocabulary: Vocabulary | None = None) -> Corpus:
    """The sentences on `vocabulary`, or on their own words in sorted order.

    The tokens other than `<s>` and `</s>` are the treebank's, one for one and in order.
    """
    corpus = _on_own_words(treebank)
    return read_on(corpus, vocabulary or choose_vocabulary(corpus.vocabulary))


def _on_own_words(treebank: Treebank) -> Corpus:
    forms = treebank.form.values
    if markers := sorted(set(RESERVED[BOS : EOS + 1]).intersection(forms)):
        raise InputError(f"{markers[0]} is annotated as a word. Remove the sentence markers.")
    own = Vocabulary(forms)
    corpus = Corpus.from_words(own.ids(forms)[treebank.form.ids], treebank.offsets, own)
    return replace(corpus, document_starts=treebank.document_starts)
