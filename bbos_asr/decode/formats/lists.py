"""N-best lists as text: our table, ESPnet's folders, and Kaldi's `nbest-to-linear` files."""

from __future__ import annotations

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, groupby, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bbos_asr.arrays.ragged import offsets, owners
from bbos_asr.decode.formats.columns import TextColumn
from bbos_asr.decode.formats.unsorted import BATCH_ARCS, MAX_COST, utterance_id
from bbos_asr.decode.lattice.lattices import ACOUSTIC, FINAL, GRAPH, LM, Arcs, Lattices, chains
from bbos_asr.decode.lattice.origin import Origin, System
from bbos_asr.decode.lattice.symbol_table import SymbolTable
from bbos_asr.decode.search.nbest import MAX_PATHS, check_list_size
from bbos_asr.decode.search.paths import list_entries
from bbos_asr.errors import InputError
from bbos_asr.io.files import read_lines, split_words

_SCORE = re.compile(r"(?:tensor\(\[?)?([^,\])]*)(?:[,\])].*)?")
_KALDI_FILES = {
    "text": ("words_text", "text", "words", "trans"),
    ACOUSTIC: ("acwt", "ac_cost"),
    GRAPH: ("lmwt.withlm", "lm_cost", "lmwt"),
}


class Hypothesis(NamedTuple):
    utterance: str
    text: str
    costs: Mapping[str, float]


def make_lists(
    hypotheses: Iterable[Hypothesis],
    table: SymbolTable,
    path: str | None = None,
    by_labels: bool = False,
    system: System | None = System.END_TO_END,
) -> Iterator[Lattices]:
    """Batches of lists, from hypotheses that come an utterance at a time."""
    origin = Origin("nbest", path).of_system(system)
    batch: list[list[Hypothesis]] = []
    size = 0
    for _, group in groupby(hypotheses, lambda hypothesis: hypothesis.utterance):
        batch.append(list(islice(group, MAX_PATHS + 1)))
        check_list_size(len(batch[-1]), path)
        size += sum(1 + len(hypothesis.text) // 5 for hypothesis in batch[-1])
        if size >= 2 * BATCH_ARCS:
            yield _lists(batch, table, origin, by_labels)
            batch, size = [], 0
    if batch:
        yield _lists(batch, table, origin, by_labels)


def _lists(
    groups: list[list[Hypothesis]], table: SymbolTable, origin: Origin, by_labels: bool
) -> Lattices:
    path = origin.path
    entries = [hypothesis for group in groups for hypothesis in group]
    text = "\n".join(hypothesis.text.replace("\n", " ") for hypothesis in entries)
    tokens, row = TextColumn.split(text.encode())
    first_step = offsets(np.bincount(row, minlength=len(entries)) + 1)
    word, places = np.full(first_step[-1], FINAL), np.arange(len(row)) + row
    if by_labels:
        word[places] = tokens.naturals()
        word, words, labels = table.from_labels(word, path)
    else:
        word[places], spellings = tokens.distinct(path)
        word, words, labels = table.from_spellings(word, spellings)
    arcs = Arcs.free(word)
    for name in entries[0].costs:
        arcs.costs[name] = np.zeros(len(arcs))
        arcs.costs[name][first_step[1:] - 1] = [entry.costs[name] for entry in entries]
    layout = chains(owners(offsets([len(group) for group in groups])), first_step, len(groups))
    ids = [utterance_id(group[0].utterance) for group in groups]
    no_frames = np.zeros(0, np.int32)
    sorted_arcs = arcs[layout.order]
    return Lattices(
        ids, *layout.graph, sorted_arcs, words, labels, no_frames, origin, are_lists=True
    )


def _number(text: str, path: str | Path, line: int) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not abs(value) < MAX_COST:
        raise InputError(f"expected a finite number such as -5.25, not {text[:40]!r}.", path, line)
    return value


def _split_row(line: str, header: str, path: str, number: int) -> list[str]:
    delimiter = next((mark for mark in "\t,;" if mark in header), None)
    if delimiter is None:
        return line.split(None, len(header.split()) - 1)
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, strict=True))]
    except csv.Error as error:
        raise InputError(f"{error}. Quote the cell as a spreadsheet would.", path, number) from None


def is_table_header(line: str) -> bool:
    return {"utterance", "text"} <= set(re.split(r'[\s,;"]+', line.lower())) and line[0] != "#"


def read_table(path: str) -> Iterator[Hypothesis]:
    """Rows under a header with `utterance`, `text`, and columns `NAME_cost` or `NAME_score`."""
    lines = read_lines(path)
    number, header = next((each for each in lines if is_table_header(each[1])), (1, ""))
    names = [name.lower() for name in _split_row(header, header, path, number)]
    columns: dict[str, tuple[int, float]] = {}
    for place, title in enumerate(names):
        name, _, unit = title.rpartition("_")
        if title in ("utterance", "text", "rank", ""):
            continue
        if unit not in ("cost", "score") or (name or ACOUSTIC) in columns:
            raise InputError(
                f"name the column {title!r} once, as NAME_score if higher is better "
                "or as NAME_cost if lower is.",
                path,
                number,
            )
        columns[name or ACOUSTIC] = place, 1.0 if unit == "cost" else -1.0
    if len(columns) == 1:
        columns = {ACOUSTIC: next(iter(columns.values()))}
    if ACOUSTIC not in columns or not {"utterance", "text"} <= set(names):
        raise InputError("expected the columns utterance, acoustic_cost and text.", path, number)
    id_place, text_place = names.index("utterance"), names.index("text")
    for number, line in lines:
        cells = _split_row(line, header, path, number)
        cells += [""] * (len(cells) == text_place == len(names) - 1)
        if line == header or not any(cells):
            continue
        if len(cells) != len(names):
            raise InputError(f"expected {len(names)} cells, as in the header.", path, number)
        costs = {n: sign * _number(cells[i], path, number) for n, (i, sign) in columns.items()}
        yield Hypothesis(cells[id_place], cells[text_place], costs)


def system_of_columns(has_graph_costs: bool, has_lm_column: bool) -> System | None:
    """Only a decoding graph gives graph costs, but a system of any kind may have used an LM."""
    if has_graph_costs:
        return System.HYBRID
    return None if has_lm_column else System.END_TO_END


def system_of_tables(paths: Sequence[str]) -> System | None:
    """What the tables of one input say as a whole. A graph column of zeros counts as none."""
    has_graph_costs = has_lm_column = False
    for path in paths:
        rows = read_table(path)
        if (first := next(rows, None)) is None:
            continue
        has_lm_column |= LM in first.costs
        if GRAPH in first.costs and not has_graph_costs:
            has_graph_costs = any(row.costs[GRAPH] for row in chain([first], rows))
    return system_of_columns(has_graph_costs, has_lm_column)


def encode_table(lists: Lattices) -> tuple[bytes, bytes]:
    """The header, and the rows."""
    entries, text = list_entries(lists), io.StringIO()
    costs = [entries.total(cost).round(5) + 0.0 for cost in lists.arcs.costs.values()]
    ids = np.array(lists.ids, object)[entries.owner]
    rows = zip(ids, *(c.tolist() for c in costs), map(" ".join, entries.sentences()), strict=True)
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(rows)
    header = "\t".join(["utterance", *(f"{name}_cost" for name in lists.arcs.costs), "text\n"])
    return header.encode(), text.getvalue().encode()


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
            costs[key][name] = sign * _number(bare, path, number)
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
    for i, rank, words, score in zip(
        entries.owner, ranks, entries.sentences(), scores, strict=True
    ):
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
