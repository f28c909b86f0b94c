"""N-best lists as folders of Kaldi-style files: ESPnet's, and those of `nbest-to-linear`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from bbos_asr.decode.formats.lists.building import Hypothesis, finite_number, make_lists
from bbos_asr.decode.lattice.lattices import ACOUSTIC, GRAPH, Lattices
from bbos_asr.decode.lattice.origin import System
from bbos_asr.decode.lattice.symbol_table import SymbolTable
from bbos_asr.decode.search.paths import list_entries
from bbos_asr.errors import InputError
from bbos_asr.io.files import read_lines, split_words

_SCORE = re.compile(r"(?:tensor\(\[?)?([^,\])]*)(?:[,\])].*)?")
_KALDI_FILES = {
    "text": ("words_text", "text", "words", "trans"),
    ACOUSTIC: ("acwt", "ac_cost"),
    GRAPH: ("lmwt.withlm", "lm_cost", "lmwt"),
}


def _by_key(path: Path) -> dict[str, tuple[int, str]]:
    """The line number and the rest of each line of a Kaldi-style table."""
    rows: dict[str, tuple[int, str]] = {}
    for number, line in read_lines(path):
        key = next(iter(split_words(line[:4096])), "_")
        if key in rows:
            raise InputError(f"duplicate utterance id {key}. Keep one of its lines.", path, number)
        rows[key] = number, line.partition(key)[2].strip()
    return rows


def _joined(text_path: Path, cost_paths: Mapping[str, Path], sign: float) -> list[Hypothesis]:
    texts = _by_key(text_path)
    costs: dict[str, dict[str, float]] = {key: {} for key in texts}
    for name, path in cost_paths.items():
        rows = _by_key(path)
        if rows.keys() != texts.keys():
            raise InputError(
                f"{min(rows.keys() ^ texts.keys())} is in only one of this file and "
                f"{text_path.name}. If the job was cut short, run it again.",
                path,
            )
        for key, (number, value) in rows.items():
            bare = _SCORE.fullmatch(value)[1] if value.startswith("tensor(") else value  # type: ignore[index]
            costs[key][name] = sign * finite_number(bare, path, number)
    return [Hypothesis(key, text, costs[key]) for key, (_, text) in texts.items()]


def read_espnet(ranks: Sequence[Path]) -> Iterator[Hypothesis]:
    """The lists of one job, from its folders `1best_recog`, `2best_recog`, ..."""
    lists: dict[str, list[Hypothesis]] = {}
    for folder in ranks:
        # OWSM's `text` also holds language, task and time tokens.
        text = folder / ("text_nospecial" if (folder / "text_nospecial").is_file() else "text")
        for hypothesis in _joined(text, {ACOUSTIC: folder / "score"}, -1.0):
            lists.setdefault(hypothesis.utterance, []).append(hypothesis)
    job = ranks[0].parent
    assigned = job.parent / f"keys{job.suffix}.scp"
    if assigned.is_file() and (missing := _by_key(assigned).keys() - lists.keys()):
        raise InputError(
            f"{min(missing)} is in {assigned.name}, but has no hypothesis here. "
            "If the job was cut short, run it again.",
            job,
        )
    return (hypothesis for entries in lists.values() for hypothesis in entries)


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
        re.fullmatch(r"(?:\d{1,9}(?:[ \t]+|$))*", each.text, re.A) for each in entries
    )
    lists: dict[str, list[Hypothesis]] = {}
    for entry in entries:
        utterance = re.sub(r"-\d+$", "", entry.utterance)
        lists.setdefault(utterance, []).append(entry._replace(utterance=utterance))
    gathered = (entry for group in lists.values() for entry in group)
    return make_lists(gathered, table, str(files["text"]), by_labels, System.HYBRID)
