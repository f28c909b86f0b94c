"""Training `best`: the network and the counts on the text, and their balance on dev."""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace

import numpy as np

from bbos_asr.annotate import Treebank
from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath
from bbos_asr.lm.bbos.ontology_files import OntologySource, load_ontology
from bbos_asr.lm.best import settings
from bbos_asr.lm.best.budget import largest_network
from bbos_asr.lm.best.counts import Product, with_counts
from bbos_asr.lm.best.reading import parsed_sample, read_text
from bbos_asr.lm.best.words import WordFacts, word_facts
from bbos_asr.lm.classes.columns import CLASS, describe, lay_out, within
from bbos_asr.lm.classes.limits import tuning_sample
from bbos_asr.lm.classes.network_training import train_network
from bbos_asr.lm.classes.product import FACTORS, ProductModel
from bbos_asr.lm.corpus import Text, choose_vocabulary, normalizer_for, read_corpus, read_on
from bbos_asr.lm.held_out import Split, hold_out
from bbos_asr.lm.mixture import Mixture, tuned_mixture
from bbos_asr.lm.model import LanguageModel
from bbos_asr.lm.store.native import stored_bytes
from bbos_asr.lm.superarv.training import train_superarv
from bbos_asr.lm.vocabulary import Vocabulary
from bbos_asr.parallel import Workers
from bbos_asr.tables import Column, Row, Table
from bbos_asr.text.normalizer import Normalize

log = logging.getLogger(__name__)

_FACTOR_NAMES = ("counts of classes", "counts of words")
_SUPERARV_ORDER = 4
_LEAST_GAIN_OF_SUPERARV = 1.01  # in dev's perplexity, since it makes scoring three times as slow


@dataclass(frozen=True)
class Best:
    """The model, and each component's size beside what it did for the dev text."""

    model: LanguageModel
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
    vocabulary = vocabulary or choose_vocabulary(as_written.vocabulary)
    split = hold_out(read_on(as_written, vocabulary), dev)
    split = replace(split, dev=tuning_sample(split.dev))
    treebank = parsed_sample(as_written, split.whole, treebank, workers)
    del as_written
    if ontology and treebank is None:
        raise InputError("an ontology needs a parse of the text. Give the text as CoNLL-U.")

    tokens = len(split.whole.tokens)
    max_bytes = settings.default_max_bytes(tokens) if max_bytes is None else max_bytes
    facts = word_facts(vocabulary, split.whole.word_counts(), treebank, ontology)
    product = _train_product(split, facts, order, max_bytes)
    model: LanguageModel = product.model
    rows, ppl = _rows_of(product), product.worth.whole
    is_small = tokens < settings.SMALL_TEXT_TOKENS  # and so is parsed whole
    if treebank is not None and is_small and order >= _SUPERARV_ORDER:
        mixture, mixed_ppl = _with_superarv(product, treebank, split)
        if mixed_ppl * _LEAST_GAIN_OF_SUPERARV <= ppl and stored_bytes(mixture) <= max_bytes:
            rows.append(_row("SuperARV, mixed with those above", mixture.components[1], ppl))
            model, ppl = mixture, mixed_ppl
    rows.append({"component": "the whole file", "bytes": stored_bytes(model), "ppl": ppl})
    columns = [
        Column("Component", "{component}", left=True),
        Column("MB", lambda row: f"{row['bytes'] / 2**20:.2f}"),
        Column("Perplexity without it", "{all_but_it:.1f}"),
        Column("Perplexity", "{ppl:.1f}"),
    ]
    note = "Perplexities of the dev text, which tuned the model. Report those of a test text."
    return Best(model, Table(columns, rows, note))


def _train_product(split: Split, facts: WordFacts, order: int, max_bytes: int) -> Product:
    whole, tokens = split.whole, len(split.whole.tokens)
    chains = [within(own, facts.features, order) for own in settings.chains_for(tokens)]
    maps, *columns = lay_out({CLASS: facts.classes, **facts.features}, *chains)
    bare = ProductModel(whole.vocabulary, maps, [], [])
    shape = largest_network(settings.networks_for(tokens, order), bare, max_bytes)
    features = list(facts.features.values())
    network = train_network(
        split.train.tokens, whole.word_counts(), bare.partition, features, shape
    )
    return with_counts(replace(bare, network=network), split, chains, columns, max_bytes)


def _with_superarv(product: Product, treebank: Treebank, split: Split) -> tuple[Mixture, float]:
    """The product mixed with a SuperARV model of the whole `treebank`, and dev's perplexity."""
    log.info("Training SuperARV")

    def trained(text: Treebank) -> LanguageModel:
        vocabulary = split.whole.vocabulary
        return train_superarv(text, split.dev, _SUPERARV_ORDER, vocabulary, normalize="none")

    superarv = trained(treebank.select(split.counted))
    tuned = tuned_mixture([product.tuned, superarv], split.dev)
    ppl = 10 ** -np.mean(tuned.log10_probs(split.dev.tokens)[split.dev.is_target])
    if split.hides_text:
        superarv = trained(treebank)
    return Mixture([product.model, superarv], tuned.weights), float(ppl)


def _rows_of(product: Product) -> list[Row]:
    model, worth = product.model, product.worth
    rows = [_row("network", model.network, worth.without_network)]
    for factor in FACTORS:
        # Under the tightest budgets, the model has none of the chains.
        parts = product.chains[factor], model.experts(factor), worth.without_expert[factor]
        for chain, expert, ppl in zip(*parts, strict=False):
            rows.append(_row(f"{_FACTOR_NAMES[factor]} after {describe(chain)}", expert, ppl))
    return rows


def _row(name: str, part: object, ppl_without_it: float) -> Row:
    return {"component": name, "bytes": stored_bytes(part), "all_but_it": ppl_without_it}
