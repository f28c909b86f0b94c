"""Decoding with no language model: the likeliest token of each frame."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bbos_asr.decode.first_pass.ctc.byte_fallback import as_text
from bbos_asr.decode.first_pass.ctc.tokens import ALWAYS, NEVER, Tokens
from bbos_asr.decode.first_pass.ctc.word_graphs import WordGraph
from bbos_asr.kernel import Floats


@dataclass
class _Word:
    letters: str
    first_frame: int
    stop_frame: int


class GreedySearch:
    """It is fed and read as a `Search` is."""

    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens
        # Where no token marks the words, each is a word: a character, or a phone.
        has_marks = ALWAYS in tokens.starts_word
        self._starts_word = [s == ALWAYS if has_marks else s != NEVER for s in tokens.starts_word]
        self._words: list[_Word] = []
        self._is_inside_word = False
        self._last_token, self._frames, self._cost = tokens.blank, 0, 0.0

    def advance(self, frames: Floats) -> None:
        self._cost += float(frames.min(axis=1).sum(dtype=np.float64))
        for token in frames.argmin(axis=1).tolist():
            letters = self._tokens.letters[token]
            if token != self._last_token:
                self._is_inside_word &= not self._starts_word[token]
                if letters and not self._is_inside_word:
                    self._words.append(_Word("", self._frames, self._frames))
                    self._is_inside_word = True
                if letters:
                    self._words[-1].letters += letters
            self._last_token = token
            self._frames += 1
            if letters:
                self._words[-1].stop_frame = self._frames

    def best_words(self) -> list[str]:
        return [as_text(word.letters) for word in self._words]

    def finish(self) -> WordGraph:
        """One path, whose words' arcs are followed by an arc for the closing silence."""
        steps = np.arange(len(self._words) + 1)
        first_frame = np.array([*(word.first_frame for word in self._words), self._frames])
        stop_frame = np.array([*(word.stop_frame for word in self._words), self._frames])
        return WordGraph(
            source=steps,
            target=steps + 1,
            end=len(steps),
            word=steps,
            spellings=[*self.best_words(), "<eps>"],
            acoustic=np.where(steps == steps[-1], self._cost, 0.0),
            source_frame=np.append(0, stop_frame[:-1]),
            first_frame=first_frame,
            stop_frame=stop_frame,
            target_frame=stop_frame,
        )
