"""N-best lists as folders of Kaldi-style files: ESPnet's, and those of `nbest-to-linear`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress, count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bbos_asr.decode.formats.lists.building import Entries, finite_numbers, lists_from_pieces
from bbos_asr.decode.lattice.lattices import ACOUSTIC, GRAPH, Lattices
from bbos_asr.decode.lattice.origin import System
from bbos_asr.decode.lattice.symbol_table import SymbolTable
from bbos_asr.decode.search.paths import list_entries
from bbos_asr.errors import InputError
from bbos_asr.io.files import read_line_blocks

# What torch prints around a number. A pattern is quicker if each choice starts with a literal.
_TENSOR = re.compile(r"tensor\(\[?|\](?:, .*)?\)|, .*\)|\)")
_KALDI_FILES = {
    "text": ("words_text", "text", "words", "trans"),
    ACOUSTIC: ("acwt", "ac_cost"),
    GRAPH: ("lmwt.withlm", "lm_cost", "lmwt"),
}


class _Table(NamedTuple):
    """A Kaldi-style table: the key, the rest and the number of each line."""

    keys: list[str]
    values: list[str]
    lines: list[int]


def _read_table(path: Path) -> _Table:
    table = _Table([], [], [])
    for first_number, lines in read_line_blocks(path):
        rows = [line.replace("\t", " ").partition(" ") for line in lines if line]
        table.keys.extend([key for key, _, _ in rows])
        table.values.extend([value for _, _, value in rows])
        table.lines.extend(compress(count(first_number), lines))
    if len(set(table.keys)) < len(table.keys):
        seen: set[str] = set()
        for key, number in zip(table.keys, table.lines, strict=True):
            if key in seen:
                message = f"duplicate utterance id {key}. Keep one of its lines."
                raise InputError(message, path, number)
            seen.add(key)
    return table


def _joined(text_path: Path, cost_paths: Mapping[str, Path], sign: float) -> Entries:
    texts, costs = _read_table(text_path), {}
    for name, path in cost_paths.items():
        rows = _read_table(path)
        numbers = _TENSOR.sub("", "\n".join(rows.values)).split("\n") if rows.keys else []
        costs[name] = sign * finite_numbers(numbers, path, rows.lines)
        if rows.keys == texts.keys:
            continue
        if unmatched := set(rows.keys) ^ set(texts.keys):
            raise InputError(
                f"{min(unmatched)} is in only one of this file and "
                f"{text_path.name}. If the job was cut short, run it again.",
                path,
            )
        place = {key: i for i, key in enumerate(rows.keys)}
        costs[name] = costs[name][[place[key] for key in texts.keys]]
    return Entries(texts.keys, texts.values, costs)


def read_espnet(ranks: Sequence[Path], table: SymbolTable) -> Iterator[Lattices]:
    """The lists of one job, from its folders `1best_recog`, `2best_recog`, ..."""
    parts = []
    for folder in ranks:
        # OWSM's `text` also holds language, task and time tokens.
        text = folder / ("text_nospecial" if (folder / "text_nospecial").is_file() else "text")
        parts.append(_joined(text, {ACOUSTIC: folder / "score"}, -1.0))
    entries, job = Entries.concatenate(parts).gathered(), ranks[0].parent
    assigned = job.parent / f"keys{job.suffix}.scp"
    if assigned.is_file() and (
        missing := set(_read_table(assigned).keys) - set(entries.utterances)
    ):
        raise InputError(
            f"{min(missing)} is in {assigned.name}, but has no hypothesis here. "
            "If the job was cut short, run it again.",
            job,
        )
    return lists_from_pieces([entries], table, str(job))


def encode_espnet(lists: Lattices, scores: Sequence[float]) -> dict[str, bytes]:
    """What each file of an ESPnet folder gains from these lists."""
    entries = list_entries(lists)
    ranks = 1 + np.arange(len(scores)) - np.searchsorted(entries.owner, entries.owner)
    lines: dict[str, list[str]] = {}
    for i, rank, words, score in zip(entries.owner, ranks, entries.written(), scores, strict=True):
        lines.setdefault(f"{rank}best_recog/text", []).append(" ".join([lists.ids[i], *words]))
        lines.setdefault(f"{rank}best_recog/score", []).append(f"{lists.ids[i]} {score:.5f}")
    return {name: "\n".join([*rows, ""]).encode() for name, rows in lines.items()}


def kaldi_list_files(folder: Path) -> dict[str, Path] | None:
    """The words and the two costs that `nbest-to-linear` wrote, under Kaldi's usual names."""
    found = {
        role: folder / name
        for role, names in _KALDI_FILES.items()
        for name in reversed(names)
        if (folder / name).is_file()
    }
    return found if len(found) == len(_KALDI_FILES) else None


def read_kaldi_lists(files: Mapping[str, Path], table: SymbolTable) -> Iterator[Lattices]:
    entries = _joined(files["text"], {name: files[name] for name in (ACOUSTIC, GRAPH)}, 1.0)
    by_labels = files["text"].name != "words_text" and all(  # where digits are words
        re.fullmatch(r" *(?:\d{1,9}(?: +|$))*", text, re.A) for text in entries.texts
    )
    utterances = [re.sub(r"-\d+$", "", key) for key in entries.utterances]
    gathered = entries._replace(utterances=utterances).gathered()
    return lists_from_pieces([gathered], table, str(files["text"]), System.HYBRID, by_labels)
