"""The stage that adds a pretrained LM's score to N-best lists, or to the N best of lattices."""

from __future__ import annotations

import re
from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from bbos_asr.arrays.ragged import offsets
from bbos_asr.decode.lattice.lattices import LM, Arcs, Lattices
from bbos_asr.decode.lattice.origin import Origin, System
from bbos_asr.decode.lattice.weights import Weights
from bbos_asr.decode.pretrained.checkpoint import Checkpoint
from bbos_asr.decode.pretrained.lm import shared_lm
from bbos_asr.decode.pretrained.presentation import as_prose
from bbos_asr.decode.rescoring.sentence_scores import with_entry_scores
from bbos_asr.decode.rescoring.stage import Notes, Stage
from bbos_asr.decode.search.nbest import check_list_size, nbest_paths
from bbos_asr.decode.search.paths import Paths, list_entries
from bbos_asr.io.files import StrPath
from bbos_asr.kernel import Floats

NEURAL = "neural"
LIST_SIZE = 30
_MODEL_COLUMN = re.compile(r"lm\d+")


class NeuralLm(Stage):
    """Adds the cost column `neural`, from a causal Hugging Face model. Lattices become lists.

    Args:
        name_or_dir: a folder, or `OWNER/NAME` or `OWNER/NAME@REVISION` on the hub.
        device: where torch runs the model, such as `cpu`, `cuda` or `cuda:1`.
        nbest: how many entries of each list, or word sequences of each lattice, are scored and
            kept. By default a list is kept whole, and a lattice gives `LIST_SIZE`.
        as_written: never change a hypothesis's case or add a full stop.
    """

    def __init__(
        self,
        name_or_dir: StrPath,
        device: str = "cpu",
        nbest: int | None = None,
        as_written: bool = False,
    ) -> None:
        check_list_size(LIST_SIZE if nbest is None else nbest)
        self.checkpoint = Checkpoint.find(name_or_dir)
        self.device, self.nbest, self.as_written = device, nbest, as_written

    @property
    def columns(self) -> list[str]:
        return [NEURAL]

    def default_weights(self, origin: Origin | None) -> Mapping[str, float]:
        """Other systems' lattices have an LM at its full weight already."""
        is_end_to_end = origin is not None and origin.system == System.END_TO_END
        return {NEURAL: 1.0 if is_end_to_end else 0.5}

    def __call__(self, lattices: Lattices, weights: Weights) -> tuple[Lattices, Notes]:
        lists = self.shortlisted(lattices, _expected_cost(lattices.arcs, weights))
        entries = list_entries(lists)
        scores = shared_lm(self.checkpoint, self.device).log_probs(self._texts(entries))
        return with_entry_scores(entries, NEURAL, scores), Notes()

    def shortlisted(self, lattices: Lattices, cost: Floats) -> Lattices:
        if lattices.are_lists and self.nbest is None:
            return lattices
        return nbest_paths(lattices, cost, self.nbest or LIST_SIZE).as_lists()

    def _texts(self, entries: Paths) -> list[str]:
        texts = [" ".join(words) for words in entries.written()]
        if self.as_written or entries.lattices.arcs.written is not None:
            return texts
        bounds = pairwise(offsets(np.bincount(entries.owner)))
        return [text for first, stop in bounds for text in as_prose(texts[first:stop])]


def _expected_cost(arcs: Arcs, weights: Weights) -> Floats:
    """The cost with the LM at hand standing in for the neural one.

    Tuning moves weight from that LM to the neural one, and the N best must not get worse for it.
    """
    models = [cost for name, cost in arcs.costs.items() if _MODEL_COLUMN.fullmatch(name)]
    stand_in = np.mean(models, axis=0) if models else arcs.costs.get(LM, arcs.graph_cost)
    return weights.cost(arcs) + weights.lm_weight * weights.columns.get(NEURAL, 0.0) * stand_in
