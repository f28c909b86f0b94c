"""N-best lists as a table with a header: the form that `rescore` writes."""

from __future__ import annotations

import csv
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, count

import numpy as np

from bbos_asr.decode.formats.lists.building import Entries, finite_numbers
from bbos_asr.decode.lattice.lattices import ACOUSTIC, GRAPH, LM, Lattices
from bbos_asr.decode.lattice.origin import System
from bbos_asr.decode.search.paths import list_entries
from bbos_asr.errors import InputError
from bbos_asr.io.files import read_line_blocks, read_lines

log = logging.getLogger(__name__)

_SCORE_TITLE = re.compile(r"(?:(?P<name>.*?)_)?(?P<unit>cost|score|log_?prob)")
# A column that is named after a model is surely a score, and must not be passed over.
_SCORE_WITHOUT_A_SIGN = re.compile(r"acoustic|am|graph|ctc|ngram|neural|nll|\w*lm\d*|\w*gpt[\w-]*")


def _split_row(line: str, header: str, path: str, number: int) -> list[str]:
    delimiter = next((mark for mark in "\t,;" if mark in header), None)
    if delimiter is None:
        return line.split(None, len(header.split()) - 1)
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, strict=True))]
    except csv.Error as error:
        if delimiter == "\t":  # whose quotation marks are then the text's own
            return [cell.strip() for cell in line.split("\t")]
        raise InputError(f"{error}. Quote the cell as a spreadsheet would.", path, number) from None


def is_table_header(line: str) -> bool:
    return {"utterance", "text"} <= set(re.split(r'[\s,;"]+', line.lower())) and line[0] != "#"


def score_columns(titles: Sequence[str], path: str, line: int) -> dict[str, tuple[int, float]]:
    """For each cost, the place of the title that holds it, and the sign that makes it a cost.

    Other titles, such as `speaker` or `duration`, are passed over.
    """
    columns: dict[str, tuple[int, float]] = {}
    for place, title in enumerate(titles):
        found = _SCORE_TITLE.fullmatch(title)
        name = found and (found["name"] or ACOUSTIC)
        if name in columns or (not found and _SCORE_WITHOUT_A_SIGN.fullmatch(title)):
            raise InputError(
                f"name the column {title!r} once, as NAME_score if higher is better "
                "or as NAME_cost if lower is.",
                path,
                line,
            )
        if found and name:
            columns[name] = place, 1.0 if found["unit"] == "cost" else -1.0
    if len(columns) == 1:
        return {ACOUSTIC: next(iter(columns.values()))}
    if ACOUSTIC not in columns:
        raise InputError(
            "expected the recogniser's score as `score` or `acoustic_score`, or its cost as "
            "`acoustic_cost`.",
            path,
            line,
        )
    return columns


def read_table(path: str, quiet: bool = False) -> Iterator[Entries]:
    """Rows under a header with `utterance`, `text`, and columns `NAME_cost` or `NAME_score`."""
    number, header = next((each for each in read_lines(path) if is_table_header(each[1])), (1, ""))
    names = [name.lower() for name in _split_row(header, header, path, number)]
    if not {"utterance", "text"} <= set(names):
        raise InputError("expected the columns utterance, acoustic_cost and text.", path, number)
    columns = score_columns(names, path, number)
    id_place, text_place = names.index("utterance"), names.index("text")
    if names[-1] != "text" and not re.search("[\t,;]", header):
        raise InputError("part the columns with tabs, or put the text last.", path, number)
    filled = {id_place, *(place for place, _ in columns.values())}
    others = [name for at, name in enumerate(names) if name and at not in {*filled, text_place}]
    if others and not quiet:
        log.info("%s: these columns are not taken for scores: %s.", path, ", ".join(others))
    needed = 1 + max(filled)
    delimiter = next((mark for mark in "\t,;" if mark in header), None)

    def cells_of(number: int, line: str) -> list[str]:
        """None at all for a row that is empty, or repeats the header."""
        cells = line.split(delimiter)
        if len(cells) != len(names) or '"' in line or not cells[id_place].strip():
            cells = _split_row(line, header, path, number)
        if len(cells) >= needed:  # empty cells at the end of a row leave no trace
            cells += [""] * (len(names) - len(cells))
        if line == header or not any(cells):
            return []
        if len(cells) != len(names):
            raise InputError(f"expected {len(names)} cells, as in the header.", path, number)
        return cells

    def plain_columns(lines: list[str]) -> Sequence[Sequence[str]] | None:
        """The columns of many rows at once, unless one of the rows needs a closer look."""
        if delimiter is None:
            return None
        text = f"{delimiter}\n{delimiter}".join([*lines, ""])  # a line feed is a last cell
        cells, width = text.split(delimiter)[:-1], len(names) + 1
        *column, ends = (cells[place::width] for place in range(width))
        if ends != ["\n"] * len(lines):
            return None
        is_plain = '"' not in text and header not in lines and all(map(str.strip, column[id_place]))
        return column if is_plain else None

    for numbers, lines in _pieces_after(path, number):
        if (column := plain_columns(lines)) is None:
            rows = list(map(cells_of, numbers, lines))
            numbers = list(compress(numbers, rows))
            column = list(zip(*filter(None, rows), strict=True))
        if numbers:
            costs = {
                name: sign * finite_numbers(column[place], path, numbers)
                for name, (place, sign) in columns.items()
            }
            yield Entries(list(map(str.strip, column[id_place])), list(column[text_place]), costs)


def _pieces_after(path: str, last_skipped: int) -> Iterator[tuple[list[int], list[str]]]:
    """The later lines that are not blank, many at a time, after their numbers."""
    for first_number, lines in read_line_blocks(path):
        skipped = max(last_skipped + 1 - first_number, 0)
        lines = lines[skipped:]
        yield list(compress(count(first_number + skipped), lines)), list(filter(None, lines))


def system_of_columns(has_graph_costs: bool, has_lm_column: bool) -> System | None:
    """Only a decoding graph gives graph costs, but a system of any kind may have used an LM."""
    if has_graph_costs:
        return System.HYBRID
    return None if has_lm_column else System.END_TO_END


def system_of_tables(tables: Iterable[Iterable[Entries]]) -> System | None:
    """What the tables of one input say as a whole. A graph column of zeros counts as none."""
    has_graph_costs = has_lm_column = False
    for pieces in tables:
        for piece in pieces:
            has_lm_column |= LM in piece.costs
            has_graph_costs |= GRAPH in piece.costs and bool(piece.costs[GRAPH].any())
            if has_graph_costs or GRAPH not in piece.costs:
                break
    return system_of_columns(has_graph_costs, has_lm_column)


def encode_table(lists: Lattices) -> tuple[bytes, bytes]:
    """The header, and the rows."""
    entries = list_entries(lists)
    costs = [entries.total(cost).round(5) + 0.0 for cost in lists.arcs.costs.values()]
    ids = np.array(list(map(_quoted, lists.ids)), object)[entries.owner]
    texts = map(_quoted, map(" ".join, entries.written()))
    rows = zip(ids, *(map(repr, cost.tolist()) for cost in costs), texts, strict=True)
    header = "\t".join(["utterance", *(f"{name}_cost" for name in lists.arcs.costs), "text\n"])
    return header.encode(), "\n".join([*map("\t".join, rows), ""]).encode()


def _quoted(cell: str) -> str:
    """As a spreadsheet has it. The `csv` module is several times slower."""
    needs_quotes = '"' in cell or "\t" in cell or "\n" in cell
    return '"' + cell.replace('"', '""') + '"' if needs_quotes else cell
