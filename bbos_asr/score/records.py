"""What other commands have recorded about a system: its perplexity, and how it was tuned."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath, read_lines
from bbos_asr.score.system import Score


def is_oracle(name: str, score: Score) -> bool:
    """Whether these hypotheses were picked with the reference at hand, and so are no system's."""
    return "oracle" in (name.lower(), Path(score.hypothesis.path or "").stem)


def was_tuned_on_input(score: Score) -> bool:
    """Whether `rescore` or `decode` chose its weights on the very utterances that it wrote."""
    path = _record_beside(score, "report.json")
    return path is not None and bool(_read_json(path).get("tuned_on_input"))


def tuning_curve(score: Score) -> list[tuple[float, float]]:
    """Each LM weight that tuning tried, with the WER of its best word penalty."""
    if (path := _record_beside(score, "tuning.json")) is None:
        return []
    points, best = _read_json(path).get("curve"), dict[float, float]()
    if not isinstance(points, list) or not all(map(_is_point, points)):
        raise InputError('expected a "curve" of "lm_weight" and "wer". Tune again.', path)
    for point in points:
        best[point["lm_weight"]] = min(point["wer"], best.get(point["lm_weight"], math.inf))
    return sorted(best.items())


def _record_beside(score: Score, name: str) -> Path | None:
    """An output folder's records tell of its hyp.txt and hyp.ctm, and not of its oracle.txt."""
    hypotheses = Path(score.hypothesis.path or "")
    path = hypotheses.parent / name
    return path if hypotheses.name.split(".")[0] == "hyp" and path.is_file() else None


def _is_point(point: Any) -> bool:
    return isinstance(point, dict) and all(_is_number(point.get(k)) for k in ("lm_weight", "wer"))


def read_perplexities(paths: Sequence[StrPath]) -> tuple[list[float], str]:
    """Read outputs of `bbos-asr ppl --json`, which must share their vocabulary and their text.

    Returns figures that can be compared, and a note if that takes leaving the OOVs out.
    """
    results = [_read_json(path) for path in paths]
    for path, result in zip(paths, results, strict=True):
        if not (_is_number(result.get("ppl")) and {"vocabulary", "tokens"} <= result.keys()):
            raise InputError("expected the output of `bbos-asr ppl --json`.", path)
        for key, fault in (
            ("vocabulary", "another vocabulary than {}. Train every model with one --vocab"),
            ("tokens", "another text than {}. Measure every model on one text"),
        ):
            if result[key] != results[0][key]:
                raise InputError(
                    f"this perplexity is on {fault.format(paths[0])}, or they do not compare.", path
                )
    if any(result.get("oovs") and result.get("has_unknown_class") is False for result in results):
        without_oovs = [result.get("ppl_without_oovs") for result in results]
        if all(map(_is_number, without_oovs)):
            note = "PPL leaves out the words outside the vocabulary, since a model saw few or none."
            return cast("list[float]", without_oovs), note
    return [float(result["ppl"]) for result in results], ""


def _read_json(path: StrPath) -> dict[str, Any]:
    """The object in a JSON file, or an empty one if the file holds something else."""
    text = "\n".join(line for _, line in read_lines(path))
    try:
        document = json.loads(text, parse_int=float)
    except (ValueError, RecursionError):
        return {}
    return document if isinstance(document, dict) else {}


def _is_number(value: Any) -> bool:
    return isinstance(value, float) and math.isfinite(value)
