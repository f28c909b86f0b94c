"""What `best` is made of, and how that follows the size of the text."""

from __future__ import annotations

import math

import numpy as np

from bbos_asr.lm.best.words import CATEGORY, CONCEPT, FINE_CONCEPT, SUPERARV
from bbos_asr.lm.classes.columns import WORD, Chain, back
from bbos_asr.lm.classes.network_training import NetworkSettings

MAX_ORDER = 16

# The counts that choose the class, and the word within it. The first of each is the main one.
_CLASS_CHAINS = (back(WORD, 1, 2, 3, 4), back(WORD, 1, 3), ())
_WORD_CHAINS = (back(WORD, 1, 2, 3, 4), back(WORD, 2), ())

SMALL_TEXT_TOKENS = 500_000
"""From less, the network learns too little of syntax. SuperARV and more chains are tried then."""

_MORE_CLASS_CHAINS = (
    back(WORD, 2, 3),
    back(CATEGORY, 1, 2, 3, 4),
    back(WORD, 1) + back(CATEGORY, 2, 3),
    back(CONCEPT, 1, 2),
    back(SUPERARV, 1, 2, 3),
    back(FINE_CONCEPT, 1),
)
_MORE_WORD_CHAINS = (
    back(WORD, 3),
    back(CATEGORY, 1, 2),
    back(CATEGORY, 1) + back(WORD, 2),
    back(SUPERARV, 1, 2),
)

WHOLE_LEVELS = 2
"""The main chains keep every bigram and trigram, since compiling and mixing look for them."""

WIDTHS = (96, 64, 48, 32, 16)
"""Of a word's vector: the first that the text and the budget allow."""

_NEAR_SHARES = (1, 2 / 3, 1 / 2, 1 / 3, 1 / 6)
_HIDDEN_PER_WIDTH = 2
_TOKENS_PER_SQUARED_WIDTH = 8  # a smaller text cannot fill a wider network
_BYTES_AT_A_MILLION, _PASSES_AT_A_MILLION, _MOST_PASSES = 64 << 20, 4.5, 16
# By the text's tokens. A large text is read once, and then there is nothing to learn by heart.
_DROPOUT = {100_000: 0.36, 1_000_000: 0.11, 10_000_000: 0.0}


def default_max_bytes(tokens: int) -> int:
    """64 MB up to a million tokens, and ten times that for a hundred times the text."""
    return int(_BYTES_AT_A_MILLION * math.sqrt(max(tokens / 1e6, 1)))


def chains_for(tokens: int) -> tuple[tuple[Chain, ...], tuple[Chain, ...]]:
    """The chains to try for each factor. Dev decides which of them stay."""
    if tokens >= SMALL_TEXT_TOKENS:
        return _CLASS_CHAINS, _WORD_CHAINS
    return _CLASS_CHAINS + _MORE_CLASS_CHAINS, _WORD_CHAINS + _MORE_WORD_CHAINS


def networks_for(tokens: int, order: int) -> list[NetworkSettings]:
    """The networks that suit a text of this size, the best and largest first."""
    millions = tokens / 1e6
    widths = [width for width in WIDTHS if _TOKENS_PER_SQUARED_WIDTH * width**2 <= tokens]
    dropout = np.interp(math.log10(tokens), np.log10(list(_DROPOUT)), list(_DROPOUT.values()))
    near_shares = _NEAR_SHARES[: order - 1]
    return [
        NetworkSettings(
            width=width,
            near_shares=near_shares,
            far_words=order - 1 - len(near_shares),
            hidden=_HIDDEN_PER_WIDTH * width,
            dropout=float(dropout),
            passes=min(max(_PASSES_AT_A_MILLION / math.sqrt(millions), 1), _MOST_PASSES),
        )
        for width in widths or WIDTHS[-1:]
    ]
