"""The strongest model that the package can build from a text, with everything tuned on dev."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bbos_asr.annotate import Treebank
from bbos_asr.annotate.text import is_conllu, rereadable
from bbos_asr.errors import InputError, MissingDependencyError
from bbos_asr.kernel import Floats, Ints
from bbos_asr.lm.bbos.classes import word_classes
from bbos_asr.lm.bbos.links import CoverageError, link
from bbos_asr.lm.bbos.ontology_files import OntologySource
from bbos_asr.lm.classes.exchange import exchange_classes, neighbours
from bbos_asr.lm.classes.limits import min_count_for, tuning_sample, within
from bbos_asr.lm.classes.product_training import train_product
from bbos_asr.lm.corpus import (
    Corpus,
    Text,
    choose_vocabulary,
    normalized,
    normalizer_for,
    read_corpus,
    read_on,
)
from bbos_asr.lm.held_out import hold_out
from bbos_asr.lm.mixture import Mixture, tune_weights
from bbos_asr.lm.model import LanguageModel
from bbos_asr.lm.ngram.counting import count_ngrams
from bbos_asr.lm.ngram.estimation import estimate
from bbos_asr.lm.superarv.training import Source, train_superarv
from bbos_asr.lm.treebank_corpus import corpus_of, training_treebank
from bbos_asr.lm.vocabulary import Vocabulary
from bbos_asr.parallel import Workers, thread_map
from bbos_asr.tables import Column, Table
from bbos_asr.text.normalizer import Normalize, Normalizer

log = logging.getLogger(__name__)

MAX_ORDER = 6
_MIN_WEIGHT = 0.02
_ENGLISH = {"the", "and", "that", "with", "you", "this", "have", "it", "from", "what", "my", "are"}
_MIN_SHARE_OF_ENGLISH = 0.02  # those words make up about a tenth of English text

# Each product model clusters the words afresh, at several grains, for the history to be read in.
_HISTORY_CLASSES = {"e": 12, "a": 30, "f": 60, "d": 100, "g": 200, "b": 400}
# An empty chain gives the plain frequencies. t is a word's commonest tag, and x and y
# are a coarse and a fine concept of the ontology.
_CLASS_CHAINS = "d1 w1 f2 w2, b1 d2 a3, c1 c2 e3, g1 g2, f1 f2 f3, a1 a2 a3 a4, g3 w3, w4, w5, "
_WORD_CHAINS = "d1 w1 d2 w2, w1 w2 w3, b1 g2, a1 a2 a3, f2 w2, g3 w3, w4, w5, "
# The classes that each model predicts, and its further chains for them and for their words.
_PRODUCTS = (
    (100, "t1 t2 t3 t4 t5, x1 x2, y1, t1 w2 t3, w1 t2 t3, e1 b2 w2, x3", "x1 y1, y2, w1 t2"),
    ("x", "t1 t2 t3 t4, w1 w2 w3, t1 t2 w3, t1 y2, f2 f3, w1 a3", "y1, t1 t2, t1 w2, b4"),
    (250, "t1 t2 t3, y1 t2, e1 e2 e3 e4 e5, t1 w2 t3, e1 b2 w2, f2 f3", "x1 y1, y2, t1 t2, y3"),
)


@dataclass(frozen=True)
class Best:
    """The model, and what each component did for the dev text."""

    model: Mixture
    report: Table


def train_best(
    text: Source,
    dev: Text | None = None,
    order: int = MAX_ORDER,
    *,
    vocabulary: Vocabulary | None = None,
    normalize: Normalize = "auto",
    ontology: OntologySource = None,
    workers: Workers | None = None,
) -> Best:
    """Mix Kneser-Ney, SuperARV and class models on induced and on ontological classes.

    `text` is a treebank, CoNLL-U or plain text. Components that need a parse or the ontology are
    left out, with a warning, where those do not apply. No component sees more than `order` words.
    """
    if not 2 <= order <= MAX_ORDER:
        raise InputError(f"the order of `best` is from 2 to {MAX_ORDER}.")
    dev = None if dev is None else read_corpus(dev)
    corpus, treebank = _read(text, vocabulary, normalizer_for(normalize, vocabulary, dev), workers)
    split = hold_out(corpus, dev)
    corpus, held_out = split.train, tuning_sample(split.dev)
    if treebank is not None and split.hides_text:
        treebank = treebank.select(split.counted)
    components: dict[str, LanguageModel] = {}

    log.info("Training Kneser-Ney")
    counted = count_ngrams(corpus, min(order, 4))
    components["Kneser-Ney"] = estimate(
        counted, corpus.vocabulary, "kn", dev=held_out, tune_denominators=True
    )
    del counted
    concepts = {}
    if treebank is not None:
        concepts = _concept_maps(treebank, corpus.vocabulary, ontology)
        log.info("Training SuperARV")
        components["SuperARV"] = train_superarv(
            treebank, held_out, min(order, 4), corpus.vocabulary, normalize="none"
        )
        del treebank
    components.update(_product_models(corpus, held_out, concepts, order))
    return _mixed(components, held_out)


def _read(
    text: Source, vocabulary: Vocabulary | None, normalizer: Normalizer, workers: Workers | None
) -> tuple[Corpus, Treebank | None]:
    def annotated(source: Source) -> tuple[Corpus, Treebank]:
        treebank = training_treebank(source, normalizer, workers)
        return corpus_of(treebank, vocabulary), treebank

    if isinstance(text, Treebank):
        return annotated(text)
    with rereadable(text) as path:
        if is_conllu(path):
            return annotated(path)
        corpus = read_corpus(path)
        is_common = np.array([word.lower() in _ENGLISH for word in corpus.vocabulary.words])
        reason = "the text does not look like English, which is all that the parser knows."
        if is_common[corpus.tokens].mean() > _MIN_SHARE_OF_ENGLISH:
            try:
                return annotated(path)
            except MissingDependencyError as error:
                reason = str(error)
    log.warning("going on without SuperARV and the ontology: %s CoNLL-U would serve too.", reason)
    corpus = normalized(corpus, normalizer)
    return read_on(corpus, vocabulary or choose_vocabulary(corpus.vocabulary)), None


def _concept_maps(
    treebank: Treebank, vocabulary: Vocabulary, ontology: OntologySource
) -> dict[str, Ints]:
    try:
        classes = word_classes(link(treebank, vocabulary, ontology))
    except (CoverageError, MissingDependencyError) as error:
        if ontology:  # the user asked for this one
            raise
        log.warning("going on without WordNet: %s", error)
        return {}
    return {"t": classes.tags, "x": classes.depths[0], "y": classes.depths[1]}


def _product_models(
    corpus: Corpus, dev: Corpus, concepts: dict[str, Ints], order: int
) -> Iterator[tuple[str, LanguageModel]]:
    sides = neighbours(corpus)
    for seed, (predicted, *more_chains) in enumerate(_PRODUCTS):
        sizes = _HISTORY_CLASSES | {"c": predicted if isinstance(predicted, int) else 50}
        name = "ontology classes" if predicted in concepts else f"{sizes['c']} induced classes"
        log.info("Training on %s", name)
        jobs = [(sides, size, 100 * seed + index) for index, size in enumerate(sizes.values())]
        induced = thread_map(lambda job: exchange_classes(*job, rounds=8), jobs)
        maps = concepts | dict(zip(sizes, induced, strict=True))
        maps["c"] = concepts.get(str(predicted), maps["c"])
        of_class, of_word = (
            within(f"{common}, {more}".split(","), {"w", *maps}, order)
            for common, more in zip((_CLASS_CHAINS, _WORD_CHAINS), more_chains, strict=True)
        )
        yield name, train_product(corpus, dev, maps, of_class, of_word, min_count_for(corpus))


def _mixed(components: dict[str, LanguageModel], dev: Corpus) -> Best:
    log.info("Mixing")
    predicted = dev.is_target
    probs = np.array(
        [10 ** model.log10_probs(dev.tokens)[predicted] for model in components.values()]
    )
    # Kneser-Ney always stays: compiling starts from its n-grams.
    is_kept = np.append(True, tune_weights(probs)[1:] >= _MIN_WEIGHT)
    weights = np.zeros(len(probs))
    weights[is_kept] = tune_weights(probs[is_kept])

    def ppl(rows: Floats) -> float:
        return float(np.exp(-np.log(tune_weights(rows) @ rows).mean()))

    rows = [
        {
            "component": name,
            "alone": ppl(probs[i : i + 1]),
            "with_those_above": ppl(probs[: i + 1]),
            "all_but_it": ppl(np.delete(probs, i, axis=0)),
            "weight": float(weights[i]),
        }
        for i, name in enumerate(components)
    ]
    columns = [
        Column("Component", "{component}", left=True),
        Column("Alone", "{alone:.1f}"),
        Column("With those above", "{with_those_above:.1f}"),
        Column("All but it", "{all_but_it:.1f}"),
        Column("Weight", "{weight:.3f}"),
    ]
    kept = [model for model, keep in zip(components.values(), is_kept, strict=True) if keep]
    note = "Perplexities of the dev text, which tuned the model. Report those of a test text."
    return Best(Mixture(kept, weights[is_kept]), Table(columns, rows, note))
