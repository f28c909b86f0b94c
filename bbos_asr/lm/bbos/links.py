"""Where a text's tokens and a vocabulary's words stand in an ontology."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from bbos_asr.annotate.treebank import Column, Treebank
from bbos_asr.arrays.sorting import rank_pairs
from bbos_asr.errors import InputError
from bbos_asr.kernel import Ints
from bbos_asr.lm.bbos.ontology import ADJECTIVE, ADVERB, ANY, NONE, NOUN, VERB, Ontology, key_of
from bbos_asr.lm.bbos.ontology_files import OntologySource, load_ontology
from bbos_asr.lm.corpus import Corpus, choose_vocabulary
from bbos_asr.lm.treebank_corpus import corpus_of
from bbos_asr.lm.vocabulary import BOS, EOS, RESERVED, Vocabulary

log = logging.getLogger(__name__)

_PART_OF_UPOS = {"NOUN": NOUN, "PROPN": NOUN, "VERB": VERB, "ADJ": ADJECTIVE, "ADV": ADVERB}
_PART_OF_TAG = {"NN": NOUN, "VB": VERB, "JJ": ADJECTIVE, "RB": ADVERB}
_BASE_TAGS = {NOUN: "NN", VERB: "VB", ADJECTIVE: "JJ", ADVERB: "RB"}
# For words that no tagger has seen: a tag, its ending, and what the lemma may have instead.
_INFLECTIONS = [
    ("NNS", "s", ""), ("NNS", "es", ""), ("NNS", "ies", "y"), ("NNS", "men", "man"),
    ("NN+POS", "'s", ""),
    ("VBZ", "s", ""), ("VBZ", "es", ""), ("VBZ", "ies", "y"),
    ("VBD", "ed", "e"), ("VBD", "ed", ""), ("VBG", "ing", "e"), ("VBG", "ing", ""),
    ("JJR", "er", "e"), ("JJR", "er", ""), ("JJS", "est", "e"), ("JJS", "est", ""),
]  # fmt: skip
_IRREGULAR_TAGS = {NOUN: "NNS", VERB: "VBD", ADJECTIVE: "JJR", ADVERB: "RBR"}
_NO_TAG = "_"


class CoverageError(InputError):
    """The ontology has almost none of the text's words."""


@dataclass(frozen=True, eq=False)
class OntologyLinks:
    """A corpus whose words have readings: a tag, and a lexeme or `NONE`. Every word has one."""

    corpus: Corpus
    ontology: Ontology
    word: Ints  # per reading
    tag: Column
    lexeme: Ints
    count: Ints  # 0 for the readings guessed for words that the text never showed
    reading_of_token: Ints  # for each token of the corpus but `<s>` and `</s>`

    @property
    def vocabulary(self) -> Vocabulary:
        return self.corpus.vocabulary

    def commonest_readings(self) -> Ints:
        """For each word id, its commonest reading under its commonest tag."""
        tagged = rank_pairs(self.word, self.tag.ids).rank
        of_tag = np.bincount(tagged, self.count)[tagged]
        order = np.lexsort((-self.count, -of_tag, self.word))
        return order[np.searchsorted(self.word[order], np.arange(len(self.vocabulary)))]

    def shuffled(self, seed: int) -> OntologyLinks:
        """The control: words swap lexemes at random, within their part of speech.

        Tags stay. Each lexeme keeps its number of forms, so bins are as large as before.
        """
        random = np.random.default_rng(seed)
        _, lexemes, form = rank_pairs(self.word, self.lexeme)
        parts = self.ontology.part[lexemes]
        for part in range(ANY + 1):
            lexemes[parts == part] = random.permutation(lexemes[parts == part])
        return replace(self, lexeme=np.where(form == NONE, form, lexemes[form]))


def link(
    treebank: Treebank,
    vocabulary: Vocabulary | None = None,
    ontology: OntologySource = None,
    shuffle_seed: int | None = None,
) -> OntologyLinks:
    """Find each token's lexeme. Raises `CoverageError` if hardly any has one.

    The default vocabulary is the text's words, and those of the user's own ontology.
    """
    ontology = load_ontology(ontology)
    corpus = corpus_of(treebank, vocabulary or _all_words(treebank, ontology))
    words = corpus.vocabulary.words
    tags = treebank.feats if treebank.xpos.values == [_NO_TAG] else treebank.xpos
    is_word = (corpus.tokens != BOS) & (corpus.tokens != EOS)
    spelt = rank_pairs(corpus.tokens[is_word], treebank.lemma.ids)
    tagged = rank_pairs(treebank.upos.ids, tags.ids)
    found = rank_pairs(spelt.rank, tagged.rank)

    analyses = []  # the tag and part of speech of each pair of tags
    for upos_id, tag_id in zip(tagged.major.tolist(), tagged.minor.tolist(), strict=True):
        upos, tag = treebank.upos.values[upos_id], tags.values[tag_id]
        part = _PART_OF_TAG.get(tag[:2]) if upos == _NO_TAG else _PART_OF_UPOS.get(upos)
        analyses.append((tag if tags is treebank.xpos else f"{upos}|{tag}", part))
    keys, lemmas = list(map(key_of, words)), list(map(key_of, treebank.lemma.values))
    finder = _Finder(ontology)
    readings = [
        (word, tag, finder.lexeme(keys[word], lemmas[lemma], part) if word > EOS else NONE)
        for word, lemma, analysis in zip(
            spelt.major[found.major].tolist(),
            spelt.minor[found.major].tolist(),
            found.minor.tolist(),
            strict=True,
        )
        for tag, part in [analyses[analysis]]
    ]
    for word in np.flatnonzero(np.bincount(spelt.major, minlength=len(words)) == 0).tolist():
        guesses = list(finder.guesses(keys[word])) if word > EOS else []
        readings += [(word, *guess) for guess in guesses or [(_NO_TAG, NONE)]]
    word_ids, tag_names, lexemes = zip(*readings, strict=True)
    links = OntologyLinks(
        corpus,
        ontology,
        np.array(word_ids, np.int32),
        Column.of(np.arange(len(readings)), tag_names),
        np.array(lexemes, np.int32),
        np.bincount(found.rank, minlength=len(readings)),
        found.rank,
    )
    _check_coverage(links)
    return links if shuffle_seed is None else links.shuffled(shuffle_seed)


class _Finder:
    """A user's own lexeme comes before WordNet's."""

    def __init__(self, ontology: Ontology) -> None:
        self._index = ontology.index
        lexemes = ontology.irregular_lexeme.tolist()
        keys = zip(ontology.irregular_forms, ontology.part[lexemes].tolist(), strict=True)
        self._irregular = dict(zip(keys, lexemes, strict=True))

    def lexeme(self, form: str, lemma: str, part: int | None) -> int:
        for key in ((form, ANY), (lemma, ANY), (lemma, part), (form, part)):
            if key in self._index:
                return self._index[key]
        if lemma != _NO_TAG or part is None:
            return NONE
        return next((lexeme for _, lexeme in self._inflections(form, part)), NONE)

    def guesses(self, form: str) -> Iterator[tuple[str, int]]:
        """Tags and lexemes, by the word's spelling alone."""
        if (form, ANY) in self._index:
            yield _NO_TAG, self._index[form, ANY]
            return
        for part, tag in _BASE_TAGS.items():
            if (form, part) in self._index:
                yield tag, self._index[form, part]
            yield from self._inflections(form, part)

    def _inflections(self, form: str, part: int) -> Iterator[tuple[str, int]]:
        if (form, part) in self._irregular:
            is_participle = part == VERB and form.endswith("ing")
            yield "VBG" if is_participle else _IRREGULAR_TAGS[part], self._irregular[form, part]
            return
        for tag, ending, instead in _INFLECTIONS:
            if form.endswith(ending) and _PART_OF_TAG[tag[:2]] == part:
                lemma = form.removesuffix(ending) + instead
                for key in ((lemma, ANY if part == NOUN else part), (lemma, part)):
                    if key in self._index:
                        yield tag, self._index[key]
                        return


def _all_words(treebank: Treebank, ontology: Ontology) -> Vocabulary:
    """The text's words and the user's ontology's, in the letter case of the text."""
    forms = [form for form in treebank.form.values if form.lower() not in RESERVED]
    known, letters = set(map(key_of, forms)), "".join(f for f in forms if f[0] not in "<[")
    recase = str.upper if letters.isupper() else str.lower if letters.islower() else str
    own = (ontology.lemmas[i] for i in np.flatnonzero(ontology.part == ANY).tolist())
    new = [
        recase(lemma)
        for lemma in own
        if key_of(lemma) not in known and lemma.lower() not in RESERVED and lemma.isprintable()
    ]
    return choose_vocabulary(Vocabulary([*treebank.form.values, *new]))


def _check_coverage(links: OntologyLinks) -> None:
    ontology, linked = links.ontology, links.lexeme != NONE
    in_vocabulary = len(np.unique(links.word[linked]))
    in_text = len(np.unique(links.word[linked & (links.count > 0)]))
    few = min(0.01 * len(ontology), 0.02 * len(np.unique(links.word[links.count > 0])))
    found = (
        f"{ontology.name} has {len(ontology):,} entries, which cover {in_vocabulary:,} words of "
        f"the vocabulary and {in_text:,} of the text"
    )
    if in_text == 0 or in_vocabulary < max(few, 2):
        raise CoverageError(
            f"the ontology shares almost no words with the vocabulary: {found}. Give --ontology "
            "one in the text's language and spelling; WordNet also needs part-of-speech tags."
        )
    if in_text < few:
        log.warning("the ontology shares almost no words with the text: %s.", found)
    else:
        log.info("%s.", found)
