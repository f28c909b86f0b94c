"""A sentence's almost-parse: the SuperARV of each word, from the model alone."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bbos_asr.errors import InputError
from bbos_asr.lm.corpus import Text, read_for, read_on, split_sentences
from bbos_asr.lm.mixture import Mixture
from bbos_asr.lm.model import LanguageModel
from bbos_asr.lm.superarv.model import SuperArvModel
from bbos_asr.lm.vocabulary import BOS, EOS
from bbos_asr.parallel import thread_map
from bbos_asr.progress import track


class TaggedWord(NamedTuple):
    word: str
    category: str
    features: str
    roles: str
    order: str


@dataclass(frozen=True)
class AlmostParse:
    words: list[TaggedWord]

    def __str__(self) -> str:
        """A line for each word, in aligned columns, without those that the model's tags lack."""
        columns = [column for column in zip(*self.words, strict=True) if any(column)]
        padded = ([cell.ljust(max(map(len, column))) for cell in column] for column in columns)
        return "\n".join("  ".join(cells).rstrip() for cells in zip(*padded, strict=True))


def almost_parse(model: LanguageModel, text: Text) -> Iterator[AlmostParse]:
    """Tag each sentence with a SuperARV model, or with the weightiest one in a mixture."""
    found = max(_superarv_models(model, 1.0), key=lambda pair: pair[0], default=None)
    if found is None:
        raise InputError("this model has no SuperARVs. Train one with `bbos-asr train superarv`.")
    tagger = found[1]
    corpus = read_for(text, tagger.vocabulary)
    tokens = read_on(corpus, tagger.vocabulary).tokens
    batches = list(split_sentences(tokens, tagger.tokens_per_batch))
    tags = np.concatenate(list(track(thread_map(tagger.tag, batches), "Tagging", len(batches))))
    for first, last in zip(
        np.flatnonzero(tokens == BOS), np.flatnonzero(tokens == EOS), strict=True
    ):
        pairs = zip(corpus.tokens[first + 1 : last], tags[first + 1 : last], strict=True)
        yield AlmostParse(
            [TaggedWord(corpus.vocabulary.words[w], *tagger.tags[t].split("\t")) for w, t in pairs]
        )


def _superarv_models(model: LanguageModel, weight: float) -> Iterator[tuple[float, SuperArvModel]]:
    if isinstance(model, SuperArvModel):
        yield weight, model
    elif isinstance(model, Mixture):
        for component, share in zip(model.components, model.weights, strict=True):
            yield from _superarv_models(component, weight * share)
