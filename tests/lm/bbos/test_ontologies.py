"""Users' files, WordNet, and how words find their lexemes."""

import gzip
import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bbos_asr.annotate import Column
from bbos_asr.errors import InputError
from bbos_asr.lm import Vocabulary
from bbos_asr.lm.bbos import CoverageError, link, load_ontology, ontology_of
from bbos_asr.lm.bbos.ontology import ADJECTIVE, NOUN, VERB, without_cycles
from bbos_asr.lm.bbos.ontology_files import read_relations
from bbos_asr.lm.bbos.relatives import Relatives
from bbos_asr.resources import nltk_corpus
from tests.lm.bbos.toys import treebank

RELATIONS = [
    ("aspirin", "pain killer", "is-a"),
    ("ibuprofène", "pain killer", "is-a"),
    ("nurofen", "ibuprofène", "synonym"),
]
EDGES = "".join(f"{a}\t{b}\t{kind}\n" for a, b, kind in RELATIONS)
TURTLE = """@prefix skos: <http://www.w3.org/2004/02/skos/core#> .
@prefix : <urn:drugs:> .
:1 skos:prefLabel "pain killer"@en, "analgésique"@fr ; skos:narrower :2 .
:2 skos:prefLabel "aspirin" ; skos:broader :1 .
:3 skos:prefLabel "ibuprofène" ; skos:altLabel "nurofen" ; skos:broader :1 .
"""
FROM_SKOS = sorted([*RELATIONS, ("analgésique", "pain killer", "synonym")])


def saved(tmp_path, content, name="my drugs.txt"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return tmp_path / name


@pytest.mark.parametrize(
    "content",
    [
        EDGES,
        "\ufeff" + EDGES.replace("\n", "\r\n"),
        "# drugs\n\n" + EDGES.replace("\n", "\t\n\n").rstrip(),
        EDGES.replace("\t", ", "),
        "source,target,relation\n" + EDGES.replace("\t", ",") + ",,\n",
        EDGES.replace("\t", ";"),
        "".join(f'"{a}", "{kind.upper()}", "{b}"\n' for a, b, kind in RELATIONS),
        "".join(f'{a}  "{b}" {kind.replace("-", "_")} # why\n' for a, b, kind in RELATIONS),
        gzip.compress(EDGES.encode()),
    ],
)
def test_an_edge_list_as_people_save_it(tmp_path, content):
    assert read_relations(saved(tmp_path, content)) == RELATIONS


def test_names_may_hold_separators_and_loose_accents(tmp_path):
    path = saved(tmp_path, '"a, b; c" d\ne;f,g,is-a\ncafe\u0301 bar\n')
    assert read_relations(path)[:2] == [("a, b; c", "d", "related"), ("e;f", "g", "is-a")]
    assert lemmas_of(link(treebank(["CAFÉ BAR"]), None, path), "CAFÉ") == {("cafe\u0301", 4)}


@pytest.mark.parametrize("format", ["turtle", "nt", "xml", "pretty-xml"])
@pytest.mark.parametrize("opening", ["", "\ufeff\r\n"])
def test_skos_in_each_syntax(tmp_path, library, format, opening):
    text = library("rdflib").Graph().parse(data=TURTLE, format="turtle").serialize(format=format)
    assert read_relations(saved(tmp_path, opening + text.replace("\n", "\r\n"))) == FROM_SKOS


def test_xml_entities_read_no_other_file(tmp_path):
    other = saved(tmp_path, "private", "other.txt")
    text = f"""<?xml version="1.0"?><!DOCTYPE r [<!ENTITY e SYSTEM "{other.as_uri()}">]>
    <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"
      xmlns:s="http://www.w3.org/2004/02/skos/core#"><s:Concept rdf:about="urn:a">
      <s:prefLabel>a</s:prefLabel><s:altLabel>b&e;</s:altLabel></s:Concept></rdf:RDF>"""
    assert read_relations(saved(tmp_path, text)) == [("b", "a", "synonym")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "relates no words"),
        ("# nothing\n", "relates no words"),
        ("a A\n", "relates no words"),
        ("a b\nalone\n", ":2: expected two words"),
        ("a b\n\nthis is a sentence\n", ":3: expected two words"),
        ("a b\n,drug,is-a\n", ":2: expected two words"),
        ("a b 0.5\n", ":1: expected two words"),
        ("a\tb\tpart-of\n", ":1: expected two words"),
        ("a," + "b" * 200_000, ":1: field larger"),
        ("a b\n".encode("utf-16"), ":1: this is not UTF-8"),
        (b"caf\xe9 bar\n", ":1: this is not UTF-8"),
        (gzip.compress(EDGES.encode())[:-12], "cut short"),
        ('{"@context": {}}', "JSON is not read"),
        (TURTLE.replace('"aspirin"', '"aspirin'), "not well-formed SKOS"),
        (TURTLE.replace("@prefix : <urn:drugs:> .", ""), "line 3"),
        ('<?xml version="1.0"?><rdf:RDF', "not well-formed SKOS"),
        ("<urn:a> <urn:b> <urn:c> .", "skos:prefLabel"),
    ],
)
def test_a_malformed_ontology_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=r"my drugs\.txt") as error:
        load_ontology(saved(tmp_path, content))
    assert message in str(error.value)


@pytest.mark.parametrize("sample", [EDGES, TURTLE])
def test_damaged_files_are_read_or_refused(tmp_path, sample):
    dice, outcomes = random.Random(0), set()
    for _ in range(100):
        data = bytearray(sample.encode())
        for _ in range(dice.randint(1, 4)):
            at = dice.randrange(len(data))
            data[at : at + dice.randint(0, 9)] = dice.choices(b'\t\n ,;"<>#:\xff\0a', k=2)
        try:
            outcomes.add(len(load_ontology(saved(tmp_path, data))) > 1)
        except InputError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


@given(st.lists(st.integers(-1, 11), min_size=12, max_size=12))
def test_each_cycle_loses_one_edge(parents):
    cut = without_cycles(np.array(parents))
    for start in range(12):
        path = [start]
        while cut[path[-1]] != -1:
            path.append(cut[path[-1]])
            assert len(path) <= 12
        if cut[start] != parents[start]:  # its old parent leads back to it
            above = parents[start]
            while above not in (start, -1):
                above = cut[above]
            assert above == start


def test_words_hang_from_the_hub_whichever_way_an_edge_is_written():
    relations = [("drug", "a", "related"), ("b", "drug", "related"), ("c", "drug", "is-a")]
    ontology = ontology_of([*relations, ("c", "d", "synonym")])
    above = [ontology.lemmas[i] if i >= 0 else None for i in ontology.parent]
    assert dict(zip(ontology.lemmas, above, strict=True)) == {
        "drug": None, "a": "drug", "b": "drug", "c": "drug", "d": "c"
    }  # fmt: skip


def test_the_default_vocabulary_takes_a_users_words_in_the_case_of_the_text():
    links = link(treebank(["TAKE ASPIRIN <unk>"]), ontology=ontology_of(RELATIONS))
    assert links.vocabulary.words[3:] == [
        "ASPIRIN",
        "IBUPROFÈNE",
        "NUROFEN",
        "PAIN_KILLER",
        "TAKE",
    ]


@pytest.mark.parametrize("vocabulary", [None, Vocabulary(["THE", "CAT", "SAT"])])
def test_an_ontology_of_other_words_is_refused(vocabulary):
    with pytest.raises(CoverageError, match="shares almost no words"):
        link(treebank(["THE CAT SAT"]), vocabulary, ontology_of(RELATIONS))


def test_a_few_chance_matches_are_not_coverage():
    text = [f"W{i}" for i in range(1000)]
    ontology = ontology_of([("W1", "W2", "related"), *((f"x{i}", "x", "is-a") for i in range(999))])
    with pytest.raises(CoverageError, match="2 words of the vocabulary"):
        link(treebank(text), Vocabulary(text), ontology)


def lemmas_of(links, word):
    found = links.lexeme[links.word == links.vocabulary.index[word]]
    return {(links.ontology.lemmas[i], links.ontology.part[i]) for i in found if i >= 0}


def test_tags_choose_the_lexeme_and_unseen_forms_find_theirs():
    text = treebank(["THE DOGS/dog/NNS BARKED/bark/VBD"])
    words = Vocabulary(["THE", "DOGS", "BARKED", "GEESE", "SANG", "PONIES", "TALLEST", "QQQ"])
    links = link(text, words)
    assert lemmas_of(links, "DOGS") == {("dog", NOUN)}
    assert lemmas_of(links, "BARKED") == {("bark", VERB)}
    assert lemmas_of(links, "GEESE") == {("goose", NOUN)}
    assert ("sing", VERB) in lemmas_of(links, "SANG")
    assert lemmas_of(links, "PONIES") == {("pony", NOUN)}
    assert lemmas_of(links, "TALLEST") == {("tall", ADJECTIVE)}
    assert lemmas_of(links, "THE") == lemmas_of(links, "QQQ") == set()


@pytest.mark.parametrize("missing", ["lemma", "upos", "xpos"])
def test_a_treebank_may_lack_a_column(missing):
    text = treebank(["THE DOGS/dog/NNS BARKED/bark/VBD"])
    links = link(replace(text, **{missing: Column(np.zeros(3, np.int32), ["_"])}))
    assert lemmas_of(links, "DOGS") | lemmas_of(links, "BARKED") == {
        ("dog", NOUN),
        ("bark", VERB),
    }


def test_a_users_entry_comes_before_wordnets(tmp_path):
    text = treebank(["THE DOGS/dog/NNS TAKE/take/VB ASPIRIN/aspirin/NN"])
    links = link(text, ontology=["wordnet", saved(tmp_path, EDGES)])
    assert lemmas_of(links, "DOGS") == {("dog", NOUN)}
    assert lemmas_of(links, "ASPIRIN") == {("aspirin", 4)}


def test_distances_in_wordnet_agree_with_a_search_through_nltk():
    reader, apart, frontier = nltk_corpus("wordnet"), {"hound": 0}, {"hound"}
    for distance in (1, 2, 3):
        senses = [lemma.synset() for name in frontier for lemma in reader.lemmas(name, "n")]
        frontier = {name.lower() for sense in senses for name in sense.lemma_names()} - {*apart}
        apart |= dict.fromkeys(frontier, distance)
    text = [f"{name}/{name}/NN" for name in [*apart, "teapot"]] + ["chased/chase/VBD"]
    relatives = Relatives(link(treebank(text)))
    names = [relatives.links.ontology.lemmas[i] for i in relatives.lexeme]
    found = relatives.pairs(3, np.array([names.index("hound")]))
    assert {names[i]: pairs.distance for pairs in found for i in pairs.receiver} | {
        "hound": 0
    } == apart
