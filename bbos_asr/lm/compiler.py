"""Turning any model into a back-off word n-gram."""

from __future__ import annotations

from bbos_asr.lm.mixture import Mixture
from bbos_asr.lm.model import LanguageModel
from bbos_asr.lm.ngram.fitting import fit_ngrams, union_of_ngrams
from bbos_asr.lm.ngram.model import NgramModel
from bbos_asr.lm.ngram.pruning import prune


def compile_ngrams(
    model: LanguageModel, order: int | None = None, max_ngrams: int | None = None
) -> NgramModel:
    """A back-off n-gram that stands in for `model`."""
    if not isinstance(model, NgramModel):
        assert isinstance(model, Mixture)
        parts = [compile_ngrams(component) for component in model.components]
        model = fit_ngrams(model, union_of_ngrams(parts, model.vocabulary))
    return model if max_ngrams is None else prune(model, max_ngrams=max_ngrams)
