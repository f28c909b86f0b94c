"""Bin-Based Ontological Smoothing as published. Equation numbers are the paper's."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence

import numpy as np

from bbos_asr.annotate import Treebank, load_treebank
from bbos_asr.errors import InputError
from bbos_asr.files import StrPath
from bbos_asr.kernel import Floats
from bbos_asr.lm.bbos.bins import MAX_BIN_NGRAMS, Bin, BinBuilder, count_contexts
from bbos_asr.lm.bbos.lexicon import Lexicon, link
from bbos_asr.lm.bbos.metrics import Metric, alpha
from bbos_asr.lm.bbos.ontology_files import OntologySource, load_ontology
from bbos_asr.lm.bbos.relatives import Pairs, Relatives
from bbos_asr.lm.mixture import Mixture, Optimiser, mix
from bbos_asr.lm.ngram.counting import NgramCounts, count_ngrams, count_rows
from bbos_asr.lm.ngram.estimation import estimate
from bbos_asr.lm.ngram.model import NgramModel
from bbos_asr.lm.ngram.training import check_order
from bbos_asr.lm.smoothing import Method
from bbos_asr.lm.text.corpus import Corpus, Text, read_corpus, read_on
from bbos_asr.lm.vocabulary import Vocabulary
from bbos_asr.parallel import Workers
from bbos_asr.progress import track

log = logging.getLogger(__name__)

MAX_DISTANCE = 10


def train_bbos(
    text: StrPath | Treebank,
    dev: Text,
    order: int = 3,
    *,
    vocabulary: Vocabulary | None = None,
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
        dev: Held-out text, on which `optimiser` finds the mixture's weights.
        ontology: Edge lists or SKOS files, in place of WordNet.
        shuffle_seed: Train the control, whose words have swapped places in the ontology.
        metric: The graph metric that weights each relative's counts.
        bins: The distances to mix; by default, all up to `max_distance`.
        max_bin_ngrams: Past this size, a bin's smallest counts go to lower orders alone.
    """
    workers, distances = workers or Workers(), checked_distances(bins, max_distance)
    lexicon, held_out = read_inputs(text, dev, order, vocabulary, ontology, shuffle_seed, workers)
    found = find_bins(Relatives(lexicon), order, [metric], distances, max_distance, max_bin_ngrams)
    models = track(workers.map(bin_model, found.values(), threads=True), "Bins", len(found))
    model = mix([word_model(lexicon.corpus, order, "wb"), *models], None, held_out, optimiser)
    names = ["words", *(f"bin {distance}" for distance in distances)]
    log_weights(names, model.weights)
    return model


def read_inputs(
    text: StrPath | Treebank,
    dev: Text,
    order: int,
    vocabulary: Vocabulary | None,
    ontology: OntologySource,
    shuffle_seed: int | None,
    workers: Workers,
) -> tuple[Lexicon, Corpus]:
    """The linked text and the dev text. Annotating is slow, so the rest has its chance to fail."""
    check_order(order)
    dev, ontology = read_corpus(dev), load_ontology(ontology)
    treebank = text if isinstance(text, Treebank) else load_treebank(text, workers)
    lexicon = link(treebank, vocabulary, ontology, shuffle_seed)
    return lexicon, read_on(dev, lexicon.vocabulary)


def checked_distances(bins: Sequence[int] | None, max_distance: int) -> list[int]:
    if not 1 <= max_distance <= MAX_DISTANCE:
        raise InputError(f"--max-distance may be 1 to {MAX_DISTANCE}, not {max_distance}.")
    distances = sorted(set(bins or range(1, max_distance + 1)))
    if distances[0] < 1 or distances[-1] > max_distance:
        raise InputError(f"bins are distances from 1 to --max-distance, which is {max_distance}.")
    return distances


def weighting(relatives: Relatives, metric: Metric, related: Floats) -> Callable[[Pairs], Floats]:
    """Equations 2 and 10: α / (d R), where R counts the relatives of the word that receives."""
    alpha_of, lexeme = alpha(relatives.lexicon.ontology, metric), relatives.lexeme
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
) -> dict[tuple[Metric, int], Bin]:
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
    return {key: builders.pop(key).finish() for key in list(builders)}


def bin_counts(bin: Bin) -> NgramCounts:
    """The fractional count of every n-gram in the bin, of every order."""
    shares = bin.shares()
    words = np.arange(len(bin.vocabulary), dtype=np.int32)[:, None]
    rows = [words, *(part.rows for part in shares)]
    counts = np.concatenate([bin.unigram_counts, *(part.weight * part.tokens for part in shares)])
    return count_rows(len(words), rows, counts, expected=False)


def bin_model(bin: Bin) -> NgramModel:
    trie, counts = counted = bin_counts(bin)
    # The estimator adds each order's counts to the order below, which has them already.
    above = np.bincount(trie.suffix, counts.mean, len(counts.mean))
    np.maximum(counts.mean - above, 0, out=counts.mean)
    return estimate(counted, bin.vocabulary, "wb")


def word_model(corpus: Corpus, order: int, method: Method) -> NgramModel:
    return estimate(count_ngrams(corpus, order), corpus.vocabulary, method)


def log_weights(names: Sequence[str], weights: Floats) -> None:
    shares = (f"{name} {weight:.3f}" for name, weight in zip(names, weights, strict=True))
    log.info("Weights: %s", ", ".join(shares))
