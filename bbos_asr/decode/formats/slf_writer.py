"""Writes HTK's Standard Lattice Format, with words on links and natural logs."""

from __future__ import annotations

import re

import numpy as np

from bbos_asr.arrays.ragged import owners
from bbos_asr.decode.formats.columns import TextColumn
from bbos_asr.decode.lattice.lattices import ACOUSTIC, GRAPH, LM, Lattices
from bbos_asr.decode.lattice.weights import default_weights
from bbos_asr.decode.search.paths import start_frames
from bbos_asr.errors import InputError

_MAX_NAME_BYTES = 200


def slf_name(utterance: str) -> str:
    """A file name that stays inside its folder and is not hidden."""
    name = re.sub(r"[/\\%]|^\.|\.(?=[a-zA-Z]\w*$)", lambda m: f"%{ord(m[0]):02X}", utterance)
    if len(name.encode()) > _MAX_NAME_BYTES:
        raise InputError(f"the id {utterance[:40]}... is too long for a file name. Shorten it.")
    return f"{name}.lat.gz"


def encode_slf(lattices: Lattices) -> list[bytes]:
    """The text of each lattice's file. Nodes have no times unless the frame shift is known."""
    arcs, first_node, first_arc = lattices.arcs, lattices.first_node, lattices.arc_offsets
    number = np.arange(first_node[-1]) - first_node[owners(first_node)]
    node = TextColumn.of_numbers(number)
    times: list[TextColumn | str] = []
    if (frame_shift := lattices.origin.frame_shift) is not None:
        times = ["\tt=", TextColumn.of_numbers(start_frames(lattices) * frame_shift, 4)]
    nodes = TextColumn.join("I=", node, *times, "\n").runs(first_node[:-1], first_node[1:])

    words = TextColumn.of(["!NULL", *map(_escaped, lattices.words[1:])])[np.maximum(arcs.word, 0)]
    link = TextColumn.of_numbers(np.arange(len(arcs)) - first_arc[owners(first_arc)])
    columns: list[TextColumn | str] = ["J=", link, "\tS=", node[lattices.source]]
    columns += ["\tE=", node[lattices.target], "\tW=", words]
    names = (
        {"a": ACOUSTIC, "l": LM, "r": GRAPH} if LM in arcs.costs else {"a": ACOUSTIC, "l": GRAPH}
    )
    for field, name in names.items():
        columns += [f"\t{field}=", TextColumn.of_numbers(-arcs.costs[name], 5)]
    links = TextColumn.join(*columns, "\n").runs(first_arc[:-1], first_arc[1:])

    weights = default_weights(lattices.origin)
    weight, penalty = weights.lm_weight, weights.word_penalty
    scales = f"lmscale={weight:g} prscale={weight or 1:g} wdpenalty={0 - weight * penalty:g}"
    sizes = zip(lattices.ids, np.diff(first_node), np.diff(first_arc), strict=True)
    return [
        f"VERSION=1.0\nUTTERANCE={_escaped(name)}\n{scales}\nN={num_nodes} L={num_links}\n".encode()
        + nodes.piece(i)
        + links.piece(i)
        for i, (name, num_nodes, num_links) in enumerate(sizes)
    ]


def _escaped(word: str) -> str:
    return re.sub(r"""^['"]|\\""", r"\\\g<0>", word)
