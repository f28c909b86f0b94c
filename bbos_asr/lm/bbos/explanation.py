"""Why BBOS gives a word or an n-gram its probability."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from bbos_asr.errors import InputError
from bbos_asr.kernel import Ints
from bbos_asr.lm.bbos.bins import MAX_BIN_NGRAMS, count_contexts
from bbos_asr.lm.bbos.classes import word_classes
from bbos_asr.lm.bbos.links import OntologyLinks
from bbos_asr.lm.bbos.metrics import Metric
from bbos_asr.lm.bbos.ontology import NONE, PARTS_OF_SPEECH
from bbos_asr.lm.bbos.published import (
    bin_model,
    checked_distances,
    find_bins,
    weighting,
    word_model,
)
from bbos_asr.lm.bbos.relatives import Pairs, Relatives
from bbos_asr.lm.corpus import Text
from bbos_asr.lm.estimation.smoothing import Counts, pass_down
from bbos_asr.lm.mixture import mix
from bbos_asr.lm.model import LanguageModel
from bbos_asr.lm.ngram.counting import NgramCounts, count_ngrams
from bbos_asr.lm.ngram.training import check_order
from bbos_asr.lm.vocabulary import BOS, Vocabulary
from bbos_asr.parallel import Workers
from bbos_asr.tables import Column, Table

_SHOWN = 6
_COLUMNS = [
    Column("Part", "{part}", left=True),
    Column("Relatives", "{relative_count}"),
    Column("Count", "{count:.4g}"),
    Column("Probability", "{probability:.3g}"),
    Column("Weight", "{weight:.3f}"),
    Column("Share", "{share:.1%}"),
    Column("Main relatives (times seen here)", "{main_relatives}", left=True),
]


def explain(
    links: OntologyLinks,
    ngram: Sequence[str],
    order: int = 3,
    *,
    dev: Text | None = None,
    metric: Metric = "none",
    max_distance: int = 5,
    max_bin_ngrams: int = MAX_BIN_NGRAMS,
    workers: Workers | None = None,
) -> Table:
    """The last word's relatives, and what each bin gives it after the words before.

    With `dev`, the table also has the mixture's weights and each part's share of the result.
    """
    check_order(order)
    distances = checked_distances(None, max_distance)
    ngram = list(ngram)[-order:]
    ids = _ids(ngram, links.vocabulary)
    relatives = Relatives(links)
    terms = np.unique(relatives.term_of_reading[links.word == ids[-1]])
    terms = terms[terms != NONE]
    bins = find_bins(relatives, order, [metric], distances, max_distance, max_bin_ngrams)
    models = [word_model(links.corpus, order, "wb")]
    models += (workers or Workers()).map(bin_model, bins.values(), threads=True)

    rows: list[dict[str, Any]] = [
        {"part": "words", "count": _count_of(count_ngrams(links.corpus, order), ids)}
    ]
    rows += _bin_rows(relatives, terms, ids[:-1], metric, max_distance)
    unrelated = _count_of(bins[metric, 1].unrelated, ids)
    for distance in distances:
        rows[distance]["count"] += unrelated / distance
    probs = np.array([_probability(model, ids) for model in models])
    for row, prob in zip(rows, probs.tolist(), strict=True):
        row["probability"] = prob
    if dev is not None:
        weights = mix(models, None, dev, "powell").weights
        for row, weight in zip(rows, weights.tolist(), strict=True):
            row |= {"weight": weight, "share": weight * row["probability"] / (weights @ probs)}
        rows.append({"part": "mixture", "probability": float(weights @ probs)})
    columns = [column for column in _COLUMNS if any(map(column.show, rows))]
    return Table(columns, rows, legend=_legend(relatives, terms, ids[-1]))


def _ids(ngram: list[str], vocabulary: Vocabulary) -> Ints:
    for word in ngram:
        if word not in vocabulary:
            other = [cased for cased in (word.upper(), word.lower()) if cased in vocabulary]
            remedy = f"Did you mean {other[0]}?" if other else "Add it with --vocab."
            raise InputError(f"{word} is not in the vocabulary. {remedy}")
    ids = vocabulary.ids(ngram)
    if len(ids) == 0 or ids[-1] == BOS or BOS in ids[1:]:
        raise InputError("give a word, after any words of its history. Only the first may be <s>.")
    return ids


def _count_of(counted: NgramCounts, ids: Ints) -> float:
    trie, totals = counted.trie, counted.counts.mean.copy()
    pass_down(trie.events, Counts(totals), "wb")
    is_it = (trie.rows(len(ids)) == ids).all(axis=1)
    return float(totals[slice(*trie.nodes_of(len(ids)))] @ is_it)


def _probability(model: LanguageModel, ids: Ints) -> float:
    scorer = model.scorer()
    state = np.array([scorer.start if ids[0] == BOS else scorer.no_history])
    for word in ids[ids != BOS]:
        log10_prob, state = scorer.advance(state, np.array([word]))
    return float(10 ** log10_prob[0])


def _bin_rows(
    relatives: Relatives, terms: Ints, history: Ints, metric: Metric, max_distance: int
) -> list[dict[str, Any]]:
    seen = relatives.count
    if len(history):
        contexts = count_contexts(relatives, len(history) + 1)[-1]
        here = (contexts.history == history).all(axis=1)
        seen = np.bincount(contexts.term, contexts.tokens * here, len(relatives))
    weigh = weighting(relatives, metric, relatives.related_words(max_distance).astype(np.float64))
    given, is_related = np.zeros((2, max_distance, len(relatives)))
    for distance, own, others in relatives.pairs(max_distance, terms):  # distance is symmetric
        np.add.at(given[distance - 1], others, weigh(Pairs(distance, others, own)) * seen[others])
        is_related[distance - 1, others] = 1

    rows = []
    for distance, (counts, flags) in enumerate(zip(given, is_related, strict=True), 1):
        found = np.flatnonzero(flags)
        found = found[np.lexsort((-relatives.count[found], -counts[found]))]
        main = (f"{_spelling(relatives, term)} ({seen[term]:.0f})" for term in found[:_SHOWN])
        rows.append(
            {
                "part": f"bin {distance}",
                "relative_count": int(relatives.form_counts[found].sum()),
                "count": float(counts.sum()),
                "main_relatives": ", ".join(main),
                "relatives": [_spelling(relatives, term) for term in found.tolist()],
            }
        )
    return rows


def _spelling(relatives: Relatives, term: int) -> str:
    """The term's commonest form, which stays right in a shuffled ontology."""
    forms = slice(*relatives.first_word[term : term + 2])
    word = relatives.words[forms][relatives.count_of_form[forms].argmax()]
    return relatives.links.vocabulary.words[word]


def _legend(relatives: Relatives, terms: Ints, word: int) -> list[str]:
    links = relatives.links
    ontology, words = links.ontology, links.vocabulary.words
    entries = ", ".join(
        f"{ontology.lemmas[lexeme]} ({PARTS_OF_SPEECH[ontology.part[lexeme]]})"
        for lexeme in relatives.lexeme[terms]
    )
    lines = [f"{words[word]} in {ontology.name}: {entries or 'no entry, so no relatives'}."]
    by_frequency = np.argsort(-links.corpus.word_counts(), kind="stable")
    for depth, classes in enumerate(word_classes(links).depths, 1):
        mates = by_frequency[classes[by_frequency] == classes[word]]
        shown = ", ".join(words[mate] for mate in mates[:_SHOWN]) + ", ..." * (len(mates) > _SHOWN)
        lines.append(f"Its class {depth} in bbos-plus, of {len(mates):,}: {shown}")
    return lines
