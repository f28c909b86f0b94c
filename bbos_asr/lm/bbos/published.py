"""Bin-Based Ontological Smoothing as published. Equation numbers are the paper's."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bbos_asr.annotate import Treebank
from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath
from bbos_asr.kernel import Floats
from bbos_asr.lm.bbos.bins import MAX_BIN_NGRAMS, Bin, BinBuilder, count_contexts
from bbos_asr.lm.bbos.links import OntologyLinks, link
from bbos_asr.lm.bbos.metrics import Metric, alpha
from bbos_asr.lm.bbos.ontology_files import OntologySource, load_ontology
from bbos_asr.lm.bbos.relatives import Pairs, Relatives
from bbos_asr.lm.corpus import Corpus, Text, normalizer_for, read_corpus
from bbos_asr.lm.estimation.smoothing import Counts, Method
from bbos_asr.lm.held_out import hold_out
from bbos_asr.lm.mixture import Mixture, Optimiser, tuned_mixture
from bbos_asr.lm.ngram.counting import NgramCounts, count_ngrams, count_rows
from bbos_asr.lm.ngram.estimation import estimate
from bbos_asr.lm.ngram.model import NgramModel
from bbos_asr.lm.ngram.training import check_order
from bbos_asr.lm.ngram.trie import union
from bbos_asr.lm.treebank_corpus import training_treebank
from bbos_asr.lm.vocabulary import BOS, EOS, Vocabulary
from bbos_asr.lm.window import windows
from bbos_asr.parallel import Workers
from bbos_asr.progress import track
from bbos_asr.text.normalizer import Normalize

log = logging.getLogger(__name__)

MAX_DISTANCE = 10


class PublishedBin(NamedTuple):
    """Equation 2 has no value where R is 0, so such a word stands as its own only relative."""

    distance: int
    received: Bin
    unrelated: NgramCounts


class LinkedSplit(NamedTuple):
    """A `Split` whose words are linked to the ontology. `train` is `whole` unless text hides."""

    whole: OntologyLinks
    train: OntologyLinks
    dev: Corpus


def train_bbos(
    text: StrPath | Treebank,
    dev: Text | None = None,
    order: int = 3,
    *,
    vocabulary: Vocabulary | None = None,
    normalize: Normalize = "auto",
    ontology: OntologySource = None,
    shuffle_seed: int | None = None,
    metric: Metric = "none",
    max_distance: int = 5,
    bins: Sequence[int] | None = None,
    optimiser: Optimiser = "powell",
    max_bin_ngrams: int = MAX_BIN_NGRAMS,
    workers: Workers | None = None,
) -> Mixture:
    """Equation 3: a Witten-Bell n-gram, mixed with a Witten-Bell model of each bin.

    Args:
        text: CoNLL-U, or plain text to annotate.
        dev: Held-out text, on which `optimiser` finds the mixture's weights. By default, some
            of the text's own documents.
        normalize: Formatted prose is put into spoken form, unless this is `none`.
        ontology: Edge lists or SKOS files, in place of WordNet.
        shuffle_seed: Train the control, whose words have swapped places in the ontology.
        metric: The graph metric that weights each relative's counts.
        bins: The distances to mix; by default, all up to `max_distance`.
        max_bin_ngrams: Past this size, a bin's smallest counts go to lower orders alone.
    """
    workers, distances = workers or Workers(), checked_distances(bins, max_distance)
    inputs = read_inputs(text, dev, order, vocabulary, normalize, ontology, shuffle_seed, workers)

    def components(links: OntologyLinks) -> list[NgramModel]:
        relatives = Relatives(links)
        found = find_bins(relatives, order, [metric], distances, max_distance, max_bin_ngrams)
        models = track(workers.map(bin_model, found.values(), threads=True), "Bins", len(found))
        return [word_model(links.corpus, order, "wb"), *models]

    model = tuned_mixture(components(inputs.train), inputs.dev, optimiser)
    if inputs.train is not inputs.whole:
        model = Mixture(components(inputs.whole), model.weights)
    names = ["words", *(f"bin {distance}" for distance in distances)]
    log_weights(names, model.weights)
    return model


def read_inputs(
    text: StrPath | Treebank,
    dev: Text | None,
    order: int,
    vocabulary: Vocabulary | None,
    normalize: Normalize,
    ontology: OntologySource,
    shuffle_seed: int | None,
    workers: Workers,
) -> LinkedSplit:
    """The linked text and the dev text. Annotating is slow, so the rest has its chance to fail."""
    check_order(order)
    dev = None if dev is None else read_corpus(dev)
    ontology = load_ontology(ontology)
    treebank = training_treebank(text, normalizer_for(normalize, vocabulary, dev), workers)
    train = whole = link(treebank, vocabulary, ontology, shuffle_seed)
    split = hold_out(whole.corpus, dev)
    if split.hides_text:
        train = link(treebank.select(split.counted), whole.vocabulary, ontology, shuffle_seed)
    return LinkedSplit(whole, train, split.dev)


def checked_distances(bins: Sequence[int] | None, max_distance: int) -> list[int]:
    if not 1 <= max_distance <= MAX_DISTANCE:
        raise InputError(f"--max-distance may be 1 to {MAX_DISTANCE}, not {max_distance}.")
    distances = sorted(set(bins or range(1, max_distance + 1)))
    if distances[0] < 1 or distances[-1] > max_distance:
        raise InputError(f"bins are distances from 1 to --max-distance, which is {max_distance}.")
    return distances


def weighting(relatives: Relatives, metric: Metric, related: Floats) -> Callable[[Pairs], Floats]:
    """Equations 2 and 10: α / (d R), where R counts the relatives of the word that receives."""
    alpha_of, lexeme = alpha(relatives.links.ontology, metric), relatives.lexeme
    return lambda pairs: (
        alpha_of(lexeme[pairs.giver], lexeme[pairs.receiver])
        / (pairs.distance * related[pairs.receiver])
    )


def find_bins(
    relatives: Relatives,
    order: int,
    metrics: Sequence[Metric],
    distances: Sequence[int],
    max_distance: int,
    max_ngrams: int = MAX_BIN_NGRAMS,
) -> dict[tuple[Metric, int], PublishedBin]:
    """The bin of each metric and distance, from one search of the graph."""
    contexts = count_contexts(relatives, order)
    related = relatives.related_words(max_distance).astype(np.float64)
    weightings = {metric: weighting(relatives, metric, related) for metric in metrics}
    builders = {
        (metric, distance): BinBuilder(relatives, contexts, max_ngrams)
        for metric in metrics
        for distance in distances
    }
    for pairs in track(relatives.pairs(max(distances)), "Searches for relatives"):
        if pairs.distance in distances:
            for metric, weigh in weightings.items():
                builders[metric, pairs.distance].add(pairs, weigh(pairs))
    unrelated = count_unrelated(relatives, related, order)
    return {
        key: PublishedBin(key[1], builders.pop(key).finish(), unrelated) for key in list(builders)
    }


def count_unrelated(relatives: Relatives, related: Floats, order: int) -> NgramCounts:
    """The n-grams that end in a token without relatives, each counted at its longest."""
    links = relatives.links
    rows = windows(links.corpus.tokens, order - 1)
    has_relatives = np.zeros(len(rows), np.bool_)
    of_reading = np.append(related, 0)[relatives.term_of_reading] > 0
    has_relatives[rows[:, 0] != EOS] = of_reading[links.reading_of_token]
    rows = rows[~has_relatives]
    lengths = np.minimum((rows != BOS).sum(axis=1) + 1, order)
    parts = [rows[lengths == length][:, length - 1 :: -1] for length in range(1, order + 1)]
    return count_rows(len(links.vocabulary), parts, np.ones(len(rows)), expected=False)


def bin_counts(bin: PublishedBin) -> NgramCounts:
    """The bin's fractional counts, less those that the estimator will pass down from above."""
    shares, totals = bin.received.shares(), bin.received.unigram_counts
    words = np.arange(len(totals), dtype=np.int32)[:, None]
    weights = np.concatenate([totals, *(part.weight * part.tokens for part in shares)])
    rows = [words, *(part.rows for part in shares)]
    trie, (received, _) = count_rows(len(words), rows, weights, expected=False)
    above = np.bincount(trie.suffix, received, len(received))
    merged, of_received, of_unrelated = union(trie, bin.unrelated.trie)
    counts = np.zeros(len(merged.word))
    counts[of_received] = np.maximum(received - above, 0)
    counts[of_unrelated] += bin.unrelated.counts.mean / bin.distance
    return NgramCounts(merged, Counts(counts))


def bin_model(bin: PublishedBin) -> NgramModel:
    return estimate(bin_counts(bin), bin.received.vocabulary, "wb")


def word_model(corpus: Corpus, order: int, method: Method) -> NgramModel:
    return estimate(count_ngrams(corpus, order), corpus.vocabulary, method)


def log_weights(names: Sequence[str], weights: Floats) -> None:
    shares = (f"{name} {weight:.3f}" for name, weight in zip(names, weights, strict=True))
    log.info("Weights: %s", ", ".join(shares))
