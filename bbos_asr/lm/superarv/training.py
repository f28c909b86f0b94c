"""Training a SuperARV model on parsed text, and tuning it on plain text."""

from __future__ import annotations

import logging
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from bbos_asr.annotate import Treebank
from bbos_asr.annotate.treebank import concatenate
from bbos_asr.arrays.ragged import offsets
from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath
from bbos_asr.kernel import Ints
from bbos_asr.lm.classes.exchange import exchange_classes, neighbours
from bbos_asr.lm.classes.limits import tuning_sample
from bbos_asr.lm.corpus import (
    Corpus,
    Text,
    choose_vocabulary,
    normalizer_for,
    read_corpus,
    split_sentences,
)
from bbos_asr.lm.held_out import hold_out
from bbos_asr.lm.mixture import Mixture, tuned_mixture
from bbos_asr.lm.model import LanguageModel
from bbos_asr.lm.superarv import chains
from bbos_asr.lm.superarv.chains import MAPS, ChainSpec, Factor, Smoothing, TaggedText, parse_chain
from bbos_asr.lm.superarv.forward import MAX_BEAM
from bbos_asr.lm.superarv.lexicon import END_TAG, MAX_TAGS, START_TAG, build_lexicon
from bbos_asr.lm.superarv.model import MAX_ORDER, Factors, SuperArvModel
from bbos_asr.lm.superarv.tags import Tag, choose_parts, describe, extract_tags
from bbos_asr.lm.treebank_corpus import corpus_of, training_treebank
from bbos_asr.lm.vocabulary import BOS, EOS, Vocabulary
from bbos_asr.parallel import Workers, thread_map
from bbos_asr.progress import track
from bbos_asr.text.normalizer import Normalize

log = logging.getLogger(__name__)

Source = Treebank | StrPath
"""A treebank, a CoNLL-U file, or plain text for the parser."""

_Tuned = dict[int, list[Smoothing]]
"""The smoothing of each factor, by the number of words that it knows of the history."""

_CLASSES = {"a": 80, "b": 400, "c": 200}
_MIN_SHARE = 0.01


@dataclass(frozen=True)
class Settings:
    """What docs/superarv.md explains. Empty chains stand for the default ones."""

    parts: str | Collection[str] = "default"
    min_tag_count: int = 50
    tag_chains: Sequence[str] = ()
    word_chains: Sequence[str] = ()
    beam: int = 12
    tuning_rounds: int = 3


def train_superarv(
    text: Source | Sequence[Source],
    dev: Text | None = None,
    order: int = 4,
    vocabulary: Vocabulary | None = None,
    settings: Settings | None = None,
    workers: Workers | None = None,
    normalize: Normalize = "auto",
) -> LanguageModel:
    """Train on one source, or on several apart and mix them.

    `dev` is plain text. Without it, some of the sources' own documents tune the model.
    """
    settings = settings or Settings()
    if not 2 <= order <= MAX_ORDER:
        raise InputError(f"a SuperARV model's order is from 2 to {MAX_ORDER}.")
    if not 1 <= settings.beam <= MAX_BEAM:
        raise InputError(f"the beam holds from 1 to {MAX_BEAM} hypotheses.")
    choose_parts(settings.parts)
    specs = [
        [parse_chain(chain, order, shorten=not given) for chain in given or default]
        for given, default in (
            (settings.tag_chains, chains.TAG_CHAINS),
            (settings.word_chains, chains.WORD_CHAINS),
        )
    ]
    if any(":" in chain for chain in settings.tag_chains):
        raise InputError("a tag chain predicts the tag. Only a word chain may start as `b0:` does.")
    dev = None if dev is None else read_corpus(dev)
    sources = [text] if isinstance(text, Treebank | str | os.PathLike) else text
    if not sources:
        raise InputError("give at least one text to train on.")
    normalizer = normalizer_for(normalize, vocabulary, dev)
    treebanks = [training_treebank(source, normalizer, workers) for source in sources]
    if vocabulary is None:
        vocabulary = choose_vocabulary(Vocabulary(w for t in treebanks for w in t.form.values))
    parts, dev = _parted(treebanks, dev, vocabulary)

    def train(treebank: Treebank, dev: Corpus | None, tuned: _Tuned) -> SuperArvModel:
        tagged = _tag_text(treebank, vocabulary, settings)
        return _train(*tagged, dev, tuned, order, specs, settings)

    tunings: list[_Tuned] = [{} for _ in parts]
    models = [train(part, dev, tuned) for part, tuned in zip(parts, tunings, strict=True)]
    weights = tuned_mixture(models, dev).weights if len(models) > 1 else None
    for index, whole in enumerate(treebanks):
        if parts[index] is not whole:
            models[index] = train(whole, None, tunings[index])
    return models[0] if weights is None else Mixture(models, weights)


def _parted(
    treebanks: list[Treebank], dev: Corpus | None, vocabulary: Vocabulary
) -> tuple[list[Treebank], Corpus]:
    """What may be counted of each treebank while it is tuned, and the text to tune on."""
    whole = treebanks[0] if len(treebanks) == 1 else concatenate(treebanks)
    split = hold_out(corpus_of(whole, vocabulary), dev)
    firsts = offsets([treebank.sentences for treebank in treebanks])
    counted = np.split(split.counted, split.counted.searchsorted(firsts[1:-1]))
    parts = [
        treebank.select(own - first) if 0 < len(own) < treebank.sentences else treebank
        for treebank, own, first in zip(treebanks, counted, firsts, strict=False)
    ]
    return parts, split.dev


def _tag_text(
    treebank: Treebank, vocabulary: Vocabulary, settings: Settings
) -> tuple[Corpus, Ints, list[Tag]]:
    corpus = corpus_of(treebank, vocabulary)
    tagging = extract_tags(treebank, choose_parts(settings.parts), settings.min_tag_count)
    if len(tagging.tags) > MAX_TAGS:
        raise InputError(
            f"these parts make {len(tagging.tags):,} tags, and a model may have {MAX_TAGS:,}. "
            "Choose fewer parts, or raise --min-tag-count."
        )
    if treebank.deprel.values == ["_"]:
        log.warning("the treebank has no dependencies, so its tags have no roles.")
    ids = np.where(corpus.tokens == BOS, START_TAG, END_TAG).astype(np.int32)
    ids[(corpus.tokens != BOS) & (corpus.tokens != EOS)] = tagging.ids + END_TAG + 1
    log.info("%d tags on %d words", len(tagging.tags), treebank.tokens)
    markers: list[Tag] = [(("category", "<s>"),), (("category", "</s>"),)]
    return corpus, ids, markers + tagging.tags


def _maps(corpus: Corpus, tags: list[Tag], used: set[str]) -> Ints:
    maps = np.zeros((len(MAPS), max(len(corpus.vocabulary), len(tags))), np.int32)
    maps[[MAPS.index("w"), MAPS.index("t")]] = np.arange(maps.shape[1])
    categories = [tag[0][1] for tag in tags]
    maps[MAPS.index("p"), : len(tags)] = np.unique(categories, return_inverse=True)[1]
    if letters := sorted(used & set(_CLASSES)):
        sides = neighbours(corpus)
        found = thread_map(lambda letter: exchange_classes(sides, _CLASSES[letter]), letters)
        for letter, classes in zip(letters, found, strict=True):
            maps[MAPS.index(letter), : len(classes)] = classes
    return maps


def _train(
    corpus: Corpus,
    tag_ids: Ints,
    tags: list[Tag],
    dev: Corpus | None,
    tuned: _Tuned,
    order: int,
    specs: list[list[ChainSpec]],
    settings: Settings,
) -> SuperArvModel:
    """Tune on `dev` and note the result in `tuned`, or without `dev` take it from there."""
    vocabulary = corpus.vocabulary
    maps = _maps(
        corpus,
        tags,
        {MAPS[m] for f in specs for spec in f for m in (*spec.columns[:, 0], spec.target_map)},
    )
    category = maps[MAPS.index("p"), : len(tags)]
    lexicon, tag_ids = build_lexicon(corpus.tokens, tag_ids, category, vocabulary.words)
    text = TaggedText.of(corpus.tokens, tag_ids, order)

    def count(known_words: int, factors: int = 2) -> list[Factor]:
        cut = ([spec.cut(known_words, order) for spec in own] for own in specs[:factors])
        counted = [Factor(own, maps, text, predicts_word=bool(i)) for i, own in enumerate(cut)]
        for factor, smoothing in zip(counted, tuned.get(known_words, []), strict=False):
            factor.smoothing = smoothing
        return counted

    whole = count(order - 1)
    names = list(map(describe, tags))

    def current() -> SuperArvModel:
        factors = whole[0].chains(), whole[1].chains()
        return SuperArvModel(
            vocabulary, names, lexicon, maps, order, *factors, settings.beam, _MIN_SHARE
        )

    drawn = None
    if dev is not None:
        for round_ in track(range(settings.tuning_rounds), "Tuning rounds"):
            model = current()
            drawn = _draw_tags(model, dev, seed=round_)
            tuned[order - 1] = _tune(model, whole, drawn)
    model = current()
    whole.clear()
    for known_words in track(range(min(order - 1, 3)), "Short histories"):
        # With two words known, the whole word chains do as well as their own short ones would.
        short = count(known_words, factors=2 if known_words < 2 else 1)
        if drawn is not None:
            tuned[known_words] = _tune(model, short, drawn)
        model.short.append(Factors(short[0].chains(), short[1].chains() if short[1:] else []))
    return model


def _draw_tags(model: SuperArvModel, dev: Corpus, seed: int) -> TaggedText:
    """Dev has no tags, so each round of stochastic EM draws them from the model so far."""
    # New words count too, as for an n-gram: each gets only the share of one unseen word.
    tokens = tuning_sample(dev).tokens
    drawn = thread_map(
        lambda batch: model.tag(batch[1], np.random.default_rng([seed, batch[0]])),
        enumerate(split_sentences(tokens, 1 << 14)),
    )
    return TaggedText.of(tokens, np.concatenate(list(drawn)), model.order)


def _tune(model: SuperArvModel, factors: list[Factor], dev: TaggedText) -> list[Smoothing]:
    """Tune the tag factor, and the word factor if there is one."""
    entries = model.lexicon.words() << 32 | model.lexicon.tag
    entry = np.searchsorted(entries, dev.word.astype(np.int64) << 32 | dev.tag)
    targets = [model.targets[chain.target_map].of(entry) for chain in model.word_chains]
    count = len(model.tag_chains)
    bases = [model.tag_probs[dev.tag]] * count, [t.base for t in targets]
    shares = [np.ones(len(entry))] * count, [t.share for t in targets]
    list(thread_map(lambda i: factors[i].tune(dev, bases[i], shares[i]), range(len(factors))))
    return [factor.smoothing for factor in factors]
