"""The words that the search can recognise, as a prefix tree of their spellings.

A unit is a letter, or with a pronunciation lexicon a phone. A token is a run of units, so a word
is reached by any pieces that spell it. An entry is one spelling of one word. Entries are numbered
in the order of their spellings, so those below a node form a range.
"""

from __future__ import annotations

import logging
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bbos_asr.arrays.ragged import offsets
from bbos_asr.decode.first_pass.ctc.byte_fallback import as_text, spelt_with_bytes
from bbos_asr.decode.first_pass.ctc.tokens import ALWAYS, SOMETIMES, Tokens
from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath, read_lines, split_words
from bbos_asr.kernel import Ints, tight_kernel
from bbos_asr.lm.subwords import subword_kind
from bbos_asr.lm.vocabulary import RESERVED, Vocabulary
from bbos_asr.text.prose import case_folding

log = logging.getLogger(__name__)

Records = NDArray[Any]
Pronunciations = Mapping[str, Sequence[Sequence[str]]]
"""For each word, each sequence of tokens that it may be spoken as."""

_Fold = Callable[[str], str]

ROOT = 0
FIRST_ENTRY = len(RESERVED)
"""The unknown word, `<s>` and `</s>` keep their ids as entries, and lie outside the tree."""

NODE = np.dtype(
    [
        ("parent", np.int32),
        ("unit", np.int32),
        ("first_entry", np.int32),  # of the words that end here, and then of the longer ones
        ("first_longer_entry", np.int32),
        ("stop_entry", np.int32),
    ]
)

_FIRST_PHONE = 0xF0000  # a phone is spelt as one private character
_LEAST_SPELLABLE_SHARE = 0.5


@dataclass(frozen=True)
class Lexicon:
    tokens: Tokens
    """With their letters as the words have them: in their case, or as phones."""
    units: str
    words: list[str]
    word_of_entry: Ints
    spellings: list[str]
    """The units of each entry, from `FIRST_ENTRY` on."""
    nodes: Records
    is_phonetic: bool
    fold: _Fold
    """Puts a text into the words' letter case."""

    def text(self, units: str) -> str:
        """How a word outside the lexicon is written."""
        return self.fold(as_text(units))

    def unit_ids(self, texts: Sequence[str]) -> tuple[Ints, Ints]:
        """Where each text begins, and their units end to end."""
        return _unit_ids(texts, self.units)


def build_lexicon(
    words: Sequence[str], tokens: Tokens, pronunciations: Pronunciations | None = None
) -> Lexicon:
    """Spell `words`, which begin with the reserved ones, in `tokens`."""
    ordinary = words[FIRST_ENTRY:]
    fold = case_folding(ordinary)
    if pronunciations is None:
        _check_whole_words(words, tokens)
        tokens = _in_the_alphabet_of(ordinary, tokens, fold)
        alphabet = set("".join(tokens.letters))
        entries = [
            (spelling, number)
            for number, word in enumerate(ordinary, FIRST_ENTRY)
            for spelling in _spellings(word, alphabet)
            if spelling and alphabet.issuperset(spelling)
        ]
    else:
        tokens, entries = _pronounced(words, tokens, pronunciations, fold)
    _check_coverage(words, {word for _, word in entries}, tokens, pronunciations is not None)
    entries.sort()
    spellings = [spelling for spelling, _ in entries]
    units = "".join(sorted(set("".join(tokens.letters))))
    first_unit, unit = _unit_ids(spellings, units)
    nodes = np.zeros(len(unit) + 1, NODE)
    size = _grow_tree(first_unit, unit, nodes)
    word_of_entry = np.array([*range(FIRST_ENTRY), *(word for _, word in entries)], np.int32)
    is_phonetic = pronunciations is not None
    return Lexicon(
        tokens, units, list(words), word_of_entry, spellings, nodes[:size], is_phonetic, fold
    )


def read_pronunciations(path: StrPath) -> dict[str, list[list[str]]]:
    """Read `WORD token token ...` lines, as in Kaldi's lexicon.txt, icefall's or CMUdict."""
    pronunciations: dict[str, list[list[str]]] = {}
    for number, line in read_lines(path):
        word, *phones = split_words(line.partition(" #")[0]) or [";;;"]
        if word.startswith(";;;"):
            continue
        if phones and re.fullmatch(r"\d\.\d+", phones[0]):
            raise InputError("this lexicon has probabilities. Give lexicon.txt.", path, number)
        if not phones:
            raise InputError(f"{word[:40]} has no tokens after it. Add them.", path, number)
        pronunciations.setdefault(re.sub(r"(?<=.)\(\d+\)$", "", word), []).append(phones)
    return pronunciations


def _check_whole_words(words: Sequence[str], tokens: Tokens) -> None:
    """A model of characters serves only where any token may begin a word."""
    kind = subword_kind(Vocabulary(words))
    is_unspaced = 2 * tokens.starts_word.count(SOMETIMES) > len(tokens)
    if kind is not None and not (kind == "single characters" and is_unspaced):
        raise InputError(
            f"the LM holds {kind}, not words. Give a model of words, as `bbos-asr train` makes: "
            "it works with any tokens."
        )


def _in_the_alphabet_of(words: Sequence[str], tokens: Tokens, fold: _Fold) -> Tokens:
    """Tokens in the words' letter case, and without the punctuation that the words never have."""
    used = set("".join(words))
    letters = [
        "".join(char for char in fold(text) if char in used or char not in '.,?!;:"。，、？！')
        for text in tokens.letters
    ]
    return replace(tokens, letters=tuple(letters))


def _spellings(word: str, alphabet: set[str]) -> set[str]:
    """Each way in which the model might write the word. `alphabet` need not have their letters."""
    if alphabet.issuperset(word):
        return {word}
    return _without_dots(word) | spelt_with_bytes(word, alphabet)


def _without_dots(word: str) -> set[str]:
    """How a model that writes no dots spells an initial or a title, as WSJ's `U.` and `MR.`."""
    if not word.endswith((".", ".'S", ".'s")):
        return set()
    from bbos_asr.text.spoken import ABBREVIATIONS  # whose libraries few vocabularies need

    letters = word.replace(".", "")
    spoken = ABBREVIATIONS.get(letters.lower(), letters)
    return {letters, spoken.upper() if word.isupper() else spoken}


def _pronounced(
    words: Sequence[str], tokens: Tokens, pronunciations: Pronunciations, fold: _Fold
) -> tuple[Tokens, list[tuple[str, int]]]:
    """Tokens as phones, and the entries. A token that no word has is silence between words."""
    number = {word: i for i, word in enumerate(words) if i >= FIRST_ENTRY}
    unit = {name: chr(_FIRST_PHONE + column) for column, name in enumerate(tokens.names)}
    roles = zip(tokens.names, tokens.letters, tokens.starts_word, strict=True)
    unit |= {name: "" for name, letters, starts in roles if starts == ALWAYS and not letters}
    del unit[tokens.names[tokens.blank]]
    entries = set()
    for word, variants in pronunciations.items():
        for phones in variants if fold(word) in number else ():
            if missing := [phone for phone in phones if phone not in unit]:
                raise InputError(
                    f"the lexicon spells {word} with {missing[0][:40]}, which is not a token. "
                    "Give the lexicon that the acoustic model was trained with."
                )
            if spelling := "".join(map(unit.__getitem__, phones)):
                entries.add((spelling, number[fold(word)]))
    used = set("".join(spelling for spelling, _ in entries))
    letters = [unit.get(name, "") for name in tokens.names]
    letters = [phone if phone in used else "" for phone in letters]
    starts_word = [SOMETIMES if phone else ALWAYS for phone in letters]
    return replace(tokens, letters=tuple(letters), starts_word=tuple(starts_word)), list(entries)


def _check_coverage(
    words: Sequence[str], spelt: set[int], tokens: Tokens, is_phonetic: bool
) -> None:
    mute = [words[i] for i in range(FIRST_ENTRY, len(words)) if i not in spelt]
    if not mute:
        return
    count, total = len(mute), len(words) - FIRST_ENTRY
    examples = ", ".join(mute[:: count // 3 + 1])
    if len(spelt) >= _LEAST_SPELLABLE_SHARE * total or (is_phonetic and spelt):
        log.info("%d of the LM's %d words cannot be spelt, such as %s.", count, total, examples)
    elif is_phonetic:
        raise InputError(f"the lexicon has none of the LM's words, such as {examples}.")
    else:
        alphabet = set("".join(tokens.letters))
        lacking = Counter(char for word in mute for char in word if char not in alphabet)
        raise InputError(
            f"the tokens cannot spell {count} of the LM's {total} words, such as {examples}: they "
            f"lack {' '.join(char for char, _ in lacking.most_common(5))}. Train the LM on text in "
            "the acoustic model's alphabet and letter case, or give a phone model its --lexicon."
        )


def _unit_ids(texts: Sequence[str], units: str) -> tuple[Ints, Ints]:
    def code_points(text: str) -> Ints:
        return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.int32)

    ids = np.searchsorted(code_points(units), code_points("".join(texts)))
    return offsets(list(map(len, texts))), ids.astype(np.int32)


@tight_kernel
def _grow_tree(first_unit: Ints, unit: Ints, nodes: Records) -> int:
    """Add sorted spellings, each sharing what it can with the one before. Return the size."""
    size, node, depth = 1, ROOT, 0
    for index in range(len(first_unit) - 1):
        entry, first = FIRST_ENTRY + index, first_unit[index]
        length, shared = first_unit[index + 1] - first, 0
        while shared < min(depth, length) and unit[first + shared] == unit[first - depth + shared]:
            shared += 1
        for _ in range(depth - shared):
            node = nodes[node]["parent"]
        for place in range(shared, length):
            nodes[size]["parent"] = node
            nodes[size]["unit"] = unit[first + place]
            nodes[size]["first_entry"] = entry
            nodes[size]["first_longer_entry"] = entry
            node = size
            size += 1
        depth = length
        nodes[node]["first_longer_entry"] = entry + 1
        nodes[node]["stop_entry"] = entry + 1
    for node in range(size - 1, ROOT, -1):
        parent = nodes[nodes[node]["parent"]]
        parent["stop_entry"] = max(parent["stop_entry"], nodes[node]["stop_entry"])
    return size
