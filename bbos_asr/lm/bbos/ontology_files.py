"""Users' own ontologies: edge lists and SKOS."""

from __future__ import annotations

import csv
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import chain
from operator import add
from pathlib import Path
from typing import Any

import numpy as np

from bbos_asr.errors import InputError, require
from bbos_asr.io.files import StrPath, read_lines, split_words
from bbos_asr.lm.bbos.ontology import (
    ANY,
    NONE,
    Ontology,
    key_of,
    pair_array,
    roots_and_depths,
    without_cycles,
)
from bbos_asr.lm.bbos.wordnet import wordnet

Relation = tuple[str, str, str]
"""Two words, then one of `RELATIONS`."""

OntologySource = Ontology | StrPath | Sequence[StrPath] | None

RELATIONS = ("related", "synonym", "is-a")
_RELATION_OF_KEY = {name.replace("-", ""): name for name in RELATIONS} | {"broader": "is-a"}
_MAX_FIELD_CHARACTERS = 1 << 17  # the csv module's own limit is global, and manifests raise it
_HEADERS = {("source", "target"), ("from", "to"), ("word1", "word2")}
_RDF_FORMATS = {".ttl": "turtle", ".nt": "turtle", ".rdf": "xml", ".xml": "xml", ".owl": "xml"}
_RDF_OPENINGS = {r"(?i)@?(prefix|base)\s.*<|<\w+:\S*>\s": "turtle", r"<[?!]|<rdf:RDF": "xml"}


def load_ontology(source: OntologySource = None) -> Ontology:
    """WordNet, or the relations in some files. The name `wordnet` among them adds WordNet."""
    if isinstance(source, Ontology):
        return source
    names = [source] if isinstance(source, str | os.PathLike) else list(source or ["wordnet"])
    paths = [name for name in names if name != "wordnet"]
    parts = [wordnet()] if len(paths) < len(names) else []
    if paths:
        relations = chain.from_iterable(map(read_relations, paths))
        parts.append(ontology_of(relations, ", ".join(map(str, paths))))
    return reduce(add, parts)


def ontology_of(relations: Iterable[Relation], name: str = "the ontology") -> Ontology:
    """Every relation is an edge.

    In the tree, a word hangs from what it `is-a`, else from a synonym, and else from the
    best-connected word that it is related to.
    """
    lexemes: dict[str, tuple[int, str]] = {}

    def number(word: str) -> int:
        return lexemes.setdefault(key_of(word), (len(lexemes), word.replace(" ", "_")))[0]

    listed = [(number(a), number(b), RELATIONS.index(kind)) for a, b, kind in relations]
    edges = pair_array([(a, b) for a, b, _ in listed])
    kind = np.array([kind for *_, kind in listed], np.int32)
    is_a = kind == RELATIONS.index("is-a")
    # A word with a broader one outranks its synonyms, so that they hang from it.
    rank = np.bincount(edges.ravel(), minlength=len(lexemes))
    rank[edges[is_a, 0]] += len(listed) * 2
    turned = ~is_a & (rank[edges[:, 0]] > rank[edges[:, 1]])
    upwards = np.where(turned[:, None], edges[:, ::-1], edges)
    best_first = np.lexsort((-rank[upwards[:, 1]], -kind))
    children, first = np.unique(upwards[best_first, 0], return_index=True)
    parent = np.full(len(lexemes), NONE, np.int32)
    parent[children] = upwards[best_first[first], 1]
    parent = without_cycles(parent)
    return Ontology(
        name,
        [spelling for _, spelling in lexemes.values()],
        np.full(len(lexemes), ANY, np.int32),
        edges,
        pair_array([]),
        np.arange(len(lexemes), dtype=np.int32),
        roots_and_depths(parent)[0],
        parent,
        [],
        np.zeros(0, np.int32),
    )


def read_relations(path: StrPath) -> list[Relation]:
    """The relations in an edge list, or in SKOS as Turtle, N-Triples or RDF/XML."""
    lines = list(read_lines(path))
    content = [(number, line) for number, line in lines if not line.startswith("#")]
    opening = content[0][1] if content else ""
    formats = [name for pattern, name in _RDF_OPENINGS.items() if re.match(pattern, opening)]
    formats += [_RDF_FORMATS[end] for end in Path(path).suffixes if end in _RDF_FORMATS]
    if opening.startswith(("{", "[")):
        raise InputError("JSON is not read. Give an edge list, or SKOS as Turtle or RDF/XML.", path)
    if formats:
        relations = _skos_relations(_parse_rdf(lines, formats[0], path))
        remedy = "Give concepts a skos:prefLabel, and skos:broader, narrower, related or altLabel."
    else:
        relations = list(_edges(content, path))
        remedy = "Give two related words a line."
    if all(key_of(a) == key_of(b) for a, b, _ in relations):
        raise InputError(f"the ontology relates no words. {remedy}", path)
    return relations


def _edges(lines: list[tuple[int, str]], path: StrPath) -> Iterator[Relation]:
    for number, line in lines:
        line = re.sub(r"\s#\s.*", "", line)
        unquoted = re.sub('"[^"]*"', "", line)
        delimiter = max(" \t;,", key=lambda mark: unquoted.count(mark) if mark != " " else 0.5)
        try:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise InputError(f"{error}. Give two related words a line.", path, number) from error
        if max(map(len, cells), default=0) > _MAX_FIELD_CHARACTERS:
            problem = f"field larger than {_MAX_FIELD_CHARACTERS:,} characters"
            raise InputError(f"{problem}. Give two related words a line.", path, number)
        fields = [" ".join(words) for words in map(split_words, cells) if words]
        keys = [re.sub("[-_ ]", "", field.lower()) for field in fields]
        if not fields or (number == lines[0][0] and tuple(keys[:2]) in _HEADERS):
            continue
        named = [at for at in (2, 1) if len(fields) == 3 and keys[at] in _RELATION_OF_KEY]
        kind = _RELATION_OF_KEY[keys[named[0]]] if named else "related"
        if not named and (len(fields) != 2 or "isa" in keys):
            raise InputError(
                f"expected two words, and perhaps their relation ({', '.join(RELATIONS)}). "
                "Put a name with blanks in quotes, or part the fields with tabs or commas.",
                path,
                number,
            )
        yield fields[0], fields[3 - named[0] if named else 1], kind


def _parse_rdf(lines: list[tuple[int, str]], format: str, path: StrPath) -> Any:
    rdflib = require("rdflib", "ontology")
    gaps = np.diff([number for number, _ in lines], prepend=1).tolist()  # keep the line numbers
    text = "".join("\n" * gap + line for gap, (_, line) in zip(gaps, lines, strict=True))
    try:
        return rdflib.Graph().parse(data=text.lstrip() if format == "xml" else text, format=format)
    except Exception as error:  # each parser has error classes of its own
        reason = " ".join(str(error).split())[:200]
        raise InputError(f"this is not well-formed SKOS ({reason}). Mend it.", path) from error


def _skos_relations(graph: Any) -> list[Relation]:
    """A concept is a node under one preferred label, English if it has several."""
    skos = require("rdflib", "ontology").SKOS
    labels = defaultdict(list)
    for is_alternative, predicate in enumerate((skos.prefLabel, skos.altLabel, skos.hiddenLabel)):
        for concept, label in graph.subject_objects(predicate):
            is_foreign = not (getattr(label, "language", None) or "en").startswith("en")
            if words := split_words(str(label)):
                labels[concept].append((is_alternative, is_foreign, " ".join(words)))
    names = {concept: min(found)[2] for concept, found in labels.items()}
    relations = [
        (label, names[concept], "synonym")
        for concept, found in labels.items()
        for *_, label in found
        if label != names[concept]
    ]
    links = {(a, b, "is-a") for a, b in graph.subject_objects(skos.broader)}
    links |= {(b, a, "is-a") for a, b in graph.subject_objects(skos.narrower)}
    for predicate in (skos.related, skos.exactMatch, skos.closeMatch):
        links |= {(min(ends), max(ends), "related") for ends in graph.subject_objects(predicate)}
    # A concept without a label still joins its neighbours, under a name that no word has.
    relations += [(names.get(a, f"\0{a}"), names.get(b, f"\0{b}"), kind) for a, b, kind in links]
    return sorted(relations) if names else []
