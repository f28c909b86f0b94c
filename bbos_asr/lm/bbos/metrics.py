"""The paper's graph metrics, which give the α of its equation 10."""

from __future__ import annotations

import hashlib
import math
import random
import warnings
from collections.abc import Callable
from typing import Any, Literal, get_args

import numpy as np

from bbos_asr.errors import InputError, require
from bbos_asr.io.cache import Arrays, cached
from bbos_asr.kernel import Floats, Ints
from bbos_asr.lm.bbos.ontology import Ontology

Metric = Literal["none", "hits", "pagerank", "modularity", "degree"]
METRICS: tuple[Metric, ...] = get_args(Metric)
_SEED = 0


def alpha(ontology: Ontology, metric: Metric) -> Callable[[Ints, Ints], Floats]:
    """α for pairs of lexemes: the relative that gives its counts, and the one that receives."""
    if metric not in METRICS:
        raise InputError(f"there is no metric {metric!r}. Choose {', '.join(METRICS)}.")
    if metric == "none":
        return lambda giver, _: np.ones(len(giver))
    values = graph_metrics(ontology)[metric]
    if metric == "modularity":
        return lambda giver, receiver: np.where(values[giver] == values[receiver], 1, 1 / math.e)
    return lambda giver, _: values[giver]


def graph_metrics(ontology: Ontology) -> Arrays:
    """Each lexeme's authority, PageRank, Louvain community and weighted degree."""
    digest = hashlib.sha256(np.append(ontology.edges, len(ontology)).tobytes()).hexdigest()
    return cached(f"ontology/metrics-{digest[:32]}", lambda: _measure(ontology))


def _measure(ontology: Ontology) -> Arrays:
    igraph = require("igraph", "ontology")
    matrix = ontology.graph().tocoo()
    once = matrix.row < matrix.col
    graph: Any = igraph.Graph(len(ontology), np.column_stack([matrix.row, matrix.col])[once])
    weights = matrix.data[once]
    igraph.set_random_number_generator(random.Random(_SEED))
    try:
        with warnings.catch_warnings(action="ignore"):  # that the graph is undirected, and split
            authority = np.array(graph.authority_score())
        return {
            # What lies outside the leading component is rounding noise around zero.
            "hits": np.where(authority > 1e-12, authority, 0) / np.linalg.norm(authority),
            "pagerank": np.array(graph.pagerank(damping=0.85)),
            "modularity": np.array(graph.community_multilevel(weights).membership),
            "degree": np.array(graph.strength(weights=weights)),
        }
    finally:
        igraph.set_random_number_generator(random)
