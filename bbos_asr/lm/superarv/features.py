"""A SuperARV's lexical features, from a word's morphology and its place in the parse."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from bbos_asr.annotate.treebank import Column
from bbos_asr.kernel import Ints, Mask
from bbos_asr.lm.superarv.roles import Roles, is_one_of, relabel

_MASS_NOUN_BARE_SHARE = 0.25


def _first_true(**cases: Mask) -> Column:
    """For each token, the name of the first case that holds, or nothing."""
    ids = np.select(list(cases.values()), list(np.arange(len(cases), dtype=np.int8)), len(cases))
    return Column.of(ids, [*cases, ""])


def _morphology(*names: str) -> Callable[[Roles], Column]:
    def value(feats: str) -> str:
        found = dict(feature.partition("=")[::2] for feature in feats.split("|"))
        return "-".join(found[name].lower() for name in names if name in found)

    return lambda roles: relabel(roles.treebank.feats, value)


def _is_verb(roles: Roles) -> Mask:
    return is_one_of(roles.treebank.upos, "VERB AUX")


def _clause(roles: Roles) -> Ints:
    """The head of a verb's clause: an auxiliary's governor, and otherwise the verb itself."""
    return np.where(is_one_of(roles.label, "aux auxpass cop"), roles.governor, roles.position)


def _subject(roles: Roles) -> Ints:
    return roles.first_dependent(is_one_of(roles.label, "subj subjpass"))[_clause(roles)]


def _is_inverted(roles: Roles) -> Mask:
    return _is_verb(roles) & (_subject(roles) > roles.position)


def _follows_wh_word(roles: Roles) -> Mask:
    """Whether a word governs a phrase to its left that opens with WHAT, WHICH, HOW or the like."""
    treebank = roles.treebank
    by_tag = np.array([tag.startswith("W") for tag in treebank.xpos.values])[treebank.xpos.ids]
    is_wh = by_tag | is_one_of(_morphology("PronType")(roles), "int int,rel")
    is_wh |= roles.governs(is_wh & is_one_of(roles.label, "det poss advmod")) & ~_is_verb(roles)
    return roles.governs(is_wh & (roles.position < roles.governor))


def _voice(roles: Roles) -> Column:
    is_passive = roles.governs(is_one_of(roles.label, "auxpass subjpass agent"))[_clause(roles)]
    return _first_true(passive=_is_verb(roles) & is_passive, active=_is_verb(roles))


def _mood(roles: Roles) -> Column:
    clause, is_verb, is_inverted = _clause(roles), _is_verb(roles), _is_inverted(roles)
    is_wh = is_verb & _follows_wh_word(roles)[clause]
    is_main = is_verb & (roles.governor == roles.position)[clause]
    has_auxiliary = is_one_of(roles.treebank.upos, "AUX")
    asks = np.zeros(len(clause), np.bool_)
    asks[clause[is_inverted & has_auxiliary]] = True
    is_bare = is_one_of(_morphology("VerbForm")(roles), "inf") & (_subject(roles) < 0)
    return _first_true(
        relative=is_verb & is_one_of(roles.label, "relcl")[clause],
        whquestion=is_wh & (is_main | asks[clause]),
        question=is_verb & asks[clause],
        imperative=(is_main & is_bare) | is_one_of(_morphology("Mood")(roles), "imp"),
    )


def _gap(roles: Roles) -> Column:
    """A complement that belongs after the word stands before it, or is left unsaid."""
    is_object = is_one_of(roles.label, "obj pobj pred")
    is_fronted = roles.governs(is_object & (roles.position < roles.governor))
    has_filler = roles.governs(is_object | is_one_of(roles.label, "ccomp xcomp"))
    is_unsaid = is_one_of(roles.label, "relcl") & ~has_filler & ~_follows_wh_word(roles)
    return _first_true(yes=(is_fronted | is_unsaid)[_clause(roles)])


def _behaviour(roles: Roles) -> Column:
    """A mass noun is one that the corpus often shows singular and bare, as a phrase's head."""
    is_noun = is_one_of(roles.treebank.upos, "NOUN")
    is_head = is_noun & ~is_one_of(roles.label, "compound conj")
    is_bare = is_head & ~roles.governs(is_one_of(roles.label, "det poss nummod"))
    is_bare &= ~is_one_of(_morphology("Number")(roles), "plur")
    lemmas = roles.lemma.ids
    share = np.bincount(lemmas, is_bare) / (np.bincount(lemmas, is_head) + 1)
    return _first_true(mass=is_noun & (share >= _MASS_NOUN_BARE_SHARE)[lemmas], count=is_noun)


FEATURES: dict[str, Callable[[Roles], Column]] = {
    "agreement": _morphology("Person", "Number"),
    "case": _morphology("Case"),
    "verb-type": _morphology("VerbForm", "Tense"),
    "type": _morphology("PronType", "Definite", "Reflex"),
    "behaviour": _behaviour,
    "voice": _voice,
    "inversion": lambda roles: _first_true(yes=_is_inverted(roles)),
    "gap": _gap,
    "mood": _mood,
}
