"""bbos-plus: Kneser-Ney throughout, sharper bins, and the ontology's classes in the history."""

from __future__ import annotations

import numpy as np

from bbos_asr.annotate import Treebank
from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath
from bbos_asr.lm.bbos.bins import MAX_BIN_NGRAMS, Bin, BinBuilder, count_contexts
from bbos_asr.lm.bbos.classes import word_classes
from bbos_asr.lm.bbos.links import OntologyLinks
from bbos_asr.lm.bbos.ontology_files import OntologySource
from bbos_asr.lm.bbos.published import log_weights, read_inputs
from bbos_asr.lm.bbos.relatives import Relatives
from bbos_asr.lm.classes.limits import min_count_for, tuning_sample, within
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

# The maps of `WordClasses`: t tags, x and y depths, k kinds, u and v bare depths, g bare kinds,
# l lexemes.
_PREDICTED = {"concepts": "x", "kinds": "k", "bare concepts": "v"}
_CLASS_CHAINS = (
    *("w1 w2", "t1 t2 w1", "x1 y1", "g1 v1 l1", "k1 k2", "x1 x2 x3"),
    *("u2 l2", "g2 g3", "u3 l3", "v4", "v5", "t1 g2 v2", "t1 t2 g3 l3"),
)
_WORD_CHAINS = (
    *("w1 w2", "t1 t2", "x1 y1", "g1 v1 l1", "k1 k2"),
    *("u2 l2", "g2", "v3 l3", "g3", "v4", "v5", "t1 g2 v2"),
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
    return plus_model(inputs.train, inputs.dev, order, max_bin_ngrams, workers)


def plus_model(
    links: OntologyLinks, dev: Corpus, order: int, max_bin_ngrams: int, workers: Workers
) -> Mixture:
    held_out, short_order = tuning_sample(dev), min(order, 3)
    counted = count_ngrams(links.corpus, short_order, workers=workers)
    models: dict[str, LanguageModel] = {
        "words": estimate(counted, links.vocabulary, "kn", dev=held_out, tune_denominators=True)
    }
    bins = find_plus_bins(Relatives(links, plus=True), short_order, max_bin_ngrams)
    estimated = workers.map(bin_model, bins, threads=True)
    models |= {f"bin {d}": model for d, model in zip(DISTANCES, estimated, strict=True)}
    models |= class_models(links, held_out, order)
    mixture = tuned_mixture(list(models.values()), held_out)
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


def class_models(links: OntologyLinks, dev: Corpus, order: int) -> dict[str, ProductModel]:
    """Three models that predict different classes, and read the history in all of them."""
    classes, corpus = word_classes(links), links.corpus
    maps = dict(zip("xyuv", [*classes.depths, *classes.bare_depths], strict=True))
    maps |= {"t": classes.tags, "k": classes.kinds, "g": classes.bare_kinds, "l": classes.lexemes}
    of_class, of_word = (within(own, {"w", *maps}, order) for own in (_CLASS_CHAINS, _WORD_CHAINS))
    min_count = min_count_for(corpus)
    return {
        name: train_product(corpus, dev, maps | {"c": maps[key]}, of_class, of_word, min_count)
        for name, key in track(_PREDICTED.items(), "Class models")
    }
