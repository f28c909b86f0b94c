"""Decoding with k2, as icefall does: a static HLG, and a pruned intersection with the frames."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from bbos_asr.decode.first_pass.ctc.engine import Beams, NativeEngine
from bbos_asr.decode.first_pass.ctc.greedy import GreedySearch
from bbos_asr.decode.first_pass.ctc.k2_graph import FINAL_TOKEN, NO_WORD, arc_costs, build_lg
from bbos_asr.decode.first_pass.ctc.k2_lattices import FrameLattice, word_graph
from bbos_asr.decode.first_pass.ctc.records import Settings
from bbos_asr.decode.first_pass.ctc.tokens import NEVER
from bbos_asr.decode.first_pass.ctc.word_graphs import WordGraph
from bbos_asr.decode.lattice.weights import Weights
from bbos_asr.decode.rescoring.k2_engine import import_k2, k2_device
from bbos_asr.errors import InputError
from bbos_asr.io.files import write_text
from bbos_asr.io.symbols import write_symbols
from bbos_asr.io.torch_files import write_tensors
from bbos_asr.kernel import Floats
from bbos_asr.lm.compile.compiler import compile_grammar
from bbos_asr.lm.fst.grammar import Grammar
from bbos_asr.lm.fst.tables import kaldi_symbols
from bbos_asr.lm.model import LanguageModel
from bbos_asr.lm.vocabulary import Vocabulary

log = logging.getLogger(__name__)

MAX_GRAMMAR_ARCS = 5_000_000
MAX_TOKENS = 8192  # the CTC topology has an arc for each pair of them

_NGRAMS_BEYOND_WORDS = 300_000
_STATES_PER_HYPOTHESIS = 30  # a static graph has several states for each of the native search's


def graph_grammar(model: LanguageModel) -> Grammar:
    """A grammar as it is, and any other model pruned to the size of a first pass's."""
    if isinstance(model, Grammar):
        return model
    return compile_grammar(model, max_ngrams=len(model.vocabulary) + _NGRAMS_BEYOND_WORDS)


class K2Graph:
    """HLG, for the words and the grammar that a native engine walks. Threads may share it."""

    def __init__(self, native: NativeEngine, device: str) -> None:
        self._native, self.lexicon = native, native.lexicon
        self._device = k2_device(device)
        tokens = self.lexicon.tokens
        if len(tokens) > MAX_TOKENS:
            raise InputError(f"k2's graph may have {MAX_TOKENS:,} tokens. Use --engine native.")
        if len(native.graph.grammar.word) > MAX_GRAMMAR_ARCS:
            raise InputError(
                f"k2's graph may be built from a grammar of {MAX_GRAMMAR_ARCS:,} arcs. Give "
                "--search-lm a smaller one, from `bbos-asr compile --max-ngrams`."
            )
        # k2's blank is label 0.
        others = np.delete(np.arange(len(tokens)), tokens.blank)
        self._token_of_label = np.concatenate([[tokens.blank], others, [FINAL_TOKEN]])
        roles = zip(tokens.letters, tokens.starts_word, strict=True)
        self._is_like_blank = np.array([not text and role == NEVER for text, role in roles])
        self._is_like_blank[tokens.blank] = True
        self._build()
        self._scoring = threading.Lock()
        self._scored: dict[Settings, Any] = {}

    def _build(self) -> None:
        """`aux_labels` number the arcs of LG from 1. A blank or a repeat takes none, and has 0."""
        k2, torch = import_k2()
        arcs = build_lg(self.lexicon, self._native.graph)
        arcs = arcs[np.argsort(arcs["source"], kind="stable")]
        label_of_token = np.append(np.argsort(self._token_of_label[:-1]), FINAL_TOKEN)
        rows = [
            arcs["source"],
            arcs["target"],
            label_of_token[arcs["token"]],
            np.zeros(len(arcs), np.int32),
        ]
        lg = k2.Fsa(torch.from_numpy(np.column_stack(rows).astype(np.int32)))
        lg.aux_labels = torch.arange(1, len(arcs) + 1, dtype=torch.int32)
        topology = k2.ctc_topo(len(self.lexicon.tokens) - 1)
        self._hlg = k2.arc_sort(k2.compose(topology, k2.arc_sort(lg)))
        standing_still = np.zeros(1, arcs.dtype)
        standing_still["word"] = NO_WORD
        self._lg_arcs = np.concatenate([standing_still, arcs])
        log.info("HLG has %d states and %d arcs.", self._hlg.shape[0], self._hlg.num_arcs)

    def _with_scores(self, settings: Settings) -> Any:
        """HLG under some weights, on the device. Tuning changes them, so the last one is kept."""
        k2, torch = import_k2()
        with self._scoring:
            if settings not in self._scored:
                hlg = k2.create_fsa_vec([self._hlg])
                scores = -arc_costs(self._lg_arcs, settings)[hlg.aux_labels.numpy()]
                hlg.scores = torch.from_numpy(scores.astype(np.float32))
                self._scored = {settings: hlg.to(self._device)}
            return self._scored[settings]

    def start(self, weights: Weights, beams: Beams) -> _K2Search:
        return _K2Search(self, self._native.settings(weights, beams))

    def intersect(self, frames: Floats, settings: Settings) -> FrameLattice:
        """The lattice of rows of token costs."""
        k2, torch = import_k2()
        costs = frames[:, self._token_of_label[:-1]]
        costs[:, 0] = frames[:, self._is_like_blank].min(axis=1)
        scores = torch.from_numpy(-costs[np.newaxis]).contiguous().to(self._device)
        found = k2.intersect_dense_pruned(
            self._with_scores(settings),
            k2.DenseFsaVec(scores, torch.tensor([[0, 0, len(frames)]], dtype=torch.int32)),
            search_beam=settings.threshold,
            output_beam=max(settings.lattice_beam, 0.01),
            min_active_states=min(settings.beam, _STATES_PER_HYPOTHESIS),
            max_active_states=_STATES_PER_HYPOTHESIS * (settings.beam + 1),
            frame_idx_name="frame",
        ).to("cpu")
        _, target, label, _ = found.arcs.values().numpy().T
        lg_arcs = self._lg_arcs[found.aux_labels.numpy()]
        frame = found.frame.numpy().clip(0, len(frames) - 1)
        return FrameLattice(
            first_arc=found.arcs.row_splits(2).numpy(),
            cost_to_end=-found.get_backward_scores(True, False).numpy(),
            target=target,
            token=self._token_of_label[label],
            adds_letters=lg_arcs["letters"] > 0,
            word=lg_arcs["word"],
            acoustic=np.where(label == FINAL_TOKEN, 0.0, costs[frame, label]),
            cost=-found.scores.numpy(),
        )

    def export(self, weights: Weights, path_of: Callable[[str], Path]) -> None:
        """Write HLG.pt in icefall's form, with the words.txt and tokens.txt that spell it."""
        words = kaldi_symbols(Vocabulary(self.lexicon.words))
        label_of_word = np.array([*(words.get(word, 0) for word in self.lexicon.words), 0])
        arcs = self._hlg.as_dict()["arcs"].numpy().copy()
        _, _, label, score_bits = arcs.T
        lg_arc = self._hlg.aux_labels.numpy()
        costs = arc_costs(self._lg_arcs, self._native.settings(weights, Beams()))[lg_arc]
        score_bits[:] = (-costs).astype(np.float32).view(np.int32)
        is_final = label == FINAL_TOKEN
        word_labels = np.where(is_final, -1, label_of_word[self._lg_arcs["word"][lg_arc]])
        hlg = {
            "arcs": arcs,
            "aux_labels": word_labels.astype(np.int32),
            "tokens": label * (lg_arc != 0),
        }
        write_tensors(hlg, path_of("HLG.pt"))
        write_symbols(words, path_of("words.txt"))
        names = [self.lexicon.tokens.names[token] for token in self._token_of_label[:-1]]
        with write_text(path_of("tokens.txt")) as stream:
            for number, name in enumerate(names):
                stream.write(f"{'<space>' if name == ' ' else name or '<blk>'} {number}\n")


class _K2Search:
    """k2 searches an utterance as a whole, so the frames wait for its end."""

    def __init__(self, graph: K2Graph, settings: Settings) -> None:
        self._graph, self._settings = graph, settings
        self._chunks: list[Floats] = []

    def advance(self, frames: Floats) -> None:
        self._chunks.append(frames)

    def best_words(self) -> list[str]:
        raise InputError("k2 gives no partial results. Stream with the native engine.")

    def finish(self) -> WordGraph:
        lexicon = self._graph.lexicon
        if not self._chunks:  # k2 needs a frame
            return GreedySearch(lexicon.tokens).finish()
        frames = np.concatenate(self._chunks)
        lattice = self._graph.intersect(frames, self._settings)
        return word_graph(lattice, len(frames), lexicon, self._settings.lattice_beam)
