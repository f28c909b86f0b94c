"""What a stage of rescoring is, and what it tells the user."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field

from bbos_asr.decode.lattice.lattices import Lattices
from bbos_asr.decode.lattice.origin import Origin
from bbos_asr.decode.lattice.weights import Weights


@dataclass
class Notes:
    """What rescoring did that a user should know. Notes of several batches add up."""

    arcs_read: int = 0
    arcs_made: int = 0
    arcs_outside_beam: int = 0
    capped: list[str] = field(default_factory=list)
    """The utterances that reached the limit on work."""
    kept_first_pass: dict[str, list[str]] = field(default_factory=dict)
    """The utterances with no path that the models accept, and the words that they refuse there."""
    unknown_words: set[str] = field(default_factory=set)
    refused_words: set[str] = field(default_factory=set)
    """The unknown words whose paths were dropped."""
    not_in_old_lm: set[str] = field(default_factory=set)

    def add(self, other: Notes) -> None:
        for name, value in vars(other).items():
            mine = getattr(self, name)
            setattr(self, name, mine | value if isinstance(value, dict | set) else mine + value)


class Stage(ABC):
    """One step from lattices to lattices. It works alone, or in a `Rescorer` with others.

    Several threads may call one stage at once, and for a cluster it must pickle.
    """

    @property
    def columns(self) -> list[str]:
        """The cost columns that it adds, each of which has a weight."""
        return []

    def default_weights(self, origin: Origin | None) -> Mapping[str, float]:
        """A column that has no weight here must be given one, or be tuned."""
        return {}

    @abstractmethod
    def __call__(self, lattices: Lattices, weights: Weights) -> tuple[Lattices, Notes]:
        """The same utterances, in order. `weights` steer only what is pruned."""
