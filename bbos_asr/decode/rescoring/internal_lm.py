"""What a model's word frequencies correct in an end-to-end system's N-best lists.

Such a system has an LM of its own inside, which above all knows how common each word is. Adding
a second counts that twice, and a unigram of negative weight takes it out again. The system also
spells freely, so its errors include words that no vocabulary has.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bbos_asr.decode.lattice.lattices import Lattices
from bbos_asr.decode.rescoring.lm_product import Term
from bbos_asr.kernel import Floats, Ints
from bbos_asr.lm.model import IMPOSSIBLE_LOG10_PROB, LN10, LanguageModel
from bbos_asr.lm.vocabulary import EOS, UNK


def unigram_cost(terms: Sequence[Term], lattices: Lattices) -> Floats:
    """Each arc's mean cost under the models, with no history. Only known words have one."""
    costs = [_costs(term.model, term.word_ids.clip(0)) * (term.word_ids > EOS) for term in terms]
    of_word = np.mean(costs, axis=0) * (lattices.labels > 0)
    return of_word[np.maximum(lattices.arcs.word, 0)]


def has_unknown_word(model: LanguageModel) -> bool:
    return bool(_costs(model, np.array([UNK], np.int32))[0])


def oov_surcharge(model: LanguageModel) -> float:
    """The cost that makes one unknown word no likelier than the model's rarest word."""
    costs = _costs(model, np.arange(len(model.vocabulary), dtype=np.int32))
    return max(costs[EOS + 1 :].max(initial=0.0) - costs[UNK], 0.0) if costs[UNK] else 0.0


def _costs(model: LanguageModel, words: Ints) -> Floats:
    """Zero for a word that the model rules out."""
    scorer = model.scorer()
    log10_probs = scorer.advance(np.full(len(words), scorer.no_history), words)[0]
    return -LN10 * log10_probs * (log10_probs > IMPOSSIBLE_LOG10_PROB)
