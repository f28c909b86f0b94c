"""What every reader makes of a file, and the checks that turn it into `Lattices`."""

from __future__ import annotations

import logging
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bbos_asr.decode.lattice.lattices import FINAL, Arcs, Lattices
from bbos_asr.decode.lattice.origin import Origin
from bbos_asr.decode.lattice.symbol_table import SymbolTable
from bbos_asr.decode.lattice.topology import END, sort_arcs
from bbos_asr.errors import InputError
from bbos_asr.io.files import split_words
from bbos_asr.kernel import Ints

log = logging.getLogger(__name__)

BATCH_ARCS = 1 << 15
MAX_LATTICE_BYTES = 1 << 29
MAX_COST = 1e30
TOO_LARGE = f"one lattice may take {MAX_LATTICE_BYTES >> 20} MiB. Prune it, or cut the recording."

_SUFFIXES = re.compile(r"(?<=.)(\.(lat|lattice|slf|htk|txt|pt|gz|bz2|xz|zst))+$", re.IGNORECASE)


def utterance_id(name: str) -> str:
    """`name` as one word, since a blank would end the id in Kaldi's text files."""
    return "_".join(split_words(name)) or "_"


def file_id(path: str) -> str:
    """A file's name without the suffixes that tell its format and compression."""
    return utterance_id(_SUFFIXES.sub("", Path(path).name))


@dataclass(frozen=True)
class UnsortedLattices:
    """Arcs in any order. Nodes are numbered from 0 without large gaps, across all the lattices."""

    ids: list[str]
    start: Ints
    source: Ints
    target: Ints
    arcs: Arcs
    alignment: Ints
    spellings: list[str] | None = None
    """What `arcs.word` indexes, or None if it holds the recogniser's labels."""

    def checked(self, table: SymbolTable, origin: Origin) -> Lattices:
        passable = np.ones(len(self.arcs), np.bool_)
        for cost in self.arcs.costs.values():
            passable &= ~(cost > MAX_COST)
        source, target, arcs = self.source, self.target, self.arcs
        if not passable.all():
            source, target, arcs = source[passable], target[passable], arcs[passable]
        layout = sort_arcs(self.start, source, np.where(arcs.word == FINAL, END, target))
        if layout.cyclic.any():
            raise InputError(
                f"lattice {self.ids[layout.cyclic.argmax()]} has a cycle, so its paths never end. "
                "Give lattices from a decoder, not a grammar.",
                origin.path,
            )
        if self.spellings is None:
            word, words, labels = table.from_labels(arcs.word, origin.path)
        else:
            word, words, labels = table.from_spellings(arcs.word, self.spellings)
        arcs = replace(arcs, word=word).in_layout(layout)
        alignment = np.ascontiguousarray(self.alignment, np.int32)
        lattices = Lattices(self.ids, *layout.graph, arcs, words, labels, alignment, origin)
        for name, cost in arcs.costs.items():
            if not (sound := cost >= -MAX_COST).all():
                owner = np.searchsorted(lattices.arc_offsets, sound.argmin(), "right") - 1
                raise InputError(
                    f"{self.ids[owner]} has {cost[sound.argmin()]} among its {name} costs. "
                    "Decode it again.",
                    origin.path,
                )
        for index in np.flatnonzero(layout.pathless):
            log.warning("%s has no complete path, so its hypothesis is empty.", self.ids[index])
        return lattices
