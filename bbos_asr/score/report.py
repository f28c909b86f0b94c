"""A comparison as one HTML page, which needs no network and no other file."""

from __future__ import annotations

import math
from importlib import resources
from itertools import combinations
from typing import Any

import jinja2

from bbos_asr.io.files import StrPath, write_text
from bbos_asr.score.alignment import CORRECT
from bbos_asr.score.comparison import TUNED_ON_INPUT, Comparison
from bbos_asr.score.details import LETTERS, confusions
from bbos_asr.score.headline import headline
from bbos_asr.score.recall import RARE_ONCE_IN
from bbos_asr.score.records import is_oracle, tuning_curve
from bbos_asr.score.speakers import Groups, recordings_of
from bbos_asr.score.system import Score
from bbos_asr.tables import Column, Table, one_line

CONFUSIONS_SHOWN = 12


def write_report(comparison: Comparison, path: StrPath) -> None:
    """The page plots the `tuning.json` that lies beside a system's hyp.txt, if one does."""
    scores, conventions = comparison.scores, comparison.conventions
    group_title, groups = _groups_shown(comparison)
    data = {
        "counted": conventions.counted,
        "metric": conventions.metric,
        "baseline": list(scores).index(comparison.baseline),
        "ids": scores[comparison.baseline].reference.ids,
        "groupTitle": group_title,
        "systems": [_system(name, score, groups) for name, score in scores.items()],
        "cautions": [
            TUNED_ON_INPUT if name in comparison.tuned_on_input else "" for name in scores
        ],
        "pairs": _pairs(comparison),
    }
    files = resources.files(__package__) / "page"
    page, style, *scripts = (
        (files / name).read_text("utf-8")
        for name in ("report.html", "report.css", "report.js", "plots.js", "alignments.js")
    )
    html = jinja2.Template(page, autoescape=True).render(
        headline=one_line(headline(comparison)),
        table=comparison.table,
        recall=_recall_table(comparison),
        data=data,
        style=style,
        scripts=scripts,
    )
    with write_text(path) as stream:
        stream.write(html)


def _groups_shown(comparison: Comparison) -> tuple[str, Groups | None]:
    """The speakers, or failing those the recordings. None if no grouping would say anything."""
    reference = comparison.scores[comparison.baseline].reference
    groupings = {"Speaker": comparison.speakers, "Recording": recordings_of(reference)}
    for title, groups in groupings.items():
        if groups is not None and 1 < len(groups.names) < len(reference):
            return title, groups
    are_few_and_long = comparison.tests.sampling.unit in ("recordings", "blocks")
    if are_few_and_long and len(reference) > 1:
        return "Recording", Groups.of(reference.ids)
    return "", None


def _system(name: str, score: Score, groups: Groups | None) -> dict[str, Any]:
    operations, said, heard, spans = score.columns
    letters, commonest = "".join(LETTERS[operations].tolist()), confusions(score)
    by_group = score.by_group(groups) if groups else {}
    return {
        "name": one_line(name),
        "isOracle": is_oracle(name, score),
        "curve": tuning_curve(score),
        "utterances": [[letters[s], " ".join(said[s]), " ".join(heard[s])] for s in spans],
        "groups": [
            {"name": group, "words": counts.words, "errors": counts.errors}
            for group, counts in by_group.items()
        ],
        "confusions": [
            [entry[1:] for entry in commonest if entry.operation == kind][:CONFUSIONS_SHOWN]
            for kind in range(CORRECT)
        ],
    }


def _pairs(comparison: Comparison) -> list[list[dict[str, Any] | None]]:
    """`[a][b]` is system a against system b."""
    names = list(comparison.scores)
    pairs: list[list[dict[str, Any] | None]] = [[None] * len(names) for _ in names]
    for a, b in combinations(range(len(names)), 2):
        if names[a] == comparison.baseline:  # the same way round as in the table
            a, b = b, a
        difference = comparison.tests.difference(names[a], names[b])
        for row, column, seen in ((a, b, difference), (b, a, difference.reversed())):
            low, high, _ = seen.resampled
            numbers = {"change": seen.change, "low": low, "high": high}
            known = {key: value for key, value in numbers.items() if math.isfinite(value)}
            pairs[row][column] = known | {"verdict": seen.verdict}
    return pairs


def _recall_table(comparison: Comparison) -> Table:
    counted = comparison.conventions.counted
    kinds = {"rare": f"Rare {counted}"} | ({"phrase": "Phrases"} if comparison.phrases else {})
    columns = [Column("Model", "{name}", left=True)]
    for kind, title in kinds.items():
        columns += [
            Column(f"{title} found", f"{{{kind}_found:,}} of {{{kind}_said:,}}"),
            Column("Recall, %", f"{{{kind}_recall:.1f}}"),
            Column("False alarms", f"{{{kind}_false_alarms:,}}"),
        ]
    legend = (
        f"Rare {counted} stand in the reference once, or at most once in {RARE_ONCE_IN:,}. "
        "A false alarm is one that the system wrote where it was not said."
    )
    rows = [{"name": name, **comparison.recall_row(name)} for name in comparison.scores]
    return Table(columns, rows, legend=[legend])
