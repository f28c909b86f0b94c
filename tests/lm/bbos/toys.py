"""Small annotated texts and ontologies, and the paper's equations written out literally."""

import math
from collections import Counter, defaultdict

import numpy as np

from bbos_asr.annotate import Column, Treebank
from bbos_asr.lm.bbos.ontology import NOUN, VERB, Ontology, pair_array

UPOS = {"N": "NOUN", "V": "VERB"}


def treebank(sentences):
    """From tokens such as `DOGS/dog/NNS`. A bare word is its own lemma, and a determiner."""
    tokens = [(*token.split("/"), token, "DT")[:3] for line in sentences for token in line.split()]
    forms, lemmas, tags = zip(*tokens, strict=True)
    upos, blank = [UPOS.get(tag[0], "DET") for tag in tags], ["_"] * len(tokens)
    columns = (
        Column.of(np.arange(len(tokens)), values)
        for values in (forms, lemmas, upos, tags, blank, blank)
    )
    offsets = np.cumsum([0, *(len(line.split()) for line in sentences)])
    return Treebank(offsets, *columns, np.full(len(tokens), -1, np.int32))


def plain(sentences):
    return [" ".join(token.split("/")[0] for token in line.split()) for line in sentences]


def toy_ontology(lemmas, edges, is_a=()):
    """Lemmas that start with `v` are verbs, and the others nouns."""
    number = {lemma: i for i, lemma in enumerate(lemmas)}
    parent = np.full(len(lemmas), -1, np.int32)
    for narrow, broad in is_a:
        parent[number[narrow]] = number[broad]
    return Ontology(
        "the toy",
        list(lemmas),
        np.array([VERB if lemma[0] == "v" else NOUN for lemma in lemmas], np.int32),
        *(pair_array([(number[a], number[b]) for a, b in pairs]) for pairs in (edges, is_a)),
        np.arange(len(lemmas), dtype=np.int32),
        np.zeros(len(lemmas), np.int32),
        parent,
        [],
        np.zeros(0, np.int32),
    )


def random_case(seed, size=12, sentences=40):
    """Sentences, lemmas and edges. Some lemmas are not in the text, and one word has two."""
    random = np.random.default_rng(seed)
    groups = [[f"{letter}{i}" for i in range(size)] for letter in "nv"]
    edges = [
        tuple(random.choice(group, 2, replace=False).tolist())
        for group in groups
        for _ in range(size + 2)
    ]
    tokens = ["THE", "OF", "BOTH/n0/NN", "BOTH/v0/VB"]
    for group, tags in zip(groups, (("NN", "NNS"), ("VB", "VBD")), strict=True):
        tokens += [f"{lemma.upper()}{tag}/{lemma}/{tag}" for lemma in group[:-2] for tag in tags]
    chance = 1 / np.arange(1, len(tokens) + 1) ** 0.7
    text = [
        " ".join(random.choice(tokens, random.integers(1, 9), p=chance / chance.sum()))
        for _ in range(sentences)
    ]
    return text, groups[0] + groups[1], edges


def distances_from(lemma, edges):
    found, frontier = {lemma: 0}, {lemma}
    while frontier:
        steps = max(found.values()) + 1
        frontier = {b for edge in edges for a, b in (edge, edge[::-1]) if a in frontier} - {*found}
        found |= dict.fromkeys(frontier, steps)
    return found


def literal_bin(sentences, edges, order, distance, max_distance, alpha=lambda giver, receiver: 1):
    """Equation 10 for every n-gram of every order, a token and a relative at a time."""
    split = [[token.split("/") for token in line.split()] for line in sentences]
    forms = {(token[0], token[1]) for line in split for token in line if len(token) == 3}
    apart = {lemma: distances_from(lemma, edges) for _, lemma in forms}
    r = {
        lemma: sum(0 < found.get(other, math.inf) <= max_distance for _, other in forms)
        for lemma, found in apart.items()
    }
    counts = Counter()
    for line in split:
        words = ["<s>", *(token[0] for token in line)]
        for at, token in enumerate([*line, ["</s>"]], 1):
            shares = [(token[0], 1 / distance)]
            if len(token) == 3 and r[token[1]]:
                shares = [
                    (word, alpha(token[1], lemma) / (distance * r[lemma]))
                    for word, lemma in forms
                    if apart[lemma].get(token[1]) == distance
                ]
            for word, share in shares:
                for first in range(max(at - order + 1, 0), at + 1):
                    counts[*words[first:at], word] += share
    return counts


def literal_witten_bell(counts, vocabulary_size):
    followers = defaultdict(dict)
    for ngram, count in counts.items():
        followers[ngram[:-1]][ngram[-1]] = count

    def probability(history, word):
        lower = probability(history[1:], word) if history else 1 / (vocabulary_size - 1)
        seen = followers[history]
        if not seen:
            return lower
        return (seen.get(word, 0) + len(seen) * lower) / (sum(seen.values()) + len(seen))

    return probability


def listed_counts(counted, vocabulary):
    """The n-grams with a count, spelt out."""
    trie, counts = counted
    return {
        tuple(vocabulary.words[word] for word in row): count
        for order in range(1, trie.order + 1)
        for row, count in zip(
            trie.rows(order), counts.mean[slice(*trie.nodes_of(order))], strict=True
        )
        if count > 0
    }


def distribution(model, history):
    """P(word | <s> history) for every word but `<s>`."""
    scorer = model.scorer()
    state = np.array([scorer.start])
    for word in model.vocabulary.ids(history):
        _, state = scorer.advance(state, np.array([word]))
    words = [word for word in model.vocabulary.words if word != "<s>"]
    log10_probs, _ = scorer.advance(state.repeat(len(words)), model.vocabulary.ids(words))
    return dict(zip(words, 10**log10_probs, strict=True))
