"""Keeping the model's file within a number of bytes."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bbos_asr.errors import InputError
from bbos_asr.lm.classes.expert_counting import CountedExpert
from bbos_asr.lm.classes.network import Network, Weights
from bbos_asr.lm.classes.network_training import NetworkSettings
from bbos_asr.lm.classes.product import ProductModel
from bbos_asr.lm.classes.product_training import with_experts
from bbos_asr.lm.store.native import stored_bytes

_SHARE_FOR_THE_NETWORK = 0.85  # byte for byte, it is worth more than the counts
_WORTH_STEPS = 256


def largest_network(
    choices: Sequence[NetworkSettings], bare: ProductModel, max_bytes: int
) -> NetworkSettings:
    """The first of the `choices` that leaves room for counts, or else the last if it fits."""
    for settings in choices:
        shapes = settings.shapes(len(bare.vocabulary), bare.partition.classes)
        weights = Weights(**{name: np.zeros(shape, np.float32) for name, shape in shapes.items()})
        size = stored_bytes(replace(bare, network=Network(settings.slots(), weights)))
        if size <= _SHARE_FOR_THE_NETWORK * max_bytes:
            return settings
    if size > max_bytes:
        raise InputError(
            f"a model of {len(bare.vocabulary):,} words takes {-(-size // 1024)}K at the least. "
            "Raise --max-size, or give a smaller --vocab."
        )
    return settings


def within_budget(
    model: ProductModel, factors: Sequence[Sequence[CountedExpert]], max_bytes: int
) -> ProductModel:
    """The model with these tuned experts, less as many of their least worthy events as must go.

    It sums to one whatever goes, since it is normalised when it is scored.
    """
    if stored_bytes(whole := with_experts(model, factors)) <= max_bytes:
        return whole
    weighed = [[(counted, counted.log_worth()) for counted in own] for own in factors]

    def pruned(least: int) -> ProductModel:
        return with_experts(
            model, [[c.with_events(worth > least) for c, worth in own] for own in weighed]
        )

    least = bisect_left(
        range(_WORTH_STEPS), True, key=lambda n: stored_bytes(pruned(n)) <= max_bytes
    )
    return pruned(least) if least < _WORTH_STEPS else with_experts(model, [[], []])
