"""The weights before tuning: the user's, then the input's own, then those that are usual."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from bbos_asr.decode.lattice.lattices import FIRST_PASS_COLUMNS, Lattices
from bbos_asr.decode.lattice.origin import Origin, System
from bbos_asr.decode.lattice.weights import PHRASE, Weights, default_weights, read_weights
from bbos_asr.decode.rescoring.rescorer import Rescorer
from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath

LENGTH_NEUTRAL_PENALTY = -6.0
"""About what an LM charges for a word, in nats, so that it does not just prefer shorter entries."""


@dataclass(frozen=True)
class GivenWeights:
    """What the user said. Each field but `saved` changes one weight, and tuning leaves it."""

    saved: Weights | StrPath | None = None
    lm_weight: float | None = None
    word_penalty: float | None = None
    columns: Mapping[str, float] = field(default_factory=dict)
    splice: bool | None = None

    @property
    def fixed(self) -> list[str]:
        scales = ("lm_weight", "word_penalty", "splice")
        given = (name for name in scales if getattr(self, name) is not None)
        # A development set seldom has the phrases, and tuning on it would switch them off.
        return [*self.columns, *given, PHRASE]


def starting_weights(
    first: Lattices, rescorer: Rescorer, given: GivenWeights | None = None, will_tune: bool = False
) -> Weights:
    """The weights for an input whose first batch is `first`."""
    given, origin = given or GivenWeights(), first.origin
    extra = first.arcs.costs.keys() - FIRST_PASS_COLUMNS
    saved = read_weights(given.saved) if isinstance(given.saved, str | os.PathLike) else given.saved
    if saved is not None:
        weights, inherited = saved, _inherited(origin, extra)
    elif will_tune and not origin.knows_lm_weight:
        weights, inherited = Weights(1.0), {}
    else:
        weights = replace(default_weights(origin, given.lm_weight), columns={})
        if origin.weights is None and _may_stop_early(first) and rescorer.lms:
            weights = replace(weights, word_penalty=LENGTH_NEUTRAL_PENALTY)
        inherited = _inherited(origin, extra | _columns_as_before(origin, rescorer))
        inherited |= _oov_for_new_models(origin, inherited, rescorer)
    weights = replace(
        weights.with_scales(given.lm_weight, given.word_penalty),
        columns={**inherited, **weights.columns, **given.columns},
        splice=weights.splice if given.splice is None else given.splice,
    )
    return rescorer.completed(weights, extra, origin)


def check_all_weighted(first: Lattices, rescorer: Rescorer, weights: Weights) -> None:
    """A column without a weight would count for nothing."""
    added = [name for stage in rescorer.later_stages for name in stage.columns]
    if unweighted := {*first.arcs.costs, *added} - FIRST_PASS_COLUMNS - weights.columns.keys():
        raise InputError(
            f"the column {min(unweighted)} has no weight. Give --weight {min(unweighted)}=W, "
            "which may be 0, or let --tune search on lists that have this column too.",
            first.origin.path,
        )


def _may_stop_early(first: Lattices) -> bool:
    """A system that writes punctuation, as Whisper does, can end an entry at any full stop."""
    return first.origin.system == System.END_TO_END and first.arcs.written is not None


def _inherited(origin: Origin, names: set[str]) -> dict[str, float]:
    earlier = origin.weights.columns if origin.weights else {}
    return {name: weight for name, weight in earlier.items() if name in names}


def _columns_as_before(origin: Origin, rescorer: Rescorer) -> set[str]:
    """Weights are tuned together, so an input's own go on together.

    Only the models' shares start afresh, if there are not as many models as before.
    """
    earlier = origin.weights.columns if origin.weights else {}
    count = len(rescorer.lms)
    as_many = f"lm{count}" in earlier and f"lm{count + 1}" not in earlier
    return set(rescorer.columns) - set(() if as_many else rescorer.lm_columns)


def _oov_for_new_models(
    origin: Origin, inherited: Mapping[str, float], rescorer: Rescorer
) -> dict[str, float]:
    """What `oov` must be depends on the model, so only its distance from the default goes on."""
    weights = {}
    for name, default in rescorer.add_models.oov_defaults(origin).items():
        if name in inherited and name in (earlier := origin.oov_defaults or {}):
            weights[name] = inherited[name] + (default - earlier[name])
        elif name in inherited and not origin.open_vocabulary:  # release 0.1.0 began at 0 there
            weights[name] = max(inherited[name], default)
    return weights
