"""One utterance's search, fed a chunk of frames at a time."""

from __future__ import annotations

import numpy as np

from bbos_asr.arrays.ragged import renumbered
from bbos_asr.decode.first_pass.ctc import beam, records
from bbos_asr.decode.first_pass.ctc.graph import Graph
from bbos_asr.decode.first_pass.ctc.lexicon import ROOT, Lexicon, Records
from bbos_asr.decode.first_pass.ctc.records import BOUNDARY, NO_WORD, NONE, Buffers, Settings
from bbos_asr.decode.first_pass.ctc.traces import (
    WORD_ARC,
    compact_prefixes,
    compact_traces,
    ends_unknown_word,
    extra_costs,
    word_arcs,
)
from bbos_asr.decode.first_pass.ctc.word_graphs import WordGraph
from bbos_asr.kernel import Floats
from bbos_asr.lm.vocabulary import UNK

_MAX_TOKENS_A_FRAME = 64
_STEP_CACHE_SIZE = 1 << 14
_HISTOGRAM_BINS = 64


class Search:
    """Its memory follows the beam and the lattice so far, and not the number of frames."""

    def __init__(self, lexicon: Lexicon, graph: Graph, settings: Settings) -> None:
        self._lexicon, self._graph, self._settings = lexicon, graph, settings
        room = 1 << (16 * settings.beam + 1024).bit_length()  # for hypotheses, before the cut
        self._buffers = Buffers(
            status=np.zeros(1, records.STATUS),
            current=np.empty(2 * room, records.HYPOTHESIS),
            following=np.empty(room, records.HYPOTHESIS),
            slots=np.zeros(2 * room, records.SLOT),
            traces=np.empty(16 * room, records.TRACE),
            prefixes=np.empty(16 * room, records.PREFIX),
            prefix_cache=np.zeros(_STEP_CACHE_SIZE, np.int32),
            step_cache=np.zeros(_STEP_CACHE_SIZE, records.STEP),
            tokens=np.empty(_MAX_TOKENS_A_FRAME + 1, np.int32),
            token_costs=np.empty(_MAX_TOKENS_A_FRAME + 1, np.float32),
            histogram=np.empty(_HISTOGRAM_BINS, np.int32),
        )
        self._last_best: dict[int, str] = {}
        """The words that `best_words` last gave, by trace, so that it need not walk back far."""
        self._status = self._buffers.status[0]
        self._status["current"] = self._status["traces"] = 1
        self._status["threshold"] = settings.threshold
        self._buffers.traces[0] = BOUNDARY, NONE, NONE, 0, 0, ROOT, 0, 0
        self._buffers.current[0] = 0, 0, 0, graph.start, ROOT, graph.blank, 0, graph.start, 0, 0

    def advance(self, frames: Floats) -> None:
        """Search on through rows of float32 token costs."""
        while len(frames := frames[beam.advance(*self._arguments(), frames) :]):
            self._make_room()

    def best_words(self) -> list[str]:
        """The best hypothesis so far. Its last word may be unfinished."""
        best, traces, known = self._buffers.current[0], self._buffers.traces, self._last_best
        index, later = int(best["trace"]), {}
        while index > 0 and index not in known:
            if traces[index]["kind"] >= 0:
                later[index] = self._word(traces[index]["kind"], traces[index]["node"])
            index = int(traces[index]["previous"])
        while known and next(reversed(known)) != index:
            known.popitem()
        known.update(reversed(later.items()))
        has_letters = best["node"] != ROOT and not self._lexicon.is_phonetic
        return [*known.values(), *[self._spelling(best["node"])] * int(has_letters)]

    def finish(self) -> WordGraph:
        """End the utterance, and give its lattice."""
        if len(self._buffers.traces) - self._status["traces"] < 3 * len(self._buffers.following):
            self._make_room()
        end, lattice_beam = beam.finish(*self._arguments()), self._settings.lattice_beam
        traces = self._buffers.traces[: self._status["traces"]]
        extra = extra_costs(traces, np.array([end], np.int32), lattice_beam)
        arcs = np.empty(2 * np.count_nonzero(extra < np.inf), WORD_ARC)
        while (count := word_arcs(traces, extra, lattice_beam, arcs)) > len(arcs):
            arcs = np.empty(count, WORD_ARC)
        return self._word_graph(traces, arcs[:count])

    def _arguments(self) -> tuple[Graph, Settings, Buffers]:
        return self._graph, self._settings, self._buffers

    def _make_room(self) -> None:
        """Drop what no hypothesis leads back to, and grow the buffers if that is not enough."""
        buffers, status, lattice_beam = self._buffers, self._status, self._settings.lattice_beam
        current, traces = buffers.current[: status["current"]], buffers.traces[: status["traces"]]
        extra = extra_costs(traces, current["trace"].copy(), lattice_beam)
        new_index, status["traces"] = compact_traces(traces, extra, lattice_beam)
        current["trace"] = new_index[current["trace"]]

        traces = traces[: status["traces"]]
        users = [
            (current["node"], current["node"] < 0),
            (traces["node"], ends_unknown_word(traces)),
        ]
        is_used = np.zeros(status["prefixes"], np.bool_)
        for nodes, is_prefix in users:
            is_used[~nodes[is_prefix]] = True
        new_index, status["prefixes"] = compact_prefixes(buffers.prefixes[: len(is_used)], is_used)
        for nodes, is_prefix in users:
            nodes[is_prefix] = ~new_index[~nodes[is_prefix]]
        buffers.step_cache["key"] = 0
        self._last_best.clear()

        for name in ("traces", "prefixes"):
            if 2 * status[name] > len(held := getattr(buffers, name)):
                self._buffers = self._buffers._replace(**{name: np.resize(held, 2 * len(held))})

    def _word_graph(self, traces: Records, arcs: Records) -> WordGraph:
        words = traces[arcs["word"]]
        is_unknown = words["kind"] == UNK
        keys = np.where(is_unknown, words["node"].astype(np.int64) << 32, words["kind"])
        _, first, word = np.unique(keys, return_index=True, return_inverse=True)
        distinct = zip(words["kind"][first].tolist(), words["node"][first].tolist(), strict=True)
        boundaries, node = renumbered(np.concatenate([arcs["source"], arcs["target"]]))
        return WordGraph(
            source=node[: len(arcs)],
            target=node[len(arcs) :],
            end=len(boundaries) - 1,
            word=word,
            spellings=[self._word(entry, node) for entry, node in distinct],
            acoustic=arcs["acoustic"],
            source_frame=traces["stop_frame"][arcs["source"]],
            first_frame=arcs["first_frame"],
            stop_frame=words["stop_frame"],
            target_frame=traces["stop_frame"][arcs["target"]],
        )

    def _word(self, entry: int, node: int) -> str:
        if entry == NO_WORD:
            return "<eps>"
        if entry == UNK:
            return self._spelling(node)
        return self._lexicon.words[self._lexicon.word_of_entry[entry]]

    def _spelling(self, node: int) -> str:
        units = []
        while node != ROOT:
            record = self._graph.nodes[node] if node > 0 else self._buffers.prefixes[~node]
            node, unit = record["parent"], record["unit"]
            units.append(self._lexicon.units[unit])
        return self._lexicon.text("".join(reversed(units)))
