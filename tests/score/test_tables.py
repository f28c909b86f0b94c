"""Each format keeps users' text as text."""

import csv
import io
import json
import math

import pytest

from bbos_asr.errors import InputError
from bbos_asr.tables import Column, Table

COLUMNS = [Column("Name", "{name}", left=True), Column("Gain", "{gain:.1f}")]


def table(name, gain=-1.25):
    return Table(COLUMNS, [{"name": name, "gain": gain}], note=name)


def test_terminal_columns_line_up_under_wide_letters():
    rows = [{"name": "模型一", "gain": 10}, {"name": "a\x1b[1m", "gain": math.nan}]
    expected = ["Name    Gain", "------  ----", "模型一  10.0", "a [1m"]
    assert Table(COLUMNS, rows).render().splitlines() == expected


def test_markdown_is_read_back_as_the_same_text(library):
    name = "a|b *c* <script> [x](y) `z` \\ &amp;"
    parser = library("markdown_it").MarkdownIt().enable("table")
    tokens = parser.parse(table(name).render("markdown"))
    texts = [[(c.type, c.content) for c in t.children] for t in tokens if t.type == "inline"]
    assert texts == [[("text", text)] for text in ("Name", "Gain", name, "-1.2", name)]


def test_latex_escapes_what_tex_would_read():
    line = table("[50%_&] $x \\input{y}").render("latex").splitlines()[4]
    assert line == r"{[}50\%\_\&{]} \$x \textbackslash{}input\{y\} & -1.2 \\"


@pytest.mark.parametrize("name", ["=1+1", "+A1", "-A1", "@SUM(A1,B1)", " =1"])
def test_a_spreadsheet_runs_no_formula_but_keeps_negative_numbers(name):
    rows = list(csv.reader(io.StringIO(table(name).render("csv"))))
    assert rows == [["name", "gain", "note"], [f"'{name}", "-1.25", f"'{name}"]]


def test_json_has_null_for_what_is_undefined():
    rows = json.loads(table("=é\n", math.inf).render("json"))
    assert rows == [{"name": "=é\n", "gain": None, "note": "=é\n"}]


def test_the_suffix_chooses_the_format(tmp_path):
    table("a").save(tmp_path / "t.TEX")
    assert (tmp_path / "t.TEX").read_text().startswith(r"\begin{tabular}{lr}")
    with pytest.raises(InputError, match=r"\.csv"):
        table("a").save(tmp_path / "t.xls")
