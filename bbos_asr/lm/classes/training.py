"""Training a class model, and tuning it on held-out text, alone or as part of a mixture."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from bbos_asr.kernel import Floats, Ints
from bbos_asr.lm.chain import count_chain
from bbos_asr.lm.classes.model import PREDICTED, WORDS, Chain, ClassModel, base_probs
from bbos_asr.lm.discount_tuning import held_out_probs, tune_parameters
from bbos_asr.lm.mixture import tune_weights
from bbos_asr.lm.text.corpus import Corpus
from bbos_asr.lm.window import windows


class ClassModelDraft:
    """A class model's counts, whose smoothing can still be tuned.

    A chain is written as its columns, the last to be dropped first: `"c1 w1 c2 w2"` is the class
    and the word one back, then two back. `w` is the word itself, `c` the predicted classes, and
    other letters are further `maps`. A `+` joins columns that are dropped together. Each word
    chain starts with the predicted class by itself, so `""` is plain P(word | class).
    """

    def __init__(
        self,
        train: Corpus,
        dev: Corpus,
        maps: Mapping[str, Ints],
        class_chains: Sequence[str],
        word_chains: Sequence[str],
    ) -> None:
        """`maps` gives each word id its class, as any integer. It must have the key `c`."""
        self.vocabulary = train.vocabulary
        named = {"w": np.arange(len(self.vocabulary)), "c": maps["c"], **maps}
        self._maps = np.array(
            [np.unique(m, return_inverse=True)[1] for m in named.values()], np.int32
        )
        specs = [
            [_parse(chain, list(named)) for chain in class_chains],
            [_parse(f"c0 {chain}", list(named)) for chain in word_chains],
        ]
        lags = max(int(columns[:, 1].max(initial=0)) for factor in specs for columns, _ in factor)
        rows = windows(train.tokens, lags), windows(dev.tokens, lags)
        class_base, word_base = base_probs(self._maps[PREDICTED])
        self._factors = [
            _Factor(self._maps, *rows, PREDICTED, class_base, [(c, [0, *d]) for c, d in specs[0]]),
            _Factor(self._maps, *rows, WORDS, word_base, specs[1]),
        ]

    def dev_probs(self) -> Floats:
        """The probability of each dev token but `<s>`."""
        return self._factors[0].dev_probs() * self._factors[1].dev_probs()

    def tune(self, others: Floats | None = None) -> None:
        """Raise the likelihood of `dev_probs() + others`: the rest of a mixture, over our weight."""
        for factor, other_factor in (self._factors, self._factors[::-1]):
            rest = other_factor.dev_probs()
            factor.tune(np.zeros(len(rest)) if others is None else others / rest)

    def model(self) -> ClassModel:
        return ClassModel(self.vocabulary, self._maps, *(f.chains() for f in self._factors))


class _Factor:
    def __init__(
        self,
        maps: Ints,
        train: Ints,
        dev: Ints,
        target_map: int,
        base: Floats,
        specs: list[tuple[Ints, list[int]]],
    ) -> None:
        # A word that is alone in its class leaves the second factor nothing to predict.
        self._in_doubt = base[dev[:, 0]] < 1
        train, dev = train[base[train[:, 0]] < 1], dev[self._in_doubt]
        self._columns = [columns for columns, _ in specs]
        self._base = base[dev[:, 0]]

        def events(rows: Ints, columns: Ints) -> tuple[list[Ints], Ints]:
            return [maps[m][rows[:, lag]] for m, lag in columns], maps[target_map][rows[:, 0]]

        self._counts = [count_chain(*events(train, columns), depths) for columns, depths in specs]
        self._statistics = [
            counts.held_out(*events(dev, columns))
            for counts, columns in zip(self._counts, self._columns, strict=True)
        ]
        self._parameters = [counts.parameters for counts in self._counts]
        self._weights = np.full(len(specs), 1 / len(specs))
        self._probs = np.array(list(map(self._chain_probs, range(len(specs)))))

    def _chain_probs(self, index: int) -> Floats:
        return held_out_probs(self._statistics[index], self._base, self._parameters[index])

    def dev_probs(self) -> Floats:
        probs = np.ones(len(self._in_doubt))
        probs[self._in_doubt] = np.einsum("k,kn->n", self._weights, self._probs)
        return probs

    def tune(self, others: Floats) -> None:
        others = others[self._in_doubt]
        if not len(others):
            return
        for index, weight in enumerate(self._weights):
            rest = (
                others
                + np.einsum("k,kn->n", self._weights, self._probs)
                - weight * self._probs[index]
            )
            self._parameters[index] = tune_parameters(
                self._statistics[index],
                self._base,
                self._counts[index].parameters,
                denominators=True,
                others=np.maximum(rest, 0) / max(weight, 1e-3),
            )
            self._probs[index] = self._chain_probs(index)
        if len(self._weights) > 1:
            self._weights = tune_weights(self._probs + others)

    def chains(self) -> list[Chain]:
        parts = zip(self._columns, self._counts, self._parameters, self._weights, strict=True)
        return [
            Chain(columns, counts.table(values), float(w)) for columns, counts, values, w in parts
        ]


def _parse(chain: str, map_names: list[str]) -> tuple[Ints, list[int]]:
    """A chain's columns, and how many of them each of its levels keeps."""
    levels = [level.split("+") for level in chain.split()]
    columns = [(map_names.index(name[0]), int(name[1:])) for level in levels for name in level]
    depths = np.cumsum([len(level) for level in levels]).astype(int).tolist()
    return np.array(columns, np.int32).reshape(-1, 2), depths
