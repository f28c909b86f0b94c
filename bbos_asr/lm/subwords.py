"""Recognising a model of subword pieces, which cannot score whole words."""

from __future__ import annotations

from collections.abc import Sequence

from bbos_asr.errors import InputError
from bbos_asr.lm.vocabulary import RESERVED, Vocabulary

_NEMO_FIRST_CODE = 100  # NeMo writes token i as the character i + 100
_SEPARATORS = {"|", "_", "▁", "<space>", "<spc>", "[space]"}
_LEAST_MARKED_SHARE = 0.1
_FEWEST_PIECES = 20  # it takes an alphabet to spell every word


def subword_kind(vocabulary: Vocabulary) -> str | None:
    """What the vocabulary holds if that is not words, as a message would name it."""
    words = vocabulary.words[len(RESERVED) :]
    if len(words) < _FEWEST_PIECES:
        return None
    if all(len(word) == 1 or word in _SEPARATORS for word in words):
        # NeMo's codes start among the lower-case letters, and run on into the control characters.
        if min(words) >= chr(_NEMO_FIRST_CODE) and not all(map(str.isprintable, words)):
            return "NeMo's subword tokens, each written as one character"
        return "single characters"
    text = "\n".join(["", *words, ""])
    marked = {
        "SentencePiece's subword pieces": text.count("\n▁"),
        "byte-level subword pieces": text.count("\nĠ"),
        "WordPiece's subword pieces": text.count("\n##"),
        "subword-nmt's subword pieces": text.count("@@\n"),
    }
    kind = max(marked, key=marked.__getitem__)
    return kind if marked[kind] >= _LEAST_MARKED_SHARE * len(words) else None


def check_same_units(vocabulary: Vocabulary, words: Sequence[str], name: str) -> None:
    """Refuse the vocabulary of `name` if it is of pieces, and most of the `words` are not."""
    kind = subword_kind(vocabulary)
    if kind and 2 * sum(word in vocabulary for word in words) < len(words):
        raise InputError(
            f"{name} holds {kind}, not words. Give a model of words, as `bbos-asr train` makes."
        )
