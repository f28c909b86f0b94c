"""What each component of a product model is worth on dev."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bbos_asr.kernel import Floats, Ints
from bbos_asr.lm.classes.choices import softmax
from bbos_asr.lm.classes.experts import add_scores
from bbos_asr.lm.classes.product import FACTORS, ProductModel
from bbos_asr.lm.classes.product_training import target_windows
from bbos_asr.lm.corpus import Corpus
from bbos_asr.parallel import thread_map


class Worth(NamedTuple):
    """Dev's perplexity under the whole model, and with one component left out and no new tuning."""

    whole: float
    without_network: float
    without_expert: list[list[float]]  # for each factor


def measure_worth(model: ProductModel, dev: Corpus) -> Worth:
    rows = target_windows(dev, model.history_words)
    summaries = model.summaries(rows)
    costs = list(thread_map(lambda factor: _costs(model, factor, rows, summaries), FACTORS))
    whole = sum(own[0] for own in costs)
    without = [np.exp((whole + own - own[0]) / len(rows)).tolist() for own in costs]
    return Worth(
        whole=without[0][0],
        without_network=float(np.exp(sum(own[1] for own in costs) / len(rows))),
        without_expert=[own[2:] for own in without],
    )


def _costs(model: ProductModel, factor: int, rows: Ints, summaries: Floats) -> Floats:
    """One factor's nats in all: whole, without the network, and without each expert."""
    experts, choices = model.experts(factor), model.choices(factor)
    questions, costs = model.ask(factor, rows, summaries), np.zeros(2 + len(experts))
    for first, stop in model.pieces(factor, questions):
        piece = questions[first:stop]
        starts = choices.offsets(piece.words)
        whole = model.scores(factor, piece, starts, model.network_scores(factor, piece))
        variants = [whole, model.scores(factor, piece, starts, None)]
        for expert, contexts in zip(experts, piece.contexts, strict=True):
            own = np.zeros_like(whole)
            add_scores(expert, contexts, piece.reach, starts, own)
            variants.append(whole - own)
        slots = starts[:-1] + choices.target[piece.words]
        costs -= [np.log(softmax(scores, starts)[slots]).sum(dtype=float) for scores in variants]
    return costs
