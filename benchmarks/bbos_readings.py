"""Other readings of the BBOS paper, and other controls for bbos-plus, as dev perplexities.

python -m benchmarks.bbos_readings TEXT DEV VOCABULARY
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from bbos_asr.kernel import Floats
from bbos_asr.lm import Mixture, mix, perplexity, read_vocabulary
from bbos_asr.lm.bbos import OntologyLinks
from bbos_asr.lm.bbos.bins import MAX_BIN_NGRAMS, BinBuilder, count_contexts
from bbos_asr.lm.bbos.metrics import graph_metrics
from bbos_asr.lm.bbos.ontology import ANY, NONE
from bbos_asr.lm.bbos.plus import MAX_ORDER, plus_model
from bbos_asr.lm.bbos.published import (
    LinkedSplit,
    PublishedBin,
    bin_model,
    count_unrelated,
    read_inputs,
    word_model,
)
from bbos_asr.lm.bbos.relatives import Pairs, Relatives
from bbos_asr.lm.corpus import Corpus
from bbos_asr.lm.estimation.smoothing import Counts
from bbos_asr.lm.ngram.counting import NgramCounts
from bbos_asr.parallel import Workers


def readings(links: OntologyLinks, dev: Corpus) -> Iterator[tuple[str, Mixture]]:
    relatives, words = Relatives(links), word_model(links.corpus, 3, "wb")
    contexts, related = count_contexts(relatives, 3), relatives.related_words(5)
    unrelated = count_unrelated(relatives, related.astype(np.float64), 3)
    rank = graph_metrics(links.ontology)["pagerank"][relatives.lexeme]

    def published(pairs: Pairs) -> Floats:
        return 1 / (pairs.distance * related[pairs.receiver])

    def mixed(
        weigh: Callable[[Pairs], Floats], size: int = MAX_BIN_NGRAMS, own: NgramCounts = unrelated
    ) -> Mixture:
        builders = [BinBuilder(relatives, contexts, size) for _ in range(5)]
        for pairs in relatives.pairs(5):
            builders[pairs.distance - 1].add(pairs, weigh(pairs))
        bins = (PublishedBin(d, each.finish(), own) for d, each in enumerate(builders, 1))
        return mix([words, *map(bin_model, bins)], None, dev, "powell")

    yield "ours", (ours := mixed(published))
    yield "weights by EM", mix(ours.components, None, dev, "em")
    nothing = unrelated._replace(counts=Counts(unrelated.counts.mean * 0.0))
    yield "words without relatives left out", mixed(published, own=nothing)
    yield "R of the giver", mixed(lambda pairs: 1 / (pairs.distance * related[pairs.giver]))
    yield "PageRank as it is", mixed(lambda pairs: published(pairs) * rank[pairs.giver])
    rank /= rank.mean()
    yield "PageRank with mean 1", mixed(lambda pairs: published(pairs) * rank[pairs.giver])
    for size in (MAX_BIN_NGRAMS // 10, MAX_BIN_NGRAMS * 10):
        yield f"bins of {size:,}", mixed(published, size)


def controls(links: OntologyLinks, dev: Corpus) -> Iterator[tuple[str, Mixture]]:
    places, random = np.append(np.arange(len(links.ontology)), NONE), np.random.default_rng(1)
    filled = np.unique(links.lexeme[links.lexeme != NONE])
    for part in range(ANY):
        same = filled[links.ontology.part[filled] == part]
        places[same] = random.permutation(same)
    for name, lexeme in {
        "bbos-plus, a lemma's forms shuffled together": places[links.lexeme].astype(np.int32),
        "bbos-plus, tags and no ontology": np.full_like(links.lexeme, NONE),
    }.items():
        other = replace(links, lexeme=lexeme)
        yield name, plus_model(LinkedSplit(other, other, dev), MAX_ORDER, MAX_BIN_NGRAMS, Workers())


if __name__ == "__main__":
    text, dev_text, vocabulary = sys.argv[1:]
    words = read_vocabulary(vocabulary)
    _, links, dev = read_inputs(text, dev_text, 3, words, "auto", None, None, Workers())
    for models in (readings, controls):
        for title, model in models(links, dev):
            print(f"{perplexity(model, dev).ppl:.3f}  {title}", flush=True)
