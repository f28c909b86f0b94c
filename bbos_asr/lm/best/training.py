"""Training `best`: the network and the counts on the text, and their balance on dev."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

from bbos_asr.annotate import Treebank
from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath
from bbos_asr.lm.bbos.ontology_files import OntologySource, load_ontology
from bbos_asr.lm.best import settings
from bbos_asr.lm.best.budget import largest_network, within_budget
from bbos_asr.lm.best.reading import parsed_sample, read_text
from bbos_asr.lm.best.words import word_facts
from bbos_asr.lm.best.worth import Worth, measure_worth
from bbos_asr.lm.classes.columns import CLASS, PREDICTED, Chain, describe, lay_out, within
from bbos_asr.lm.classes.expert_counting import CountedExpert, Keeping
from bbos_asr.lm.classes.limits import min_count_for, tuning_sample
from bbos_asr.lm.classes.network_training import train_network
from bbos_asr.lm.classes.product import FACTORS, ProductModel
from bbos_asr.lm.classes.product_training import (
    copy_coefficients,
    count_experts,
    tune_product,
    with_experts,
)
from bbos_asr.lm.corpus import Corpus, Text, choose_vocabulary, normalizer_for, read_corpus, read_on
from bbos_asr.lm.held_out import hold_out
from bbos_asr.lm.store.native import stored_bytes
from bbos_asr.lm.vocabulary import Vocabulary
from bbos_asr.parallel import Workers
from bbos_asr.tables import Column, Table
from bbos_asr.text.normalizer import Normalize

log = logging.getLogger(__name__)

_LEAST_GAIN = 1.001  # in dev's perplexity, for which a chain other than a main one is kept
_FACTOR_NAMES = ("counts of classes", "counts of words")


@dataclass(frozen=True)
class Best:
    """The model, and each component's size beside what it did for the dev text."""

    model: ProductModel
    report: Table


def train_best(
    text: StrPath | Treebank,
    dev: Text | None = None,
    order: int = settings.MAX_ORDER,
    *,
    vocabulary: Vocabulary | None = None,
    normalize: Normalize = "auto",
    ontology: OntologySource = None,
    max_bytes: int | None = None,
    workers: Workers | None = None,
) -> Best:
    """Train a product of a small network and of n-gram counts, as docs/best.md describes.

    Args:
        text: A treebank, CoNLL-U or plain text. English text is annotated first.
        dev: Held-out text, which sets the balance. By default, some of the text's own documents.
        order: No component sees more than so many words, with the one that it predicts.
        normalize: Formatted prose is put into spoken form, unless this is `none`.
        ontology: Edge lists or SKOS files, in place of WordNet.
        max_bytes: The most that the stored model may take. The default grows with the text.
        workers: Where the text is annotated.
    """
    if not 2 <= order <= settings.MAX_ORDER:
        raise InputError(f"the order of `best` is from 2 to {settings.MAX_ORDER}.")
    dev = None if dev is None else read_corpus(dev)
    ontology = load_ontology(ontology) if ontology else None
    as_written, treebank = read_text(text, normalizer_for(normalize, vocabulary, dev))
    split = hold_out(
        read_on(as_written, vocabulary or choose_vocabulary(as_written.vocabulary)), dev
    )
    whole, held_out = split.whole, tuning_sample(split.dev)
    treebank = parsed_sample(as_written, whole, treebank, workers)
    if ontology and treebank is None:
        raise InputError("an ontology needs a parse of the text. Give the text as CoNLL-U.")
    counts = whole.word_counts()
    facts = word_facts(whole.vocabulary, counts, treebank, ontology)
    del as_written, treebank

    max_bytes = settings.default_max_bytes(len(whole.tokens)) if max_bytes is None else max_bytes
    model = ProductModel(whole.vocabulary, lay_out({CLASS: facts.classes}, [], [])[0], [], [])
    shape = largest_network(settings.networks_for(len(whole.tokens), order), model, max_bytes)
    features = list(facts.features.values())
    network = train_network(split.train.tokens, counts, model.partition, features, shape)
    model = replace(model, network=network)

    chains = [within(own, (), order) for own in (settings.CLASS_CHAINS, settings.WORD_CHAINS)]
    counted = _count(model, split.train, chains)
    model = _tuned(with_experts(model, counted), held_out)
    is_kept = _earn_their_place(measure_worth(model, held_out))
    chains = [list(compress(*pair)) for pair in zip(chains, is_kept, strict=True)]
    counted = [list(compress(*pair)) for pair in zip(counted, is_kept, strict=True)]
    model = _tuned(within_budget(model, counted, max_bytes), held_out)
    worth = measure_worth(model, held_out)
    if split.hides_text and model.class_experts:
        counted = _count(model, whole, chains)
        copy_coefficients(model, counted)
        model = within_budget(model, counted, max_bytes)
    return Best(model, _report(model, chains, worth))


def _count(
    model: ProductModel, corpus: Corpus, chains: Sequence[Sequence[Chain]]
) -> list[list[CountedExpert]]:
    log.info("Counting")
    min_count = min_count_for(corpus)
    keepings = [
        [
            # The network knows how common each target is. Only an empty chain says that again.
            Keeping(not chain, settings.WHOLE_LEVELS if place == 0 else 0, min_count)
            for place, chain in enumerate(own)
        ]
        for own in chains
    ]
    _, *columns = lay_out({CLASS: model.maps[PREDICTED]}, *chains)
    return count_experts(corpus, model.maps, columns, keepings)


def _tuned(model: ProductModel, dev: Corpus) -> ProductModel:
    log.info("Tuning")
    tune_product(model, dev)
    return model


def _earn_their_place(worth: Worth) -> list[list[bool]]:
    return [
        [place == 0 or ppl >= _LEAST_GAIN * worth.whole for place, ppl in enumerate(own)]
        for own in worth.without_expert
    ]


def _report(model: ProductModel, chains: Sequence[Sequence[Chain]], worth: Worth) -> Table:
    parts: list[tuple[str, object, float]] = [("network", model.network, worth.without_network)]
    for factor in FACTORS:
        own = zip(chains[factor], model.experts(factor), worth.without_expert[factor], strict=False)
        for chain, expert, ppl in own:
            parts.append((f"{_FACTOR_NAMES[factor]} after {describe(chain)}", expert, ppl))
    rows = [
        {"component": name, "bytes": stored_bytes(part), "all_but_it": ppl}
        for name, part, ppl in parts
    ]
    rows.append({"component": "the whole file", "bytes": stored_bytes(model), "ppl": worth.whole})
    columns = [
        Column("Component", "{component}", left=True),
        Column("MB", lambda row: f"{row['bytes'] / 2**20:.2f}"),
        Column("Perplexity without it", "{all_but_it:.1f}"),
        Column("Perplexity", "{ppl:.1f}"),
    ]
    note = "Perplexities of the dev text, which tuned the model. Report those of a test text."
    return Table(columns, rows, note)
