"""WordNet as an `Ontology`."""

from __future__ import annotations

import functools
import logging
from collections import defaultdict
from itertools import combinations, product
from typing import Any

import numpy as np

from bbos_asr.io.cache import Arrays, cached
from bbos_asr.lm.bbos.ontology import (
    ADJECTIVE,
    ADVERB,
    NONE,
    NOUN,
    VERB,
    Ontology,
    pair_array,
    without_cycles,
)
from bbos_asr.resources import nltk_corpus

log = logging.getLogger(__name__)

_REVISION = 2  # of what is derived here: a change outdates the cached graph
_PARTS = {"n": NOUN, "v": VERB, "a": ADJECTIVE, "s": ADJECTIVE, "r": ADVERB}
_FILES = {"n": "noun", "v": "verb", "a": "adj", "r": "adv"}
# What may follow a verb, and the numbers of WordNet's sentence frames that say so.
_COMPLEMENTS = {
    "nothing": {1, 2, 3, 23},
    "a preposition": {4, 12, 13, 22, 27},
    "somebody": {9, 10, 17, 18, 20, 24, 25, 30},
    "something": {8, 11, 15, 16, 19, 21, 31},
    "a clause": {26, 29, 34},
    "an infinitive": {24, 25, 28, 32, 35},
    "an adjective": {5, 6, 7},
    "two objects": {14},
}
_USUAL_SHARE = 0.4


@functools.cache
def wordnet() -> Ontology:
    """Lexemes that share a synset are joined. NLTK is needed only until the graph is cached."""
    arrays: dict[str, Any] = cached(f"ontology/wordnet-{_REVISION}", _derive)
    for name in ("lemmas", "irregular_forms"):
        arrays[name] = arrays[name].tobytes().decode().split("\n")
    return Ontology("WordNet", **arrays)


def _derive() -> Arrays:
    log.info("Reading WordNet into the cache")
    reader = nltk_corpus("wordnet")
    synsets = list(reader.all_synsets())
    number = {synset: i for i, synset in enumerate(synsets)}
    lexemes: dict[tuple[str, int], int] = {}
    members = [
        sorted(
            {
                lexemes.setdefault((name.lower(), _PARTS[synset.pos()]), len(lexemes))
                for name in synset.lemma_names()
            }
        )
        for synset in synsets
    ]
    above = [[number[broader] for broader in _broader(synset)] for synset in synsets]
    topic = {name: len(synsets) + i for i, name in enumerate(_topics(synsets))}
    parent = [
        broader[0] if broader else topic[synset.lexname()]
        for synset, broader in zip(synsets, above, strict=True)
    ]
    concept, kind, kinds = [], [], dict[object, int]()
    for lemma, part in lexemes:
        senses = reader.lemmas(lemma, "nvar"[part])
        concept.append(number[senses[0].synset()])
        kind.append(kinds.setdefault(_kind(senses, part), len(kinds)))
    is_a = [
        pair
        for narrow, broader in enumerate(above)
        for broad in broader
        for pair in product(members[narrow], members[broad])
        if concept[pair[0]] == narrow
    ]
    irregular = [
        (form, lexemes[lemma, _PARTS[letter]])
        for letter, name in _FILES.items()
        for form, *lemmas in map(str.split, reader.raw(f"{name}.exc").splitlines())
        for lemma in lemmas
        if (lemma, _PARTS[letter]) in lexemes
    ]
    return {
        "lemmas": _joined([lemma for lemma, _ in lexemes]),
        "part": np.array([part for _, part in lexemes], np.int32),
        "edges": pair_array([pair for names in members for pair in combinations(names, 2)]),
        "is_a": pair_array(is_a),
        "concept": np.array(concept, np.int32),
        "kind": np.array(kind, np.int32),
        "parent": without_cycles(np.array(parent + [NONE] * len(topic), np.int32)),
        "irregular_forms": _joined([form for form, _ in irregular]),
        "irregular_lexeme": np.array([lexeme for _, lexeme in irregular], np.int32),
    }


def _kind(senses: list[Any], part: int) -> object:
    """What a verb usually takes, what a noun is usually about, or where a modifier comes from."""
    votes: dict[str, float] = defaultdict(float)
    uses = [1.0] if len(senses) == 1 else [s.count() + 1 / n for n, s in enumerate(senses, 1)]
    for sense, used in zip(senses, uses, strict=True):
        taken = [name for name, frames in _COMPLEMENTS.items() if frames & {*sense.frame_ids()}]
        for name in taken if part == VERB else [sense.synset().lexname()]:
            votes[name] += used / sum(uses)
    if part == VERB:
        return frozenset(name for name, share in votes.items() if share > _USUAL_SHARE)
    topic, first = max(votes, key=votes.__getitem__), senses[0]
    if part == NOUN:
        return topic, first.name()[0].isupper()
    sources = [form.synset().lexname() for form in first.derivationally_related_forms()]
    return topic, min(sources, default=None), bool(first.pertainyms())


def _topics(synsets: list[Any]) -> list[str]:
    return sorted({synset.lexname() for synset in synsets})


def _broader(synset: Any) -> list[Any]:
    """Adjectives have no hypernyms, but most are satellites of a head such as `large`."""
    if synset.pos() == "s":
        return sorted(synset.similar_tos())
    return sorted(synset.hypernyms() + synset.instance_hypernyms())


def _joined(words: list[str]) -> Any:
    return np.frombuffer("\n".join(words).encode(), np.uint8)
