"""bbos-plus: Kneser-Ney throughout, sharper bins, and the ontology's classes in the history."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from bbos_asr.annotate import Treebank
from bbos_asr.files import StrPath
from bbos_asr.kernel import Floats
from bbos_asr.lm.bbos.bins import MAX_BIN_NGRAMS, Bin, BinBuilder, count_contexts
from bbos_asr.lm.bbos.classes import word_classes
from bbos_asr.lm.bbos.lexicon import Lexicon
from bbos_asr.lm.bbos.ontology_files import OntologySource
from bbos_asr.lm.bbos.published import log_weights, read_inputs
from bbos_asr.lm.bbos.relatives import Relatives
from bbos_asr.lm.classes.training import ClassModelDraft
from bbos_asr.lm.mixture import Mixture, tune_weights
from bbos_asr.lm.model import LanguageModel
from bbos_asr.lm.ngram.counting import count_ngrams, count_rows
from bbos_asr.lm.ngram.estimation import estimate
from bbos_asr.lm.ngram.model import NgramModel
from bbos_asr.lm.text.corpus import Corpus, Text
from bbos_asr.lm.vocabulary import BOS, Vocabulary
from bbos_asr.parallel import Workers
from bbos_asr.progress import track

DISTANCES = (1, 2)
FREQUENCY_POWER = 0.8


def train_bbos_plus(
    text: StrPath | Treebank,
    dev: Text,
    order: int = 3,
    *,
    vocabulary: Vocabulary | None = None,
    ontology: OntologySource = None,
    shuffle_seed: int | None = None,
    max_bin_ngrams: int = MAX_BIN_NGRAMS,
    workers: Workers | None = None,
) -> Mixture:
    """A mixture of a word n-gram, bins and class models. The arguments are as in `train_bbos`."""
    workers = workers or Workers()
    lexicon, held_out = read_inputs(text, dev, order, vocabulary, ontology, shuffle_seed, workers)
    counted = count_ngrams(lexicon.corpus, order)
    words = estimate(counted, lexicon.vocabulary, "kn", dev=held_out, tune_denominators=True)
    ngrams = [words, *bin_models(lexicon, held_out, order, max_bin_ngrams)]
    drafts = class_drafts(lexicon, held_out, order, workers)
    model = _tuned_together(ngrams, drafts, held_out)
    names = ["words", *(f"bin {distance}" for distance in DISTANCES)]
    log_weights(names + [f"classes {i + 1}" for i in range(len(drafts))], model.weights)
    return model


def find_plus_bins(relatives: Relatives, order: int, max_ngrams: int) -> list[Bin]:
    """At each distance, a word shares its count among its relatives, more to the frequent."""
    contexts = count_contexts(relatives, order, longest_only=True)
    builders = {distance: BinBuilder(relatives, contexts, max_ngrams) for distance in DISTANCES}
    appeal = (relatives.count + 0.5) ** FREQUENCY_POWER
    for pairs in track(relatives.pairs(max(DISTANCES)), "Searches for relatives"):
        total = np.bincount(pairs.giver, (appeal * relatives.form_counts)[pairs.receiver])
        builders[pairs.distance].add(pairs, appeal[pairs.receiver] / total[pairs.giver])
    return [builder.finish() for builder in builders.values()]


def bin_models(
    lexicon: Lexicon, dev: Corpus, order: int = 3, max_ngrams: int = MAX_BIN_NGRAMS
) -> list[NgramModel]:
    """Kneser-Ney on the expected counts of each bin, with discounts tuned on `dev`."""
    bins = find_plus_bins(Relatives(lexicon, plus=True), order, max_ngrams)
    return [bin_model(bin, dev) for bin in bins]


def bin_model(bin: Bin, dev: Corpus) -> NgramModel:
    rows, _, weights, tokens = zip(*bin.shares(), strict=True)
    counted = count_rows(len(bin.vocabulary), rows, *map(np.concatenate, (weights, tokens)))
    return estimate(counted, bin.vocabulary, "kn")


def class_drafts(
    lexicon: Lexicon, dev: Corpus, order: int, workers: Workers
) -> list[ClassModelDraft]:
    classes = word_classes(lexicon)
    maps = [{"c": depth, "t": classes.tags} for depth in classes.depths]
    draft = partial(_draft, lexicon.corpus, dev, order)
    return list(track(workers.map(draft, maps, threads=True), "Class models", len(maps)))


def _draft(train: Corpus, dev: Corpus, order: int, maps: dict) -> ClassModelDraft:
    draft = ClassModelDraft(
        train, dev, maps, ["t1 c1 t2 c2 w1 w2", "t1 c1 w1 t2 c2 w2"], ["c1 w1 w2"]
    )
    draft.tune()
    return draft


def _tuned_together(
    fixed: Sequence[LanguageModel], drafts: Sequence[ClassModelDraft], dev: Corpus
) -> Mixture:
    """Each class model's smoothing is tuned again, for what it adds to the others."""
    of_fixed = [10 ** model.log10_probs(dev.tokens)[dev.tokens != BOS] for model in fixed]
    probs: Floats = np.array(of_fixed + [draft.dev_probs() for draft in drafts])
    weights = tune_weights(probs)
    for index, draft in enumerate(track(drafts, "Tuning"), len(fixed)):
        others = np.maximum(weights @ probs - weights[index] * probs[index], 0)
        draft.tune(others / max(weights[index], 1e-3))
        probs[index] = draft.dev_probs()
    return Mixture([*fixed, *(draft.model() for draft in drafts)], tune_weights(probs))
