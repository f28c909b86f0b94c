"""Presenting ASR text to spaCy, and reading its analysis back onto the text's own tokens."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from itertools import chain, takewhile
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from bbos_asr.annotate.treebank import ROOT, Column, Treebank, join_pieces
from bbos_asr.errors import InputError, require
from bbos_asr.kernel import Ints
from bbos_asr.resources import load_spacy

BATCH_SENTENCES = 64
_UNUSED = ("ner", "senter")
_PREDICTED = ["ORTH", "TAG", "DEP", "POS", "MORPH", "LEMMA"]
_CONTRACTION = re.compile(r"(?i).*\w(n['’]t|['’](s|m|d|ll|re|ve)|s['’])|cannot|gonna|gotta")
_MARKER = re.compile(r"<\S+>")


class _Piece(NamedTuple):
    text: str
    space_after: bool
    norm: int


class Parser:
    """A spaCy pipeline that takes each line as one sentence, already split into words."""

    def __init__(self, name: str) -> None:
        self._nlp = nlp = load_spacy(name, exclude=_UNUSED)
        if "parser" not in nlp.pipe_names:
            raise InputError(f"the spaCy pipeline {name} has no parser. Choose one that has.")
        self._doc = require("spacy.tokens", "annotate").Doc
        # By class and not by name: in many languages the `lemmatizer` is a network.
        kinds = require("spacy.pipeline", "annotate")
        rule_kinds = kinds.AttributeRuler, kinds.Lemmatizer
        last = takewhile(lambda named: isinstance(named[1], rule_kinds), reversed(nlp.pipeline))
        self._rules = dict(reversed(list(last)))
        networks = [pipe.model for _, pipe in nlp.pipeline if isinstance(pipe, kinds.TrainablePipe)]
        # NumPy's BLAS knows more processors than the one in spaCy's wheels, and is much quicker.
        operations = require("thinc.api", "annotate").NumpyOps(use_blis=False)
        for layer in chain.from_iterable(network.walk() for network in networks):
            layer.ops = operations
        self._full_stop = _Piece(".", False, nlp.vocab["."].norm)
        self._common, self._endings = _dictionary(nlp)
        self._pieces = functools.lru_cache(1 << 20)(self._split)
        self._ruled: dict[tuple[int, ...], tuple[str, ...]] = {}

    def parse(self, sentences: Sequence[Sequence[str]]) -> Treebank:
        """Annotate sentences, none of them empty."""
        presented = [self._present(words) for words in sentences]
        docs = self._nlp.pipe(
            map(self._document, presented), batch_size=BATCH_SENTENCES, disable=list(self._rules)
        )
        with threadpool_limits(1):
            analyses = [doc.to_array([*_PREDICTED, "HEAD"]) for doc in docs]
        offsets = np.cumsum([0, *map(len, analyses)])
        ends = np.cumsum(np.fromiter(map(len, chain.from_iterable(presented)), np.int64))
        if offsets[-1] != ends[-1]:
            raise InputError(
                "this spaCy pipeline merges or splits words. Choose one that does not."
            )
        added = offsets[1:][[words[-1][-1] is self._full_stop for words in presented]] - 1
        pieces = self._treebank(np.concatenate(analyses), offsets, added)
        words = list(chain.from_iterable(sentences))
        form = Column.of(np.arange(len(words)), words)
        return join_pieces(pieces, np.append(0, ends[:-1]), form)

    def _present(self, words: Sequence[str]) -> list[tuple[_Piece, ...]]:
        """Each word's pieces, cased and punctuated more like the parser's training text."""
        text = _MARKER.sub("", " ".join(words))
        single_case = text.isupper() or text.islower()
        presented = [self._pieces(word, single_case) for word in words]
        if words[-1] not in (".", "?", "!"):
            *before, last = presented[-1]
            presented[-1] = (*before, last._replace(space_after=False), self._full_stop)
        return presented

    def _split(self, word: str, recase: bool) -> tuple[_Piece, ...]:
        text = word[1:-1] if _MARKER.fullmatch(word) else word  # <unk> is a word, not brackets
        text = text.lower() if recase else text
        if self._nlp.lang == "en" and _CONTRACTION.fullmatch(text):
            pieces = [_Piece(token.text, False, token.norm) for token in self._nlp.tokenizer(text)]
            pieces[-1] = pieces[-1]._replace(space_after=True)
        else:
            pieces = [_Piece(text, True, self._nlp.vocab[text].norm)]
        if recase and self._takes_capital(pieces[0].text):
            pieces[0] = pieces[0]._replace(text=pieces[0].text.capitalize())
        return tuple(pieces)

    def _takes_capital(self, word: str) -> bool:
        """A word that the lemmatiser's dictionary lacks is most often a name."""
        if not self._common or not word.isalpha():
            return False
        stems = (word.removesuffix(old) + new for old, new in self._endings if word.endswith(old))
        return word == "i" or self._common.isdisjoint([word, *stems])

    def _document(self, words: list[tuple[_Piece, ...]]) -> Any:
        texts, spaces, norms = zip(*chain.from_iterable(words), strict=True)
        starts = [True] + [False] * (len(texts) - 1)
        doc = self._doc(self._nlp.vocab, list(texts), list(spaces), sent_starts=starts)
        return doc.from_array(["NORM"], np.array(norms, np.uint64))

    def _treebank(self, analysis: Any, offsets: Ints, added: Ints) -> Treebank:
        shift = analysis[:, -1].view(np.int64)
        head = np.where(shift == 0, ROOT, np.arange(len(shift)) + shift).astype(np.int32)
        distinct, ids = np.unique(analysis[:, :-1], axis=0, return_inverse=True)
        ids = ids.reshape(-1)
        form, xpos, deprel, upos, feats, lemma = zip(*self._apply_rules(distinct), strict=True)
        tags = ids.copy()
        tags[added] = len(xpos)
        return Treebank(
            offsets,
            Column.of(ids, form),
            Column.of(ids, lemma),
            Column.of(ids, upos),
            Column.of(tags, [*xpos, "_"]),
            Column.of(ids, feats),
            Column.of(ids, ["root" if label == "ROOT" else label for label in deprel]),
            head,
        )

    def _apply_rules(self, distinct: Any) -> list[tuple[str, ...]]:
        """Run the slow rule-based components once on each distinct analysis of a piece."""
        strings = self._nlp.vocab.strings
        keys = list(map(tuple, distinct.tolist()))
        if new := [key for key in keys if key not in self._ruled]:
            # Full stops keep the pieces apart, so that no rule takes one for another's context.
            words = [word for key in new for word in (strings[key[0]], ".")]
            analysis = np.repeat(np.array(new, np.uint64)[:, 1:], 2, axis=0)
            analysis[1::2] = [0, 0, strings["PUNCT"], 0, 0]
            doc = self._doc(self._nlp.vocab, words).from_array(_PREDICTED[1:], analysis)
            for rule in self._rules.values():
                doc = rule(doc)
            for key, row in zip(new, doc.to_array(_PREDICTED)[::2].tolist(), strict=True):
                self._ruled[key] = tuple(strings[value] or "_" for value in row)
        return [self._ruled[key] for key in keys]


def _dictionary(nlp: Any) -> tuple[set[str], list[tuple[str, str]]]:
    """The common words of an English pipeline's lemmatiser, and its rules for endings."""
    lookups: Any = getattr(dict(nlp.pipeline).get("lemmatizer"), "lookups", ())
    if nlp.lang != "en" or "lemma_index" not in lookups:
        return set(), []
    index, irregular, endings = (
        list(chain.from_iterable(lookups.get_table(f"lemma_{table}").values()))
        for table in ("index", "exc", "rules")
    )
    return {*index, *irregular, *nlp.Defaults.stop_words, "wo", "sha", "gon"}, endings
