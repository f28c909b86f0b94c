"""The counts that join the network: those that earn their place on dev, within the budget."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple, TypeVar

from bbos_asr.kernel import Ints
from bbos_asr.lm.best.budget import within_budget
from bbos_asr.lm.best.settings import WHOLE_LEVELS
from bbos_asr.lm.best.worth import Worth, measure_worth
from bbos_asr.lm.classes.columns import Chain
from bbos_asr.lm.classes.expert_counting import CountedExpert, Keeping
from bbos_asr.lm.classes.limits import min_count_for
from bbos_asr.lm.classes.product import ProductModel
from bbos_asr.lm.classes.product_training import (
    copy_coefficients,
    count_experts,
    tune_product,
    with_experts,
)
from bbos_asr.lm.corpus import Corpus
from bbos_asr.lm.held_out import Split

log = logging.getLogger(__name__)

Item = TypeVar("Item")

_LEAST_GAIN = 1.001  # in dev's perplexity, for which a chain other than a main one is kept


class Product(NamedTuple):
    """The model, and how it stood when it was tuned."""

    model: ProductModel
    tuned: ProductModel  # the same, unless its counts went without some of the text
    chains: list[list[Chain]]  # for each factor
    worth: Worth


def with_counts(
    model: ProductModel,
    split: Split,
    chains: Sequence[Sequence[Chain]],
    columns: Sequence[Sequence[Ints]],
    max_bytes: int,
) -> Product:
    """Add these chains to a model that has only its network. `columns` are theirs in its maps."""
    counted = _count(split.train, model.maps, chains, columns)
    model = with_experts(model, counted)
    log.info("Tuning")
    tune_product(model, split.dev)
    worth = measure_worth(model, split.dev)

    def kept(factors: Sequence[Sequence[Item]]) -> list[list[Item]]:
        return [
            list(compress(own, [True, *(ppl >= _LEAST_GAIN * worth.whole for ppl in without[1:])]))
            for own, without in zip(factors, worth.without_expert, strict=True)
        ]

    model = tuned = within_budget(model, kept(counted), max_bytes)
    tune_product(tuned, split.dev)
    if split.hides_text and tuned.class_experts:
        counted = _count(split.whole, model.maps, kept(chains), kept(columns))
        copy_coefficients(tuned, counted)
        model = within_budget(tuned, counted, max_bytes)
    return Product(model, tuned, kept(chains), measure_worth(tuned, split.dev))


def _count(
    corpus: Corpus, maps: Ints, chains: Sequence[Sequence[Chain]], columns: Sequence[Sequence[Ints]]
) -> list[list[CountedExpert]]:
    log.info("Counting")

    def keeping(place: int, chain: Chain) -> Keeping:
        return Keeping(
            lowest_level=not chain,  # the network knows how common each target is
            whole_levels=WHOLE_LEVELS if place == 0 else 0,
            min_count=min_count_for(corpus),
        )

    keepings = [[keeping(*pair) for pair in enumerate(own)] for own in chains]
    return count_experts(corpus, maps, columns, keepings)
