"""Rescoring inside an icefall decoding script."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from bbos_asr.decode.formats.k2 import from_tensors, to_tensors
from bbos_asr.decode.lattice.weights import Weights
from bbos_asr.decode.rescoring.checks import check_fit
from bbos_asr.decode.rescoring.k2_engine import import_k2
from bbos_asr.decode.rescoring.rescorer import Rescorer
from bbos_asr.decode.rescoring.results import log_notes
from bbos_asr.decode.rescoring.stage import Notes
from bbos_asr.io.torch_files import Ragged

_RESCORED = ("arcs", "aux_labels", "lm_scores")


class RescoredFsas(NamedTuple):
    hypotheses: list[list[str]]
    """The best words of each lattice, in the batch's order."""
    lattice: Any
    """A `k2.Fsa` on the input's device, with unscaled `scores` and the new `lm_scores`.

    It keeps the input's other attributes, such as the `tokens` that an attention decoder needs.
    """
    notes: Notes


def rescore_fsas(lattice: Any, rescorer: Rescorer, weights: Weights | float = 1.0) -> RescoredFsas:
    """Rescore the `k2.Fsa` that icefall's `get_lattice` returns. A number is the LM weight.

    Word ids are in `aux_labels`, and `rescorer.words` spells them. The models take the place of
    `lm_scores`, or of the part of them that is `rescorer.old_lm`.
    """
    k2, torch = import_k2()

    def as_array(value: Any) -> Any:
        if isinstance(value, k2.RaggedTensor):
            return Ragged(as_array(value.shape.row_splits(1)), as_array(value.values))
        return value.detach().cpu().numpy()

    def as_tensor(value: Any) -> Any:
        if isinstance(value, Ragged):
            shape = k2.ragged.create_ragged_shape2(as_tensor(value.splits))
            return k2.RaggedTensor(shape, as_tensor(value.values))
        return torch.from_numpy(value) if isinstance(value, np.ndarray) else value

    given = lattice.as_dict()
    tensors = {name: as_array(given[name]) for name in _RESCORED if name in given}
    lattices = from_tensors(tensors, rescorer.table)
    weights = rescorer.completed(weights if isinstance(weights, Weights) else Weights(weights))
    check_fit(lattices, rescorer, weights)
    lattices, notes = rescorer(lattices, weights)
    log_notes(notes)
    lattices = rescorer.folded(lattices, weights)
    rescored = to_tensors(lattices)
    result = k2.Fsa.from_dict({name: as_tensor(rescored[name]) for name in _RESCORED})
    result = result.to(lattice.device)
    if "aux_labels" in given:  # each arc was then read as a frame, and so is known by its frame
        came_from = np.where(lattices.arcs.frames > 0, lattices.arcs.first_frame, -1)
        _copy_attributes(lattice, result, as_tensor(came_from.astype(np.int32)).to(lattice.device))
    best = rescorer.best_paths(lattices, weights).sentences()
    return RescoredFsas(best, result, notes)


def _copy_attributes(source: Any, target: Any, arc_map: Any) -> None:
    """An arc that maps to -1 gets zero, or an empty row."""
    k2, _ = import_k2()
    for name, value in source.named_tensor_attr(include_scores=False):
        if name in _RESCORED:
            continue
        if isinstance(value, k2.RaggedTensor):
            setattr(target, name, value.index(arc_map, axis=0)[0])
        else:
            setattr(target, name, k2.index_select(value, arc_map))
    for name, value in source.named_non_tensor_attr():
        setattr(target, name, value)
