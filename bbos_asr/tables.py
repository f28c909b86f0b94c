"""Tables for the terminal, Markdown, LaTeX, CSV and JSON, in which users' text stays text."""

from __future__ import annotations

import csv
import io
import json
import math
import re
import string
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath, write_text

Row = Mapping[str, Any]

SUFFIXES = {".txt": "text", ".md": "markdown", ".tex": "latex", ".csv": "csv", ".json": "json"}


class Column(NamedTuple):
    """`cell` is a template over a row's keys, such as `"{ppl:.2f}"`, or a function of the row."""

    title: str
    cell: str | Callable[[Row], str]
    left: bool = False

    def show(self, row: Row) -> str:
        """The cell's text, which is empty when a value that its template needs is missing."""
        if callable(self.cell):
            return self.cell(row)
        keys = [key for _, key, _, _ in string.Formatter().parse(self.cell) if key]
        return self.cell.format_map(row) if all(_is_known(row.get(key)) for key in keys) else ""


@dataclass(frozen=True)
class Table:
    """People see the `columns` and the `legend`; CSV and JSON hold every key of the `rows`.

    The `note` stands in every format: below the table, or under the key "note" in each row.
    """

    columns: Sequence[Column]
    rows: Sequence[Row]
    note: str = ""
    legend: Sequence[str] = ()

    def render(self, format: str = "text") -> str:
        if format not in _RENDERERS:
            raise InputError(f"there is no format {format!r}. Choose {', '.join(_RENDERERS)}.")
        return _RENDERERS[format](self)

    def save(self, path: StrPath) -> None:
        """Write the table in the format that the suffix of `path` names."""
        if (format := SUFFIXES.get(Path(path).suffix.lower())) is None:
            raise InputError(f"end the table's name in one of {', '.join(SUFFIXES)}.", path)
        with write_text(path) as stream:
            stream.write(self.render(format))

    def cells(self) -> list[list[str]]:
        """The titles, then each row as people see it."""
        body = [[column.show(row) for column in self.columns] for row in self.rows]
        titles = [column.title for column in self.columns]
        return [[one_line(cell) for cell in line] for line in [titles, *body]]

    def footer(self) -> list[str]:
        return [one_line(line) for line in [*self.legend, self.note] if line]

    def records(self) -> list[dict[str, Any]]:
        note = {"note": self.note} if self.note else {}
        return [{k: v if _is_known(v) else None for k, v in r.items()} | note for r in self.rows]


def one_line(text: str) -> str:
    """Blank out line breaks, a terminal's control characters and a file name's stray bytes."""
    return re.sub("[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", text)


def _is_known(value: Any) -> bool:
    return math.isfinite(value) if isinstance(value, float) else value is not None


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    return len(text) + wide - sum(map(bool, map(unicodedata.combining, text)))


def _padded(table: Table, escape: Callable[[str], str] = str) -> list[list[str]]:
    cells = [[escape(cell) for cell in line] for line in table.cells()]
    for index, column in enumerate(table.columns):
        width = max(3, *(_width(line[index]) for line in cells))
        for line in cells:
            blanks = " " * (width - _width(line[index]))
            line[index] = line[index] + blanks if column.left else blanks + line[index]
    return cells


def _text(table: Table) -> str:
    titles, *body = _padded(table)
    rule = ["-" * _width(title) for title in titles]
    lines = ["  ".join(line).rstrip() for line in [titles, rule, *body]]
    return "\n".join([*lines, "", *table.footer()]).rstrip() + "\n"


def _markdown(table: Table) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&$~#]", r"\\\g<0>", text)

    titles, *body = _padded(table, escape)
    rule = [
        "-" * (_width(title) - 1) + ("-" if column.left else ":")
        for title, column in zip(titles, table.columns, strict=True)
    ]
    lines = [f"| {' | '.join(line)} |" for line in [titles, rule, *body]]
    return "\n\n".join(["\n".join(lines), *map(escape, table.footer())]) + "\n"


_LATEX = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    | {character: "{" + character + "}" for character in "[]*"}  # `\\` would read these
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "×": r"$\times$"}
)


def _latex(table: Table) -> str:
    titles, *body = (" & ".join(line) + r" \\" for line in _padded(table, _latex_text))
    layout = "".join("l" if column.left else "r" for column in table.columns)
    lines = [rf"\begin{{tabular}}{{{layout}}}", r"\hline", titles, r"\hline", *body, r"\hline"]
    footer = [rf"\par{{\footnotesize {_latex_text(line)}}}" for line in table.footer()]
    return "\n".join([*lines, r"\end{tabular}", *footer]) + "\n"


def _latex_text(text: str) -> str:
    return text.translate(_LATEX)


def _csv(table: Table) -> str:
    def defuse(value: Any) -> Any:
        """A spreadsheet runs text that opens like a formula, unless an apostrophe leads."""
        return re.sub(r"^(?=\s*[=+\-@])", "'", one_line(value)) if isinstance(value, str) else value

    records, stream = table.records(), io.StringIO()
    keys = list(dict.fromkeys(key for record in records for key in record))
    lines: list[list[Any]] = [keys, *([record.get(key) for key in keys] for record in records)]
    csv.writer(stream, lineterminator="\n").writerows(map(defuse, line) for line in lines)
    return stream.getvalue()


def _json(table: Table) -> str:
    return json.dumps(table.records(), indent=2) + "\n"


_RENDERERS = {"text": _text, "markdown": _markdown, "latex": _latex, "csv": _csv, "json": _json}
