"""A comparison as one HTML page, which needs no network and no other file."""

from __future__ import annotations

import math
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2

from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath, write_text
from bbos_asr.score.alignment import CORRECT
from bbos_asr.score.comparison import Comparison, is_number, read_json
from bbos_asr.score.details import LETTERS, confusions
from bbos_asr.score.system import Score
from bbos_asr.tables import one_line

CONFUSIONS_SHOWN = 12


def read_curve(path: StrPath) -> list[tuple[float, float]]:
    """From a `tuning.json`, each LM weight with the WER of its best word penalty."""
    points, best = read_json(path).get("curve"), dict[float, float]()
    if not isinstance(points, list) or not all(map(_is_point, points)):
        raise InputError('expected a "curve" of "lm_weight" and "wer". Tune again.', path)
    for point in points:
        best[point["lm_weight"]] = min(point["wer"], best.get(point["lm_weight"], math.inf))
    return sorted(best.items())


def write_report(
    comparison: Comparison,
    path: StrPath,
    utt2spk: StrPath | None = None,
) -> None:
    """The page plots the `tuning.json` that lies beside a system's hypotheses, if one does."""
    scores = comparison.scores
    data = {
        "metric": comparison.conventions.metric,
        "baseline": list(scores).index(comparison.baseline),
        "ids": scores[comparison.baseline].reference.ids,
        "systems": [
            {"name": one_line(name)} | _data(score, utt2spk) for name, score in scores.items()
        ],
    }
    files = resources.files(__package__) / "page"
    page, style, script = (
        (files / name).read_text("utf-8") for name in ("report.html", "report.css", "report.js")
    )
    template = jinja2.Template(page, autoescape=True)
    with write_text(path) as stream:
        stream.write(template.render(table=comparison.table, data=data, style=style, script=script))


def _is_point(point: Any) -> bool:
    return isinstance(point, dict) and all(is_number(point.get(k)) for k in ("lm_weight", "wer"))


def _data(score: Score, utt2spk: StrPath | None) -> dict[str, Any]:
    operations, said, heard, spans = score.columns
    letters, commonest = "".join(LETTERS[operations].tolist()), confusions(score)
    tuning = Path(score.hypothesis.path).parent / "tuning.json" if score.hypothesis.path else None
    return {
        "curve": read_curve(tuning) if tuning and tuning.is_file() else [],
        "utterances": [[letters[s], " ".join(said[s]), " ".join(heard[s])] for s in spans],
        "speakers": [[name, c.words, c.errors] for name, c in score.by_speaker(utt2spk).items()],
        "confusions": [
            [entry[1:] for entry in commonest if entry.operation == kind][:CONFUSIONS_SHOWN]
            for kind in range(CORRECT)
        ],
    }
