"""How cost columns add up to the cost of a path."""

from __future__ import annotations

import json
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import product

from bbos_asr.decode.lattice.lattices import ACOUSTIC, FIRST_PASS_COLUMNS, LM, Arcs, Lattices
from bbos_asr.decode.lattice.origin import Origin, System
from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath, read_lines, write_text
from bbos_asr.kernel import Floats

OOV = "oov"
"""The column that counts words outside a new model's vocabulary."""
UNK_LABEL = "unk"
"""The column that counts the recogniser's own unknown word, which stands for all of them."""
SPELLING = "spelling"
"""The column of what the spellings of words outside the vocabulary cost."""
LETTERS = "letters"
"""The column that counts the words' letters."""
PHRASE = "phrase"
"""The column of what the user's phrases gain, as a negative cost."""
UNIGRAM = "unigram"
"""The column of the new models' costs with no history."""


@dataclass(frozen=True)
class Weights:
    """A path costs acoustic + `lm_weight` × (graph + Σ weight × column + `word_penalty` × words).

    `columns` weights the models `lm1`, `lm2`, ..., their counts of unknown words, and any extra
    scores. With `splice`, a list's hypothesis may combine the edits of several entries.
    """

    lm_weight: float
    word_penalty: float = 0.0
    columns: Mapping[str, float] = field(default_factory=dict)
    splice: bool = False

    def __post_init__(self) -> None:
        values = [self.lm_weight, self.word_penalty, *self.columns.values()]
        if not all(math.isfinite(v) and abs(v) <= 1e9 for v in values) or self.lm_weight < 0:
            raise InputError("weights must be finite, and the LM weight must not be negative.")
        if not isinstance(self.splice, bool):
            raise InputError("`splice` is true or false.")

    def __str__(self) -> str:
        scales = {"LM weight": self.lm_weight, "word penalty": self.word_penalty}
        counting = {name: weight for name, weight in self.columns.items() if weight}
        named = [f"{name} {value:g}" for name, value in (scales | counting).items()]
        return ", ".join(named) + ", spliced" * self.splice

    def graph_cost(self, arcs: Arcs) -> Floats:
        """Everything that `lm_weight` multiplies."""
        total = arcs.graph_cost + self.word_penalty * (arcs.word > 0)
        for name, cost in arcs.costs.items():
            if name not in FIRST_PASS_COLUMNS and self.columns.get(name):
                total += self.columns[name] * cost
        return total

    def cost(self, arcs: Arcs) -> Floats:
        return arcs.costs[ACOUSTIC] + self.lm_weight * self.graph_cost(arcs)

    def nat(self, origin: Origin) -> float:
        """The path cost that counts as one nat in beams and posteriors.

        A hybrid system's acoustic costs are too sharp by the LM weight. Other systems' are log
        posteriors already.
        """
        return self.lm_weight if origin.system == System.HYBRID and self.lm_weight else 1.0

    def nats(self, lattices: Lattices) -> Floats:
        """Each arc's cost in nats."""
        return self.cost(lattices.arcs) / self.nat(lattices.origin)

    def with_scales(self, lm_weight: float | None, word_penalty: float | None) -> Weights:
        """Each of the two that is given changes that weight, and no other."""
        return replace(
            self,
            lm_weight=self.lm_weight if lm_weight is None else lm_weight,
            word_penalty=self.word_penalty if word_penalty is None else word_penalty,
        )

    def with_columns_of(self, earlier: Weights | None) -> Weights:
        """These weights, and the earlier ones for the columns that these lack."""
        return replace(self, columns={**earlier.columns, **self.columns}) if earlier else self

    def folded(self, lattices: Lattices, names: Collection[str]) -> Lattices:
        """The lattices with these columns, weighted, in their LM cost."""
        costs = dict(lattices.arcs.costs)
        for name in (name for name in lattices.arcs.costs if name in names):
            costs[LM] = costs.get(LM, 0.0) + self.columns.get(name, 0.0) * costs.pop(name)
        return lattices.with_costs(costs)

    def attached_to(self, lattices: Lattices) -> Lattices:
        """The lattices with these as the weights that suit them."""
        return lattices.with_origin(replace(lattices.origin, weights=self))


@dataclass(frozen=True)
class Grid:
    """LM weights by word penalties. The default is that of Kaldi's scoring script."""

    lm_weights: Sequence[float] = tuple(range(7, 18))
    penalties: Sequence[float] = (0.0, 0.5, 1.0)

    def __post_init__(self) -> None:
        if not self.around(Weights(1.0)):  # which checks each point
            raise InputError("a grid needs at least one LM weight and one penalty.")

    def around(self, weights: Weights) -> list[Weights]:
        """Each point, with the column weights of `weights`."""
        pairs = product(self.penalties, self.lm_weights)
        return [Weights(float(w), float(p), weights.columns) for p, w in pairs]


def default_weights(
    origin: Origin, lm_weight: float | None = None, word_penalty: float | None = None
) -> Weights:
    """What is not given comes from the input, or is usual for its kind of system."""
    own = origin.weights or Weights(origin.lm_weight if lm_weight is None else lm_weight)
    return own.with_scales(lm_weight, word_penalty)


def write_weights(weights: Weights, path: StrPath) -> None:
    with write_text(path) as stream:
        stream.write(json.dumps(asdict(weights), indent=2) + "\n")


def read_weights(path: StrPath) -> Weights:
    text = "\n".join(line for _, line in read_lines(path))
    try:
        return _with_unk_weight(Weights(**json.loads(text)))
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError(
            f"these are not weights ({error}). Give the weights.json that `rescore` wrote.", path
        ) from error


def _with_unk_weight(weights: Weights) -> Weights:
    """In release 0.1.0, the `oov` columns also counted the recogniser's own unknown word."""
    shares = [w for name, w in weights.columns.items() if name.rstrip("0123456789") == OOV]
    if not shares or UNK_LABEL in weights.columns:
        return weights
    return replace(weights, columns={**weights.columns, UNK_LABEL: sum(shares)})
