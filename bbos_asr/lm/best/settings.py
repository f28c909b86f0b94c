"""What `best` is made of, and how that follows the size of the text."""

from __future__ import annotations

import math

from bbos_asr.lm.classes.columns import WORD, Chain, back
from bbos_asr.lm.classes.network_training import NetworkSettings

MAX_ORDER = 16

CLASS_CHAINS: tuple[Chain, ...] = (back(WORD, 1, 2, 3, 4), back(WORD, 1, 3), ())
WORD_CHAINS: tuple[Chain, ...] = (back(WORD, 1, 2, 3, 4), back(WORD, 2), ())
"""The counts that choose the class, and the word within it. The first of each is the main one."""

WHOLE_LEVELS = 2
"""The main chains keep every bigram and trigram, since compiling and mixing look for them."""

WIDTHS = (96, 64, 48, 32, 16)
"""Of a word's vector: the first that the text and the budget allow."""

_NEAR_SHARES = (1, 2 / 3, 1 / 2, 1 / 3, 1 / 6)
_HIDDEN_PER_WIDTH = 2
_TOKENS_PER_SQUARED_WIDTH = 16  # a smaller text cannot fill a wider network
_BYTES_AT_A_MILLION, _PASSES_AT_A_MILLION, _DROPOUT_AT_A_MILLION = 64 << 20, 4.5, 0.11
_MOST_PASSES, _MOST_DROPOUT = 6, 0.3


def default_max_bytes(tokens: int) -> int:
    """64 MB up to a million tokens, and ten times that for a hundred times the text."""
    return int(_BYTES_AT_A_MILLION * math.sqrt(max(tokens / 1e6, 1)))


def networks_for(tokens: int, order: int) -> list[NetworkSettings]:
    """The networks that suit a text of this size, the best and largest first."""
    millions = tokens / 1e6
    widths = [width for width in WIDTHS if _TOKENS_PER_SQUARED_WIDTH * width**2 <= tokens]
    near_shares = _NEAR_SHARES[: order - 1]
    return [
        NetworkSettings(
            width=width,
            near_shares=near_shares,
            far_words=order - 1 - len(near_shares),
            hidden=_HIDDEN_PER_WIDTH * width,
            # A large text is read once, and then there is nothing to learn by heart.
            dropout=min(max(_DROPOUT_AT_A_MILLION * (1 - math.log10(millions)), 0), _MOST_DROPOUT),
            passes=min(max(_PASSES_AT_A_MILLION / math.sqrt(millions), 1), _MOST_PASSES),
        )
        for width in widths or WIDTHS[-1:]
    ]
