"""WordNet as an `Ontology`."""

from __future__ import annotations

import functools
import logging
from itertools import combinations, product
from typing import Any

import numpy as np

from bbos_asr.lm.bbos.cache import Arrays, cached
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

_REVISION = 1  # of what is derived here: a change outdates the cached graph
_PARTS = {"n": NOUN, "v": VERB, "a": ADJECTIVE, "s": ADJECTIVE, "r": ADVERB}
_FILES = {"n": "noun", "v": "verb", "a": "adj", "r": "adv"}


@functools.cache
def wordnet() -> Ontology:
    """Lexemes that share a synset are joined. NLTK is needed only until the graph is cached."""
    arrays: dict[str, Any] = cached(f"wordnet-{_REVISION}", _derive)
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
    concept = [number[reader.lemmas(lemma, "nvar"[part])[0].synset()] for lemma, part in lexemes]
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
        "parent": without_cycles(np.array(parent + [NONE] * len(topic), np.int32)),
        "irregular_forms": _joined([form for form, _ in irregular]),
        "irregular_lexeme": np.array([lexeme for _, lexeme in irregular], np.int32),
    }


def _topics(synsets: list[Any]) -> list[str]:
    return sorted({synset.lexname() for synset in synsets})


def _broader(synset: Any) -> list[Any]:
    """Adjectives have no hypernyms, but most are satellites of a head such as `large`."""
    if synset.pos() == "s":
        return sorted(synset.similar_tos())
    return sorted(synset.hypernyms() + synset.instance_hypernyms())


def _joined(words: list[str]) -> Any:
    return np.frombuffer("\n".join(words).encode(), np.uint8)
