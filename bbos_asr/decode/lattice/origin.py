"""What is known about the recogniser that made some lattices. It holds for a whole input."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import TYPE_CHECKING

from bbos_asr.errors import InputError

if TYPE_CHECKING:
    from bbos_asr.decode.lattice.weights import Weights


class System(StrEnum):
    """The kind of recogniser, which says what its acoustic costs are."""

    HYBRID = "hybrid"
    """Likelihoods of frames, from an HMM. They are too sharp by the LM weight."""
    END_TO_END = "end-to-end"
    """Log posteriors of tokens, from a decoder or a transducer that has an LM of its own inside."""
    CTC = "ctc"
    """Log posteriors of frames."""


_USUAL_LM_WEIGHT = {System.HYBRID: 10.0, System.END_TO_END: 0.3, System.CTC: 1.0}


@dataclass(frozen=True)
class Origin:
    """Where lattices were read, and the facts about them that their arcs do not show.

    Args:
        format: `kaldi`, `slf`, `k2` or `nbest`. Rescored lattices are written in it.
        path: the file, for messages.
        system: None if nothing says.
        weights: those that an SLF header or an earlier run gave.
        oov_defaults: the default `oov` weights of the models that `weights` were made for.
        frame_shift: the seconds of one frame, or None if nothing says.
        word_aligned: whether each word's arc has that word's frames, or None if nothing says.
        open_vocabulary: whether the recogniser can spell words that its LM lacks.
        may_hide_lm: whether the first pass's LM, if it had one, is part of the acoustic costs.
    """

    format: str
    path: str | None = None
    system: System | None = System.HYBRID
    weights: Weights | None = None
    oov_defaults: Mapping[str, float] | None = None
    frame_shift: float | None = None
    word_aligned: bool | None = None
    open_vocabulary: bool = False
    may_hide_lm: bool = False

    def of_system(self, system: System | None) -> Origin:
        """The same for another kind of system. A CTC search may or may not have a lexicon."""
        if system == System.CTC:
            return replace(self, system=system)
        return replace(self, system=system, open_vocabulary=system == System.END_TO_END)

    @property
    def knows_lm_weight(self) -> bool:
        return self.weights is not None or self.system is not None

    @property
    def lm_weight(self) -> float:
        """The LM weight that suits these lattices until a better one is known."""
        if self.weights is not None:
            return self.weights.lm_weight
        if self.system is None:
            raise InputError(
                "these lists have LM costs, but do not say how much they weigh. Give `rescore` or "
                "`convert` --lm-weight, or --system hybrid|end-to-end|ctc for the usual weight.",
                self.path,
            )
        return _USUAL_LM_WEIGHT[self.system]

    def __str__(self) -> str:
        facts = [f"{self.system} system" if self.system else "system not stated"]
        if self.open_vocabulary:
            facts.append("open vocabulary")
        if self.frame_shift is not None:
            facts.append(f"{self.frame_shift:g} s a frame")
        return ", ".join(facts)
