"""Intersection and search by k2, on the device that the user names.

k2 has no failure arcs, so it cannot score a back-off grammar. It is given only the transitions that
a batch reaches, each with its exact score: a deterministic acceptor without back-off arcs.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from bbos_asr.arrays.ragged import offsets, owners
from bbos_asr.decode.lattice.lattices import FINAL, Lattices
from bbos_asr.decode.lattice.topology import END, sort_arcs
from bbos_asr.decode.rescoring.expansion import Expansion
from bbos_asr.decode.rescoring.lm_product import LmProduct
from bbos_asr.decode.search.paths import Paths, best_paths
from bbos_asr.errors import InputError, MissingDependencyError
from bbos_asr.io.torch_files import pack_fsas, unpack_fsas
from bbos_asr.kernel import Floats, Ints

_FEWEST_ARCS = 2  # k2 1.23 fails on the stride of a single score


def import_k2() -> tuple[Any, Any]:
    """The modules k2 and torch."""
    try:
        import k2
        import torch
    except (ImportError, OSError) as error:
        raise MissingDependencyError(
            f"cannot import k2 ({error}). Install the k2 build that matches your torch, or run "
            "`local/setup_env.sh k2`. `--engine native` gives the same results without it."
        ) from error
    return k2, torch


def k2_device(name: str) -> Any:
    """The torch device of that name, if k2 can use it."""
    k2, torch = import_k2()
    try:
        device = torch.empty(0, device=name).device
        k2.linear_fsa([1]).to(device)
    except (RuntimeError, AssertionError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"k2 cannot use {name} ({reason}). Try --device cpu.") from error
    return device


class K2Engine:
    def __init__(self, device: str = "cpu") -> None:
        self._k2, self._torch = import_k2()
        self._device = k2_device(device)

    def _fsas(self, *graph: Any) -> Any:
        return self._k2.Fsa(self._torch.from_numpy(pack_fsas(*graph))).to(self._device)

    def intersect(
        self, lattices: Lattices, product: LmProduct, cost: Floats, reached: Expansion
    ) -> Expansion:
        """Intersect `lattices` with the transitions that the expansion `reached` took."""
        if not (reached.target == END).any():
            return reached
        label = lattices.arcs.word
        if product.exact and not (reached.capped.any() or reached.beamed_arcs):
            acceptor = _by_word(product)
            acceptor_of = np.zeros(len(lattices), np.int32)
        else:
            # Which state survives depends on the lattice's node, so the acceptor reads arcs.
            label = np.where(label == FINAL, FINAL, 1 + np.arange(len(label)))
            acceptor = _by_arc(reached, label)
            acceptor_of = np.arange(len(lattices), dtype=np.int32)
        *graph, taken = acceptor
        if len(taken) < _FEWEST_ARCS:
            return reached
        composed, of_acceptor, of_lattice = self._k2.intersect_device(
            self._fsas(*graph, -product.weighted_cost.values[taken]),
            self._fsas(lattices.first_node, lattices.source, lattices.target, label, -cost),
            self._torch.from_numpy(acceptor_of).to(self._device),
            sorted_match_a=True,
            ret_arc_maps=True,
        )
        first_arc, rows = unpack_fsas(composed.as_dict()["arcs"].cpu().numpy())
        sizes = np.diff(composed.arcs.row_splits(1).cpu().numpy())
        start = offsets(np.maximum(sizes, 1))[:-1]
        shift = start[owners(first_arc)]
        return replace(
            reached,
            start=start,
            source=rows[:, 0] + shift,
            target=np.where(rows[:, 2] == FINAL, END, rows[:, 1] + shift),
            arc=of_lattice.cpu().numpy().astype(np.int64),
            transition=taken[of_acceptor.cpu().numpy()],
        )

    def best_paths(self, lattices: Lattices, cost: Floats) -> Paths:
        if len(cost) < _FEWEST_ARCS:
            return best_paths(lattices, cost)
        graph = lattices.first_node, lattices.source, lattices.target, lattices.arcs.word
        fsas = self._fsas(*graph, -cost)
        fsas.index = self._torch.arange(len(cost), dtype=self._torch.int32, device=self._device)
        best = self._k2.shortest_path(fsas, use_double_scores=True)
        first_step = unpack_fsas(best.as_dict()["arcs"].cpu().numpy())[0]
        arcs = best.index.cpu().numpy().astype(np.int64)
        return Paths(lattices, np.arange(len(lattices)), first_step, arcs)


def _sorted_by_label(source: Ints, label: Ints) -> Ints:
    """One arc for each state and label, in k2's order, which has -1 last."""
    keys = source << 32 | label & 0xFFFFFFFF
    order = np.argsort(keys)  # np.unique would take the slower, stable sort
    return order[np.diff(keys[order], prepend=-1) > 0]


def _by_word(product: LmProduct) -> tuple[Ints, Ints, Ints, Ints, Ints]:
    """One acceptor for the whole batch. A lattice's epsilons match self-loops."""
    taken = np.flatnonzero(product.weighted_cost.values < np.inf)
    taken = taken[_sorted_by_label(*product.asked[taken].T)]
    source, word = product.asked[taken].T
    final = len(product.group.values)
    target = np.where(word == FINAL, final, product.next_state.values[taken])
    return np.array([0, final + 1]), source, target, word, taken


def _by_arc(reached: Expansion, label: Ints) -> tuple[Ints, Ints, Ints, Ints, Ints]:
    kept = _sorted_by_label(reached.source, label[reached.arc])
    layout = sort_arcs(reached.start, reached.source[kept], reached.target[kept])
    real, source = layout.order >= 0, owners(layout.first_arc)
    kept = kept[layout.order[real]]
    graph = layout.first_node, source[real], layout.target[real]
    return *graph, label[reached.arc[kept]], reached.transition[kept]
