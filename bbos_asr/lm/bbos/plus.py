"""bbos-plus: Kneser-Ney throughout, sharper bins, and the ontology's classes in the history."""

from __future__ import annotations

import numpy as np

from bbos_asr.annotate import Treebank
from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath
from bbos_asr.kernel import Ints
from bbos_asr.lm.bbos.bins import MAX_BIN_NGRAMS, Bin, BinBuilder, count_contexts
from bbos_asr.lm.bbos.classes import word_classes
from bbos_asr.lm.bbos.links import OntologyLinks
from bbos_asr.lm.bbos.ontology_files import OntologySource
from bbos_asr.lm.bbos.published import LinkedSplit, log_weights, read_inputs
from bbos_asr.lm.bbos.relatives import Relatives
from bbos_asr.lm.classes.columns import CLASS, WORD, back, within
from bbos_asr.lm.classes.limits import min_count_for, tuning_sample
from bbos_asr.lm.classes.product import ProductModel
from bbos_asr.lm.classes.product_training import train_product
from bbos_asr.lm.corpus import Corpus, Text
from bbos_asr.lm.mixture import Mixture, tuned_mixture
from bbos_asr.lm.model import LanguageModel
from bbos_asr.lm.ngram.counting import NgramCounts, count_ngrams, count_rows
from bbos_asr.lm.ngram.estimation import estimate
from bbos_asr.lm.ngram.model import NgramModel
from bbos_asr.lm.vocabulary import Vocabulary
from bbos_asr.parallel import Workers
from bbos_asr.progress import track
from bbos_asr.text.normalizer import Normalize

DISTANCES = (1, 2)
FREQUENCY_POWER = 0.8
MAX_ORDER = 6

_Models = dict[str, LanguageModel]

# A bare map pools the forms of a lexeme, where the others tell them apart by their tags.
_TAG, _CONCEPT, _FINE, _KIND, _LEXEME = "tag", "concept", "fine concept", "kind", "lexeme"
_BARE_CONCEPT, _BARE_FINE, _BARE_KIND = "bare concept", "bare fine concept", "bare kind"
_PREDICTED = {"concepts": _CONCEPT, "kinds": _KIND, "bare concepts": _BARE_FINE}
_SHARED_CHAINS = (
    back(WORD, 1, 2),
    back(_CONCEPT, 1) + back(_FINE, 1),
    back(_BARE_KIND, 1) + back(_BARE_FINE, 1) + back(_LEXEME, 1),
    back(_KIND, 1, 2),
    back(_BARE_CONCEPT, 2) + back(_LEXEME, 2),
    back(_BARE_FINE, 4),
    back(_BARE_FINE, 5),
    back(_TAG, 1) + back(_BARE_KIND, 2) + back(_BARE_FINE, 2),
)
_CLASS_CHAINS = (
    *_SHARED_CHAINS,
    back(_TAG, 1, 2) + back(WORD, 1),
    back(_CONCEPT, 1, 2, 3),
    back(_BARE_KIND, 2, 3),
    back(_BARE_CONCEPT, 3) + back(_LEXEME, 3),
    back(_TAG, 1, 2) + back(_BARE_KIND, 3) + back(_LEXEME, 3),
)
_WORD_CHAINS = (
    *_SHARED_CHAINS,
    back(_TAG, 1, 2),
    back(_BARE_KIND, 2),
    back(_BARE_FINE, 3) + back(_LEXEME, 3),
    back(_BARE_KIND, 3),
)


def train_bbos_plus(
    text: StrPath | Treebank,
    dev: Text | None = None,
    order: int = MAX_ORDER,
    *,
    vocabulary: Vocabulary | None = None,
    normalize: Normalize = "auto",
    ontology: OntologySource = None,
    shuffle_seed: int | None = None,
    max_bin_ngrams: int = MAX_BIN_NGRAMS,
    workers: Workers | None = None,
) -> Mixture:
    """A mixture of a word n-gram, bins and class models. The arguments are as in `train_bbos`.

    Class models see `order` words, and the others three at the most.
    """
    if not 2 <= order <= MAX_ORDER:
        raise InputError(f"the order of bbos-plus is from 2 to {MAX_ORDER}.")
    workers = workers or Workers()
    inputs = read_inputs(text, dev, order, vocabulary, normalize, ontology, shuffle_seed, workers)
    return plus_model(inputs, order, max_bin_ngrams, workers)


def plus_model(inputs: LinkedSplit, order: int, max_bin_ngrams: int, workers: Workers) -> Mixture:
    """Tune on the counts of `inputs.train`, and keep those of the whole text."""
    dev, short_order = tuning_sample(inputs.dev), min(order, 3)
    tuning_counts = count_ngrams(inputs.train.corpus, short_order, workers=workers)
    maps = _maps(inputs.whole)

    def components(links: OntologyLinks, tuned: _Models) -> _Models:
        counted = count_ngrams(links.corpus, short_order, workers=workers)
        words = estimate(
            counted,
            links.vocabulary,
            "kn",
            dev=dev,
            tune_denominators=True,
            tuning_counts=tuning_counts if tuned else None,
        )
        bins = find_plus_bins(Relatives(links, plus=True), short_order, max_bin_ngrams)
        estimated = workers.map(bin_model, bins, threads=True)
        models: _Models = {"words": words}
        models |= {f"bin {d}": model for d, model in zip(DISTANCES, estimated, strict=True)}
        for name, predicted in track(_PREDICTED.items(), "Class models"):
            lender = tuned.get(name)
            tuning = lender if isinstance(lender, ProductModel) else dev
            models[name] = _class_model(
                links.corpus, tuning, maps | {CLASS: maps[predicted]}, order
            )
        return models

    models = components(inputs.train, {})
    mixture = tuned_mixture(list(models.values()), dev)
    if inputs.train is not inputs.whole:
        mixture = Mixture(list(components(inputs.whole, models).values()), mixture.weights)
    log_weights(list(models), mixture.weights)
    return mixture


def find_plus_bins(relatives: Relatives, order: int, max_ngrams: int) -> list[Bin]:
    """At each distance, a word shares its count among its relatives, more to the frequent."""
    contexts = count_contexts(relatives, order, longest_only=True)
    builders = {distance: BinBuilder(relatives, contexts, max_ngrams) for distance in DISTANCES}
    appeal = (relatives.count + 0.5) ** FREQUENCY_POWER
    for pairs in track(relatives.pairs(max(DISTANCES)), "Searches for relatives"):
        total = np.bincount(pairs.giver, (appeal * relatives.form_counts)[pairs.receiver])
        builders[pairs.distance].add(pairs, appeal[pairs.receiver] / total[pairs.giver])
    return [builder.finish() for builder in builders.values()]


def bin_counts(bin: Bin) -> NgramCounts:
    """Expected counts: each of a giver's tokens goes to a relative with the chance `weight`."""
    rows, _, weights, tokens = zip(*bin.shares(), strict=True)
    return count_rows(len(bin.vocabulary), rows, np.concatenate(weights), np.concatenate(tokens))


def bin_model(bin: Bin) -> NgramModel:
    return estimate(bin_counts(bin), bin.vocabulary, "kn")


def _maps(links: OntologyLinks) -> dict[str, Ints]:
    classes = word_classes(links)
    return {
        _TAG: classes.tags,
        _CONCEPT: classes.depths[0],
        _FINE: classes.depths[1],
        _KIND: classes.kinds,
        _BARE_CONCEPT: classes.bare_depths[0],
        _BARE_FINE: classes.bare_depths[1],
        _BARE_KIND: classes.bare_kinds,
        _LEXEME: classes.lexemes,
    }


def _class_model(
    corpus: Corpus, tuning: Corpus | ProductModel, maps: dict[str, Ints], order: int
) -> ProductModel:
    of_class, of_word = (within(own, maps, order) for own in (_CLASS_CHAINS, _WORD_CHAINS))
    return train_product(corpus, tuning, maps, of_class, of_word, min_count_for(corpus))
