"""Notices, before any work is done, that lattices, words.txt and models do not belong together."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain

import numpy as np

from bbos_asr.decode.lattice.fillers import fillers
from bbos_asr.decode.lattice.lattices import Lattices
from bbos_asr.decode.lattice.weights import Weights
from bbos_asr.decode.rescoring.expansion import expand
from bbos_asr.decode.rescoring.lm_product import LmProduct, Term
from bbos_asr.decode.rescoring.old_lm_check import check_old_lm
from bbos_asr.decode.rescoring.rescorer import Rescorer
from bbos_asr.decode.search.paths import best_paths
from bbos_asr.errors import InputError
from bbos_asr.kernel import Floats
from bbos_asr.lm.subwords import check_same_units
from bbos_asr.lm.vocabulary import UNK, Vocabulary
from bbos_asr.score.conventions import words_parted_by_case

_ENOUGH_WORDS = 50
_LARGE_VOCABULARY = 1000
_CASES: dict[str, Callable[[str], str]] = {"upper": str.upper, "lower": str.lower}


def checked(
    batches: Iterable[Lattices], rescorer: Rescorer, weights: Weights
) -> Iterator[Lattices]:
    """The same batches, once the first few have passed `check_fit`."""
    batches = iter(batches)
    first = next(batches)
    looked_at = [first]

    def more() -> Iterator[Lattices]:
        for batch in batches:
            looked_at.append(batch)
            yield batch

    check_fit(first, rescorer, weights, more())
    return chain(looked_at, batches)


def check_fit(
    lattices: Lattices, rescorer: Rescorer, weights: Weights, more: Iterable[Lattices] = ()
) -> None:
    """Judge by the first pass's best paths, which should read as ordinary sentences.

    A few of `more`, the batches that follow, are looked at if the old LM is in doubt.
    """
    terms = [term for stage in rescorer.model_stages for term in stage.terms(lattices, weights)]
    if not terms:
        return
    sample = best_paths(lattices, weights.cost(lattices.arcs)).as_lists()
    word = sample.arcs.word[sample.arcs.word > 0]
    word = word[~fillers(lattices.words)[word]]
    said = [lattices.words[each] for each in np.unique(word).tolist()]
    sources = [each for each in (rescorer.old_lm, *rescorer.lms) if each is not None]
    for term, source in zip(terms, sources, strict=True):
        is_old = term.column is None
        name = source if not hasattr(source, "vocabulary") else "the old LM" if is_old else "the LM"
        _check_case(lattices.words[1:], term.model.vocabulary, str(name))
        check_same_units(term.model.vocabulary, said, str(name))
        known = (term.word_ids[word] >= UNK if is_old else term.word_ids[word] > UNK).sum()
        if len(word) >= _ENOUGH_WORDS and known < (0.8 if is_old else 0.02) * len(word):
            raise InputError(
                f"{name} has only {known} of the first pass's {len(word)} best words. "
                + (
                    "Give the --old-lm and the words.txt that decoded these lattices."
                    if is_old
                    else "Check that it is for this language, and that words.txt is the decoder's."
                ),
                lattices.origin.path,
            )
    if len(word) >= _ENOUGH_WORDS and lattices.origin.format in ("kaldi", "k2"):
        _check_symbols(sample, terms[0], is_old=terms[0].column is None)
    check_old_lm(lattices, rescorer, weights, more)


def check_references(
    lattices: Lattices, references: Mapping[str, Sequence[str]], option: str
) -> None:
    if lattices.arcs.written is not None:  # both sides are then normalised
        return
    said = {word for name in lattices.ids for word in references.get(name, ())}
    if parted := words_parted_by_case(said, set(lattices.words)):
        raise InputError(
            f"the references and the lattices differ in letter case, as in {min(parted)}. "
            f"Give {option} in the lattices' letter case.",
            lattices.origin.path,
        )


def _check_case(words: Sequence[str], vocabulary: Vocabulary, name: str) -> None:
    known = sum(word in vocabulary for word in words)
    for case, fold in _CASES.items():
        if 2 * known < len(words) and sum(fold(w) in vocabulary for w in words) > 4 * known:
            example = next(w for w in words if w not in vocabulary and fold(w) in vocabulary)
            raise InputError(
                f"{name} is in {case} case ({fold(example)}) and the hypotheses are not "
                f"({example}). Train it on text in the recogniser's letter case."
            )


def _check_symbols(sample: Lattices, term: Term, is_old: bool) -> None:
    """Another graph's table spells every id, but as words that follow each other at random."""
    product = LmProduct([term])
    taken = expand(sample, product, np.zeros(len(sample.arcs)))
    cost: Floats = product.costs[0].values[taken.transition]
    word = sample.arcs.word[taken.arc]
    known = cost[(word > 0) & (term.word_ids[word] > UNK)]
    size = len(term.model.vocabulary)
    if len(known) < _ENOUGH_WORDS or size < _LARGE_VOCABULARY:
        return
    if known.mean() > math.log(size) + (0 if is_old else 1):  # a new model may be a poor one
        start = " ".join(sample.words[each] for each in word[np.argsort(taken.arc)] if each > 0)
        raise InputError(
            f'the best paths are less likely than words drawn at random ("{start[:60]}..."), so '
            "words.txt is not theirs. Give the words.txt of the graph that decoded them.",
            sample.origin.path,
        )
