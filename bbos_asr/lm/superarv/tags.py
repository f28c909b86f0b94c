"""SuperARVs: category, features, roles and the order of modifiees, as one tag a word."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from bbos_asr.annotate.treebank import Column, Treebank
from bbos_asr.errors import InputError
from bbos_asr.kernel import Ints
from bbos_asr.lm.superarv.features import FEATURES
from bbos_asr.lm.superarv.roles import MAX_NEEDS, Roles, relabel

PARTS = (
    "governor",
    "right-needs",
    "left-needs",
    "selected-phrases",
    "need-labels",
    "governor-label",
    *FEATURES,
    "governor-category",
    "need-categories",
    "order",
)
"""What a tag may hold besides its category."""

DEFAULT_PARTS = ("governor", "type", "voice", "inversion")
_GROUPS = {"default": DEFAULT_PARTS, "all": PARTS, "none": (), "features": tuple(FEATURES)}
_NEEDS = [f"Need{number + 1}" for number in range(MAX_NEEDS)]

Tag = tuple[tuple[str, str], ...]
"""(field, value) pairs from the category on. A coarser tag is a prefix of a finer one."""


class Tagging(NamedTuple):
    ids: Ints  # for each token of the treebank
    tags: list[Tag]


def choose_parts(names: str | Collection[str]) -> frozenset[str]:
    """Parts from names such as `default,mood` or `all,no-order`, read from left to right."""
    chosen: set[str] = set()
    for name in map(str.strip, names.split(",") if isinstance(names, str) else names):
        bare = name.removeprefix("no-")
        if bare not in (*PARTS, *_GROUPS):
            known = ", ".join([*_GROUPS, *PARTS])
            raise InputError(f"a tag has no part called {name!r}. Choose among {known}.")
        parts = set(_GROUPS.get(bare, [bare]))
        chosen = chosen | parts if name == bare else chosen - parts
    return frozenset(chosen)


def extract_tags(treebank: Treebank, parts: Collection[str], min_count: int = 1) -> Tagging:
    """Tag each token. A tag seen under `min_count` times sheds fields, from the last one on."""
    ids: Ints = np.zeros(treebank.tokens, np.int32)
    tags: list[Tag] = [()]
    for field, column in _fields(Roles(treebank), parts):
        width = len(column.values)
        pairs = ids.astype(np.int64) * width + column.ids
        is_used = np.bincount(pairs) > 0
        ids = (np.cumsum(is_used, dtype=np.int32) - 1)[pairs]
        tags = [
            tags[pair // width] + ((field, column.values[pair % width]),)
            for pair in np.flatnonzero(is_used).tolist()
        ]
    coarser = _back_off(tags, np.bincount(ids).tolist(), min_count)
    kept = sorted(set(coarser))
    index = {tag: number for number, tag in enumerate(kept)}
    return Tagging(np.array([index[tag] for tag in coarser], np.int32)[ids], kept)


def describe(tag: Tag) -> str:
    """Category, features, roles and order, with tabs between them."""
    fields = dict(tag)
    features = " ".join(f"{name}={fields[name]}" for name in FEATURES if fields.get(name))
    roles = (
        (role, "".join(fields.get(role + part, "") for part in (" label", "", " category")))
        for role in ("G", *_NEEDS)
    )
    filled = " ".join(f"{role}={value}" for role, value in roles if value)
    return "\t".join([fields["category"], features, filled, fields.get("order", "")])


def _back_off(tags: list[Tag], counts: list[int], min_count: int) -> list[Tag]:
    for length in range(len(tags[0]), 1, -1):
        totals: Counter[Tag] = Counter()
        for tag, count in zip(tags, counts, strict=True):
            totals[tag] += count
        tags = [tag[: length - 1] if totals[tag] < min_count else tag for tag in tags]
    return tags


def _fields(roles: Roles, parts: Collection[str]) -> Iterator[tuple[str, Column]]:
    """Each field's value for each token, those that say most about the next word first."""
    treebank = roles.treebank
    yield "category", treebank.upos if treebank.xpos.values == ["_"] else treebank.xpos
    left, right = "left-needs" in parts, "right-needs" in parts
    needs: dict[str, Ints] = {}
    if left or right:
        fillers = roles.needs(left=left, right=right, by_statistics="selected-phrases" in parts)
        needs = dict(zip(_NEEDS, fillers, strict=True))
    modifiees = ({"G": roles.governor} if "governor" in parts else {}) | needs
    for role, modifiee in modifiees.items():
        side = np.where(modifiee < 0, 3, np.sign(modifiee - roles.position) + 1)
        yield role, Column(side, ["←", "·", "→", ""])
        if role != "G" and "need-labels" in parts:
            yield f"{role} label", _of_modifiee(roles.label, modifiee)
    if "governor-label" in parts:
        yield "G label", roles.label
    yield from ((name, feature(roles)) for name, feature in FEATURES.items() if name in parts)
    category = relabel(treebank.upos, str.lower)
    if "governor-category" in parts:
        yield "G category", _of_modifiee(relabel(category, "({})".format), roles.governor)
    if "need-categories" in parts:
        for role, modifiee in needs.items():
            yield f"{role} category", _of_modifiee(relabel(category, "({})".format), modifiee)
    if "order" in parts:
        yield "order", _order(roles.position, {"G": roles.governor} | needs)


def _of_modifiee(column: Column, modifiee: Ints) -> Column:
    ids = np.where(modifiee < 0, len(column.values), column.ids[modifiee])
    return Column(ids, [*column.values, ""])


def _order(position: Ints, modifiees: dict[str, Ints]) -> Column:
    """Where the word and its modifiees stand, such as `Need1<word=G<Need2`."""
    places = {"word": position} | modifiees
    code = np.zeros(len(position), np.int32)
    for place in places.values():
        rank = sum(((other >= 0) & (other < place)).astype(np.int32) for other in places.values())
        code = code * (len(places) + 1) + np.where(place < 0, len(places), rank)
    _, examples, ids = np.unique(code, return_index=True, return_inverse=True)

    def spell(token: int) -> str:
        at = {name: place[token] for name, place in places.items() if place[token] >= 0}
        spots = sorted(set(at.values()))
        return "<".join("=".join(name for name in at if at[name] == spot) for spot in spots)

    return Column(ids, [spell(token) for token in examples])
