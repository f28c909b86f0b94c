"""Swaps the language model in a batch of lattices or N-best lists, by a sequence of stages."""

from __future__ import annotations

import os
import threading
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import chain
from typing import Any

from bbos_asr.decode.formats.formatted import respelt, sample_entries
from bbos_asr.decode.formats.reading import read_lattices
from bbos_asr.decode.lattice.fillers import without_silences
from bbos_asr.decode.lattice.lattices import FIRST_PASS_COLUMNS, Lattices
from bbos_asr.decode.lattice.origin import Origin, System
from bbos_asr.decode.lattice.symbol_table import SymbolTable, WordsLike
from bbos_asr.decode.lattice.weights import Weights
from bbos_asr.decode.rescoring.k2_engine import K2Engine
from bbos_asr.decode.rescoring.model_cache import (
    Models,
    SentFile,
    for_sending,
    load_models,
    load_sent_models,
)
from bbos_asr.decode.rescoring.model_search import ModelSearch, ModelStage
from bbos_asr.decode.rescoring.neural_lm import NEURAL, NeuralLm
from bbos_asr.decode.rescoring.new_models import AddModels
from bbos_asr.decode.rescoring.old_lm import TakeOutOldLm
from bbos_asr.decode.rescoring.phrases import FavourPhrases
from bbos_asr.decode.rescoring.sentence_scores import AddSentenceScores, SentenceScorer
from bbos_asr.decode.rescoring.stage import Notes, Stage
from bbos_asr.decode.search.paths import Paths, best_paths
from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath
from bbos_asr.lm.fst.grammar import Grammar
from bbos_asr.lm.model import LanguageModel
from bbos_asr.text.normalizer import Normalize, Normalizer
from bbos_asr.text.phrases import read_phrases, spoken_phrases
from bbos_asr.text.prose import is_formatted

_LOADING = threading.Lock()


@dataclass(frozen=True, eq=False)
class Rescorer:
    """Takes out the old LM, adds models, and adds sentence scores. Each also works alone.

    Models given by path are loaded once in each process.

    Args:
        lms: the new models, which become the cost columns `lm1`, `lm2`, ...
        old_lm: the first pass's ARPA file or G.fst, whose costs are taken out.
        words: the recogniser's words.txt, for lattices and grammars with word ids.
        engine: `native`, or `k2` on `device`.
        graph_costs: `keep` or `drop` them whole, for when there is no `old_lm` to take out.
        scores: further columns for N-best lists, by name.
        beam: in nats. By default only models whose states do not merge exactly have one.
        max_arcs: the work on one utterance after which states are pruned.
        unk_cost: the nats that a model without an unknown word charges for a word that it lacks.
            By default it refuses the word.
        refuse_oov: drop the paths through words that a model lacks, as Kaldi does with a G.fst.
        trust_old_lm: do not test that `old_lm` is the LM that decoded the lattices.
        normalize: with `none`, formatted lists and references are taken as they are written.
        neural_lm: a pretrained LM, which runs after the models and becomes the column `neural`.
        phrases: names and phrases to favour, or a file with one a line: the column `phrase`.
        stages: further stages, which run last.
    """

    lms: Sequence[StrPath | LanguageModel] = ()
    old_lm: StrPath | Grammar | None = None
    words: WordsLike = None
    engine: str = "native"
    device: str = "cpu"
    graph_costs: str | None = None
    scores: Mapping[str, SentenceScorer] = field(default_factory=dict)
    beam: float | None = None
    max_arcs: int | None = None
    unk_cost: float | None = None
    stages: Sequence[Stage] = ()
    normalize: Normalize = "auto"
    refuse_oov: bool = False
    trust_old_lm: bool = False
    neural_lm: NeuralLm | None = None
    phrases: StrPath | Sequence[str] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.lms, str | os.PathLike | LanguageModel):
            object.__setattr__(self, "lms", [self.lms])
        if self.engine not in ("native", "k2") or self.graph_costs not in (None, "keep", "drop"):
            raise InputError("the engine is `native` or `k2`, and graph_costs `keep` or `drop`.")
        if self.graph_costs and self.old_lm is not None:
            raise InputError("--old-lm and --graph-costs each settle the old costs. Give one.")
        is_neural_device = self.neural_lm is not None and self.neural_lm.device == self.device
        if self.engine == "native" and self.device != "cpu" and not is_neural_device:
            raise InputError("the native engine runs on the CPU. Add --engine k2 or --neural-lm.")
        if self.beam is not None and not self.beam > 0:
            raise InputError("the beam must be above 0.")
        if (self.unk_cost is not None or self.refuse_oov) and not self.lms:
            raise InputError("--unk-cost and --refuse-oov are for a new model. Give --lm.")
        if self.unk_cost is not None and self.refuse_oov:
            raise InputError("--unk-cost and --refuse-oov each settle unknown words. Give one.")
        if self.trust_old_lm and self.old_lm is None:
            raise InputError("--trust-old-lm needs --old-lm.")
        if self.limits_search and not self.lms and self.old_lm is None:
            raise InputError(
                "--beam and --max-arcs limit the search under --lm or --old-lm. "
                "To prune lattices as they are, use `convert --beam`."
            )

    def __getstate__(self) -> dict[str, Any]:
        """A worker elsewhere gets the paths, and loads them itself."""
        state = {each.name: getattr(self, each.name) for each in fields(self)}
        files = {name: for_sending(state[name]) for name in ("old_lm", "words", "phrases")}
        return state | files | {"lms": tuple(map(for_sending, self.lms))}

    @property
    def limits_search(self) -> bool:
        return self.beam is not None or self.max_arcs is not None

    @cached_property
    def table(self) -> SymbolTable:
        return SymbolTable(self.words)

    @cached_property
    def k2(self) -> K2Engine | None:
        return K2Engine(self.device) if self.engine == "k2" else None

    @cached_property
    def models(self) -> Models:
        files: Any = tuple(self.lms), self.old_lm, self.words
        if all(isinstance(each, SentFile | None) for each in (*self.lms, *files[1:])):
            with _LOADING:
                return load_sent_models(*files)
        return load_models(self.lms, self.old_lm, self.table)

    @cached_property
    def take_out_old_lm(self) -> TakeOutOldLm:
        successors = [model.vocabulary for model in self.models.new]
        return TakeOutOldLm(self.models.old, self.graph_costs, successors, self.trust_old_lm)

    @cached_property
    def add_models(self) -> AddModels:
        listed = frozenset(self.favour_phrases.word_gains if self.favour_phrases else ())
        return AddModels(self.models.new, self.unk_cost, self.refuse_oov, listed)

    @cached_property
    def favour_phrases(self) -> FavourPhrases | None:
        if (phrases := self.phrases) is None:
            return None
        listed = read_phrases(phrases) if isinstance(phrases, str | os.PathLike) else phrases
        model = self.models.new[0] if self.lms else None
        return FavourPhrases(spoken_phrases(listed, model.vocabulary.index if model else ()), model)

    @property
    def model_stages(self) -> list[ModelStage]:
        """The old LM stays if no model replaces it and nothing says to take it out."""
        if self.lms or self.old_lm is not None or self.graph_costs == "drop":
            return [self.take_out_old_lm, self.add_models]
        return []

    @property
    def later_stages(self) -> list[Stage]:
        given = filter(None, [self.favour_phrases, self.neural_lm])
        scores = (AddSentenceScores(*named) for named in self.scores.items())
        return [*given, *scores, *self.stages]

    @property
    def _leaves_no_lm(self) -> bool:
        """Whether the old LM is taken out, and no model but a neural one takes its place."""
        return not self.lms and bool(self.model_stages)

    @property
    def lm_columns(self) -> list[str]:
        return self.add_models.lm_columns

    @property
    def columns(self) -> list[str]:
        """Those that its stages add."""
        return [name for stage in (self.add_models, *self.later_stages) for name in stage.columns]

    def read(
        self,
        source: StrPath,
        table: SymbolTable | None = None,
        *,
        system: System | str | None = None,
        frame_shift: float | None = None,
    ) -> Iterator[Lattices]:
        """`read_lattices`, but formatted lists get the words that the first model would say."""
        table = table or self.table.copy()
        batches = read_lattices(source, table, system=system, frame_shift=frame_shift)
        first = next(batches)
        batches = chain([first], batches)
        may_be_formatted = first.origin.format == "nbest" and self.normalize != "none"
        if not (may_be_formatted and is_formatted(sample := sample_entries(first))):
            return batches
        models = [*self.models.new, self.models.old]
        words = models[0].vocabulary.index if models[0] else ()
        form = Normalizer(self.normalize, words).form_for_prose(sample)
        return (respelt(batch, form or str, table) for batch in batches)

    def completed(
        self, weights: Weights, extra_columns: Collection[str] = (), origin: Origin | None = None
    ) -> Weights:
        """`weights` with the stages' defaults, such as equal shares for the models."""
        known = [*self.columns, *extra_columns]
        if unknown := weights.columns.keys() - known:
            raise InputError(
                f"there is a weight for {min(unknown)}, but the columns are: "
                f"{', '.join(known) or 'none'}. Give the models that the weights were made for."
            )
        defaults: dict[str, float] = {}
        for stage in (self.add_models, *self.later_stages):
            defaults |= stage.default_weights(origin)
        if self.neural_lm and self._leaves_no_lm:
            defaults[NEURAL] = 1.0
        return replace(weights, columns=defaults | dict(weights.columns))

    def folded(self, lattices: Lattices, weights: Weights) -> Lattices:
        """Rescored lattices with the models' weighted columns as one LM cost, ready to write.

        Only a table has a place for other columns, so in other formats they are folded in too.
        """
        origin, models = lattices.origin, self.add_models
        if self.lms:
            origin = replace(origin, weights=weights, oov_defaults=models.oov_defaults(origin))
        else:  # the LM costs are still those that the earlier weights were made for
            origin = replace(origin, weights=weights.with_columns_of(origin.weights))
        names = models.columns if origin.format == "nbest" else self.columns
        return weights.folded(lattices, names).with_origin(origin)

    def best_paths(self, lattices: Lattices, weights: Weights) -> Paths:
        search = self.k2.best_paths if self.k2 else best_paths
        return search(lattices, weights.cost(lattices.arcs))

    def __call__(self, lattices: Lattices, weights: Weights) -> tuple[Lattices, Notes]:
        """The lattices with a cost column for each model. `weights` steer only the pruning."""
        names = Counter([*{*FIRST_PASS_COLUMNS, *lattices.arcs.costs}, *self.columns])
        if taken := [name for name, count in names.items() if count > 1]:
            raise InputError(f"rename the column {min(taken)}: it is taken.", lattices.origin.path)
        kept = lattices
        if self.neural_lm and self._leaves_no_lm:  # the old LM is the only one to choose by
            kept = self.neural_lm.shortlisted(lattices, weights.cost(lattices.arcs))
        search = ModelSearch(self.beam, self.max_arcs, self.k2)
        rescored, notes = search.apply(self.model_stages, kept, weights)
        rescored = without_silences(rescored)
        for stage in self.later_stages:
            rescored, own_notes = stage(rescored, weights)
            notes.add(own_notes)
        return rescored, replace(notes, arcs_read=len(lattices.arcs), arcs_made=len(rescored.arcs))
