"""Kaldi lattices as text: compact or not, with words or their ids."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bbos_asr.arrays.ragged import offsets, owners
from bbos_asr.decode.formats.columns import TextColumn
from bbos_asr.decode.formats.unsorted import UnsortedLattices
from bbos_asr.decode.lattice.lattices import ACOUSTIC, FINAL, GRAPH, Arcs, Lattices
from bbos_asr.decode.lattice.topology import numbered_nodes
from bbos_asr.errors import InputError
from bbos_asr.kernel import Floats, Ints, Mask

_EXPECTED = (
    "expected `from to word graph,acoustic,ids` or `state graph,acoustic,ids`. "
    "If the file is cut short or damaged, create it again."
)


@dataclass(frozen=True)
class TextLattice:
    text: bytes
    """The lines after the key."""
    first_line: int
    closed: bool
    """Whether a blank line follows."""


def parse_text(
    ids: list[str], lattices: list[TextLattice], path: str, by_words: bool
) -> UnsortedLattices:
    """`by_words` says that labels are words even if they all look like numbers."""
    texts = [lattice.text + b"\n" for lattice in lattices]
    first_line = offsets([text.count(b"\n") for text in texts])
    fields, line_of_field = TextColumn.split(b"".join(texts))
    line, first, count = np.unique(line_of_field, return_index=True, return_counts=True)
    owner = np.searchsorted(first_line, line, "right") - 1

    def check(sound: Mask) -> None:
        if not sound.all():
            row = sound.argmin()
            number = lattices[owner[row]].first_line + line[row] - first_line[owner[row]]
            raise InputError(f"in lattice {ids[owner[row]]}, {_EXPECTED}", path, int(number))

    last = fields[first + count - 1]
    graph, rest, has_comma = last.cut(",")
    weighted = (count == 2) | (count == 5) | ((count == 4) & has_comma)
    acoustic, id_lists, _ = rest.cut(",")
    costs: dict[str, Floats] = {
        ACOUSTIC: np.where(weighted, acoustic.numbers(), 0.0),
        GRAPH: np.where(weighted, graph.numbers(), 0.0),
    }
    is_arc, has_input = count > 2, count - weighted == 4
    source, target = fields[first].naturals(), fields[first + is_arc].naturals()
    check((count <= 5) & (source >= 0) & (target >= 0))
    check(~np.isnan(costs[ACOUSTIC]) & ~np.isnan(costs[GRAPH]))

    frames, alignment = _id_lists(id_lists.blank_where(~weighted | has_input))
    check(np.bincount(owners(offsets(frames)), alignment < 0, len(line)) == 0)
    inputs = np.where(has_input, fields[first + 2 * has_input].naturals(), 0)
    check(inputs >= 0)
    first_frame = np.where(has_input, len(alignment) + np.arange(len(line)), offsets(frames)[:-1])

    labels, spellings = fields[(first + 2 + has_input)[is_arc]], None
    word = np.full(len(line), FINAL)
    word[is_arc] = labels.naturals()
    if by_words or (word[is_arc] < 0).any():
        word[is_arc], spellings = labels.distinct(path)

    source, target, start = numbered_nodes(len(ids), owner, source, target)
    present, first_row = np.unique(owner, return_index=True)
    start[present] = source[first_row]
    is_open = np.array([not lattice.closed for lattice in lattices])
    if is_open.any():
        dead_ends = np.bincount(owner, ~np.isin(target, source), len(ids)) + ~np.isin(start, source)
        if (cut := is_open & (dead_ends > 0)).any():
            raise InputError(
                f"the archive is cut short in {ids[cut.argmax()]}. Create it again.", path
            )
    arcs = Arcs(word, costs, frames + (inputs > 0), first_frame)
    return UnsortedLattices(
        ids, start, source, target, arcs, np.append(alignment, inputs), spellings
    )


def _id_lists(lists: TextColumn) -> tuple[Ints, Ints]:
    """The length of each list such as `2_1_1`, and all their items."""
    joined = TextColumn.join(lists, "\n").text.tobytes().replace(b"_", b" ")
    items, row = TextColumn.split(joined)
    return np.bincount(row, minlength=len(lists)), items.naturals()


def encode_text(lattices: Lattices, compact: bool) -> list[bytes]:
    """Each lattice's lines, from the end of its key to the blank line after it."""
    arcs, first_arc = lattices.arcs, lattices.arc_offsets
    start, is_final = lattices.start[owners(first_arc)], arcs.word == FINAL
    first_id = offsets(arcs.frames)
    ids = TextColumn.of_numbers(lattices.frame_ids())
    label = TextColumn.of_numbers(lattices.labels[arcs.word])
    weight: list[TextColumn | str] = [TextColumn.of_numbers(arcs.graph_cost, 5), ","]
    weight.append(TextColumn.of_numbers(arcs.costs[ACOUSTIC], 5))
    if compact:
        weight += [",", ids.runs(first_id[:-1], first_id[1:], "_")]
    else:
        inputs = np.append(lattices.alignment, 0)[np.where(arcs.frames > 0, arcs.first_frame, -1)]
        label = TextColumn.join(TextColumn.of_numbers(inputs), "\t", label)
    middle = TextColumn.join(TextColumn.of_numbers(lattices.target - start), "\t", label, "\t")
    source = TextColumn.of_numbers(lattices.source - start)
    lines = TextColumn.join(source, "\t", middle.blank_where(is_final), *weight, "\n")
    whole = lines.runs(first_arc[:-1], first_arc[1:])
    return [b"\n" + whole.piece(i) + b"\n" for i in range(len(lattices))]
