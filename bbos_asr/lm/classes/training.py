"""Training a class model, and tuning it on held-out text, alone or as part of a mixture."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from bbos_asr.kernel import Floats, Ints
from bbos_asr.lm.chain import count_chain
from bbos_asr.lm.classes.columns import PREDICTED, WORDS, ChainLayout, lay_out, words_back
from bbos_asr.lm.classes.model import Chain, ClassModel, base_probs
from bbos_asr.lm.discount_tuning import held_out_probs, tune_parameters
from bbos_asr.lm.mixture import tune_weights
from bbos_asr.lm.text.corpus import Corpus
from bbos_asr.lm.window import windows


class ClassModelDraft:
    """A class model's counts, whose smoothing can still be tuned. `lay_out` has the arguments."""

    def __init__(
        self,
        train: Corpus,
        dev: Corpus,
        maps: Mapping[str, Ints],
        class_chains: Sequence[str],
        word_chains: Sequence[str],
    ) -> None:
        self.vocabulary = train.vocabulary
        self._maps, of_class, of_word = lay_out(maps, class_chains, word_chains)
        lags = words_back([layout.columns for layout in of_class + of_word])
        rows = windows(train.tokens, lags), windows(dev.tokens, lags)
        class_base, word_base = base_probs(self._maps[PREDICTED])
        self._factors = [
            _Factor(self._maps, *rows, PREDICTED, class_base, of_class),
            _Factor(self._maps, *rows, WORDS, word_base, of_word),
        ]

    def dev_probs(self) -> Floats:
        """The probability of each dev token but `<s>`."""
        return self._factors[0].dev_probs() * self._factors[1].dev_probs()

    def tune(self, others: Floats | None = None) -> None:
        """Raise the likelihood of `dev_probs() + others`: a mixture's rest, over our weight."""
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
        layouts: list[ChainLayout],
    ) -> None:
        # A word that is alone in its class leaves the second factor nothing to predict.
        self._in_doubt = base[dev[:, 0]] < 1
        train, dev = train[base[train[:, 0]] < 1], dev[self._in_doubt]
        self._columns = [layout.columns for layout in layouts]
        self._base = base[dev[:, 0]]
        targets = maps[target_map]
        self._counts = [
            count_chain(layout.values(maps, train), targets[train[:, 0]], layout.depths)
            for layout in layouts
        ]
        self._statistics = [
            counts.held_out(layout.values(maps, dev), targets[dev[:, 0]])
            for counts, layout in zip(self._counts, layouts, strict=True)
        ]
        self._parameters = [counts.parameters for counts in self._counts]
        self._weights = np.full(len(layouts), 1 / len(layouts))
        self._probs = np.array(list(map(self._chain_probs, range(len(layouts)))))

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
