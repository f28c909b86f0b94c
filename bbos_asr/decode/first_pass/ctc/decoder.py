"""The CTC decoder, as a program uses it: made once, for matrices, batches and streams."""

from __future__ import annotations

import logging
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from bbos_asr.decode.first_pass.ctc.engine import (
    Beams,
    NativeEngine,
    UtteranceSearch,
    search_grammar,
)
from bbos_asr.decode.first_pass.ctc.frames import frame_costs
from bbos_asr.decode.first_pass.ctc.greedy import GreedySearch
from bbos_asr.decode.first_pass.ctc.k2_search import K2Graph, graph_grammar
from bbos_asr.decode.first_pass.ctc.lexicon import Pronunciations, read_pronunciations
from bbos_asr.decode.first_pass.ctc.token_files import read_token_names
from bbos_asr.decode.first_pass.ctc.tokens import Tokens
from bbos_asr.decode.first_pass.ctc.word_graphs import WordGraph, as_lattices
from bbos_asr.decode.lattice.lattices import Lattices
from bbos_asr.decode.lattice.origin import Origin, System
from bbos_asr.decode.lattice.weights import (
    LETTERS,
    OOV,
    PHRASE,
    SPELLING,
    Weights,
    default_weights,
    read_weights,
)
from bbos_asr.decode.rescoring.rescorer import Rescorer
from bbos_asr.decode.search.paths import Paths, best_paths, start_frames
from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath
from bbos_asr.io.result_folder import result_folder
from bbos_asr.lm.model import IMPOSSIBLE_LOG10_PROB, LN10, LanguageModel
from bbos_asr.lm.model_files import load_model
from bbos_asr.lm.vocabulary import UNK
from bbos_asr.parallel import thread_map

log = logging.getLogger(__name__)

Key = TypeVar("Key")

FRAME_SHIFT = 0.02  # seconds, as in wav2vec2, HuBERT and their kin
# A compromise between speech like the acoustic model's own, and speech far from it.
_LM_WEIGHT, _WORD_PENALTY, _SPELLING_WEIGHT, _LETTER_PENALTY = 0.55, 1.0, 0.7, -1.0
_UNKNOWN_WORD_BONUS = 2.0  # speech has more new words than the LM's own text would suggest

_FRAMES_A_BATCH, _CELLS_A_BATCH = 1 << 14, 1 << 24


class Word(NamedTuple):
    text: str
    start: float
    """In seconds, as `end` is: from the frame of its first letter to that of its last."""
    end: float


@dataclass(frozen=True)
class Transcript:
    words: list[Word]
    lattice: Lattices = field(repr=False, compare=False)
    """A batch of one, with the LM's costs apart from the acoustic ones."""

    @property
    def text(self) -> str:
        return " ".join(word.text for word in self.words)


class Decoder:
    """Decodes a CTC model's posteriors with a language model. Threads may share one.

    Args:
        tokens: the model's `tokens.txt` or `vocab.json`, or their names in the columns' order.
        lm: a model of any kind, or its file. Without one, decoding is greedy.
        weights: a `weights.json` from `decode --tune`, or its value.
        lm_weight, word_penalty, column_weights: each changes that one of the weights.
        phrases: names and phrases to favour, or a file with one a line.
        search_lm: an n-gram or a grammar to search with, before `lm` is applied to the lattice.
            By default that is `lm` itself, or a trigram that is made from it.
        lexicon: for a phone model, each word's pronunciations, or their file.
        blank: the blank's name or column, if it has none of the usual names.
        beams: how wide the search is.
        frame_shift: the seconds of one frame.
        engine: `native`, or `k2` on `device`, which searches a static graph.
    """

    def __init__(
        self,
        tokens: StrPath | Sequence[str] | Tokens,
        lm: StrPath | LanguageModel | None = None,
        *,
        weights: StrPath | Weights | None = None,
        lm_weight: float | None = None,
        word_penalty: float | None = None,
        column_weights: Mapping[str, float] | None = None,
        phrases: StrPath | Sequence[str] | None = None,
        search_lm: StrPath | LanguageModel | None = None,
        lexicon: StrPath | Pronunciations | None = None,
        blank: int | str | None = None,
        beams: Beams | None = None,
        frame_shift: float = FRAME_SHIFT,
        engine: str = "native",
        device: str = "cpu",
    ) -> None:
        if not 0 < frame_shift <= 10:
            raise InputError("the frame shift is in seconds, such as 0.02.")
        self.tokens = _as_tokens(tokens, blank)
        self.beams = beams or Beams()
        self.origin = Origin("slf", system=System.CTC, frame_shift=frame_shift, word_aligned=True)
        self._identity = uuid.uuid4()
        self._given_tokens = tokens
        self._sources = {"lm": lm, "phrases": phrases, "search_lm": search_lm, "lexicon": lexicon}
        self._engine: NativeEngine | K2Graph | None = None
        if lm is None:
            _refuse_without_lm(
                **self._sources,
                weights=weights,
                weight=column_weights or None,
                lm_weight=lm_weight,
                word_penalty=word_penalty,
                beam=beams,
                engine=None if engine == "native" else engine,
                device=None if device == "cpu" else device,
            )
            self.rescorer, self.weights = Rescorer(), default_weights(self.origin)
            return

        model = _loaded(lm)
        self.origin = replace(self.origin, open_vocabulary=lexicon is None)
        self.rescorer = Rescorer(
            [model], phrases=phrases, unk_cost=_unk_cost(model), engine=engine, device=device
        )
        self.weights = self._settled(weights, lm_weight, word_penalty, column_weights or {})
        self._engine = self._built_engine(model, search_lm, lexicon)

    def _settled(
        self,
        weights: StrPath | Weights | None,
        lm_weight: float | None,
        word_penalty: float | None,
        column_weights: Mapping[str, float],
    ) -> Weights:
        """A weight that is given alone overrides `weights`, and those override the defaults."""
        scaled = self._completed(weights).with_scales(lm_weight, word_penalty)
        return self._completed(replace(scaled, columns={**scaled.columns, **column_weights}))

    def _built_engine(
        self,
        model: LanguageModel,
        search_lm: StrPath | LanguageModel | None,
        lexicon: StrPath | Pronunciations | None,
    ) -> NativeEngine | K2Graph:
        uses_k2 = self.rescorer.engine == "k2"
        if search_lm is not None:
            grammar = search_grammar(_loaded(search_lm))
        else:
            grammar = graph_grammar(model) if uses_k2 else search_grammar(model)
        if isinstance(lexicon, str | os.PathLike):
            lexicon = read_pronunciations(lexicon)
        favoured = self.rescorer.favour_phrases
        gains = {} if favoured is None else favoured.word_gains
        bonuses = {word: gain * self.weights.columns[PHRASE] for word, gain in gains.items()}
        native = NativeEngine(self.tokens, grammar, self.rescorer.add_models, bonuses, lexicon)
        return K2Graph(native, self.rescorer.device) if uses_k2 else native

    def _completed(self, weights: StrPath | Weights | None) -> Weights:
        if isinstance(weights, str | os.PathLike):
            weights = read_weights(weights)
        return self.rescorer.completed(weights or self._default_weights, origin=self.origin)

    @property
    def _default_weights(self) -> Weights:
        if not self.origin.open_vocabulary:  # a word's letters say little of its phones
            return Weights(_LM_WEIGHT)
        oov_cost = self.rescorer.add_models.default_weights(self.origin)[OOV] - _UNKNOWN_WORD_BONUS
        columns = {OOV: round(oov_cost, 2), SPELLING: _SPELLING_WEIGHT, LETTERS: _LETTER_PENALTY}
        return Weights(_LM_WEIGHT, _WORD_PENALTY, columns)

    @property
    def files(self) -> list[StrPath]:
        """Those that it was made from."""
        given = [self._given_tokens, *self._sources.values()]
        return [each for each in given if isinstance(each, str | os.PathLike)]

    @property
    def is_greedy(self) -> bool:
        return self._engine is None

    def with_weights(self, weights: Weights, beams: Beams | None = None) -> Decoder:
        """Another decoder, which shares this one's model and lexicon and so costs nothing."""
        other = object.__new__(Decoder)  # `copy.copy` would go through `__reduce__`
        other.__dict__.update(self.__dict__)
        other.weights, other.beams = self._completed(weights), beams or self.beams
        return other

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker elsewhere gets the files' names, and builds the decoder once."""
        arguments: dict[str, Any] = {
            name: Path(value).absolute() if isinstance(value, str | os.PathLike) else value
            for name, value in self._sources.items()
        }
        arguments |= {"tokens": self.tokens, "frame_shift": self.origin.frame_shift}
        if not self.is_greedy:
            arguments |= {"weights": self.weights, "beams": self.beams}
            arguments |= {"engine": self.rescorer.engine, "device": self.rescorer.device}
        return _received, (self._identity, arguments)

    def decode(self, posteriors: ArrayLike) -> Transcript:
        """Decode one frames × tokens matrix of logits, probabilities or log probabilities."""
        return self._transcripts(self.search({"utterance": posteriors}))[0]

    def decode_batch(self, matrices: Iterable[ArrayLike]) -> list[Transcript]:
        """Decode many matrices, on all cores. Each has its own length: cut off any padding."""
        numbered = ((f"utterance-{number}", matrix) for number, matrix in enumerate(matrices))
        done = thread_map(lambda batch: self._transcripts(self.search(batch)), in_batches(numbered))
        return [transcript for batch in done for transcript in batch]

    def stream(self) -> Stream:
        """Start an utterance whose frames come a chunk at a time."""
        return Stream(self)

    def search(self, utterances: Mapping[str, ArrayLike]) -> Lattices:
        """The lattices of some matrices by id, with acoustic costs alone, for `rescorer`."""
        graphs = []
        for name, matrix in utterances.items():
            search = self._start(self.beams)
            for frames in frame_costs(matrix, self.tokens, name):
                search.advance(frames)
            graphs.append(search.finish())
        return as_lattices(list(utterances), graphs, self.origin)

    def export_graph(self, folder: StrPath) -> None:
        """Write the k2 engine's `HLG.pt`, with its `words.txt` and `tokens.txt`, for icefall."""
        if not isinstance(self._engine, K2Graph):
            raise InputError("only the k2 engine has a graph to export. Add --engine k2.")
        with result_folder(folder, last="HLG.pt", inputs=self.files) as staged:
            self._engine.export(self.weights, staged.path)

    def _start(self, beams: Beams) -> UtteranceSearch:
        if self._engine is None:
            return GreedySearch(self.tokens)
        return self._engine.start(self.weights, beams)

    def _transcripts(self, found: Lattices) -> list[Transcript]:
        lattices = self.rescorer.folded(self.rescorer(found, self.weights)[0], self.weights)
        timed = _timed_words(best_paths(lattices, self.weights.cost(lattices.arcs)))
        return [Transcript(words, lattices.select([i])) for i, words in enumerate(timed)]


class Stream:
    """One utterance, for one thread. It keeps no frames, and only the paths that can still win."""

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._search = decoder._start(decoder.beams)
        self._is_finished = False

    def feed(self, posteriors: ArrayLike) -> None:
        """Search on through a frames × tokens chunk of any length."""
        self.check_open()
        for frames in frame_costs(posteriors, self._decoder.tokens, "the chunk"):
            self._search.advance(frames)

    @property
    def partial(self) -> str:
        """The search's best text so far. Its end may still change."""
        self.check_open()
        return " ".join(self._search.best_words())

    def finish(self) -> Transcript:
        """End the utterance. The result is what `decode` gives for all the chunks together."""
        self.check_open()
        graph: WordGraph = self._search.finish()
        self._is_finished = True
        decoder = self._decoder
        return decoder._transcripts(as_lattices(["utterance"], [graph], decoder.origin))[0]

    def check_open(self) -> None:
        if self._is_finished:
            raise InputError("this stream is finished. Start another with stream().")


def in_batches(utterances: Iterable[tuple[Key, ArrayLike]]) -> Iterator[dict[Key, ArrayLike]]:
    """Enough utterances at a time to be worth a worker's while."""
    batch: dict[Key, ArrayLike] = {}
    frames = cells = 0
    for name, matrix in utterances:
        batch[name] = matrix
        shape = np.shape(matrix)
        frames += 1 + sum(shape[-2:-1])
        cells += int(np.prod(shape))
        if frames >= _FRAMES_A_BATCH or cells >= _CELLS_A_BATCH:
            yield batch
            batch, frames, cells = {}, 0, 0
    if batch:
        yield batch


def _as_tokens(tokens: StrPath | Sequence[str] | Tokens, blank: int | str | None) -> Tokens:
    if isinstance(tokens, str | os.PathLike):
        tokens = read_token_names(tokens)
    if not isinstance(tokens, Tokens):
        return Tokens.of(tokens, blank)
    if blank is not None:
        raise InputError("these tokens have their blank already. Leave out --blank.")
    return tokens


def _refuse_without_lm(**options: object) -> None:
    """Each option is None unless it was given."""
    for name, value in options.items():
        if value is not None:
            option = name.replace("_", "-")
            raise InputError(f"without --lm, decoding is greedy. Leave out --{option}.")


def _loaded(model: StrPath | LanguageModel) -> LanguageModel:
    return model if isinstance(model, LanguageModel) else load_model(model)


def _unk_cost(model: LanguageModel) -> float | None:
    """A model without an unknown word is taken to give one what its rarest word has."""
    log10_probs = model.unigram_log10_probs(np.arange(len(model.vocabulary), dtype=np.int32))
    is_possible = log10_probs > IMPOSSIBLE_LOG10_PROB
    return None if is_possible[UNK] else float(-LN10 * log10_probs[is_possible].min())


def _timed_words(best: Paths) -> Iterator[list[Word]]:
    lattices, shift = best.lattices, best.lattices.origin.frame_shift or FRAME_SHIFT
    arcs = best.arcs[lattices.arcs.word[best.arcs] > 0]
    first_frame = start_frames(lattices)[lattices.source[arcs]]
    seconds = np.round(shift * np.array([first_frame, first_frame + lattices.arcs.frames[arcs]]), 4)
    times = iter(seconds.T.tolist())
    for sentence in best.sentences():
        yield [Word(text, *next(times)) for text in sentence]


_last_received: dict[uuid.UUID, Decoder] = {}


def _received(identity: uuid.UUID, arguments: dict[str, Any]) -> Decoder:
    """A worker gets the decoder with each batch, and must not build it for each."""
    decoder = _last_received.get(identity)
    if decoder is None:
        decoder = Decoder(**arguments)
        _last_received.clear()
        _last_received[identity] = decoder
    if decoder.is_greedy:
        return decoder
    return decoder.with_weights(arguments["weights"], arguments["beams"])
