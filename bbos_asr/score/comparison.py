"""Several systems on one test set, as a table with intervals and paired tests."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath, read_lines
from bbos_asr.score.conventions import Conventions
from bbos_asr.score.significance import bootstrap, mapsswe
from bbos_asr.score.system import Score, score_systems
from bbos_asr.tables import Column, Row, Table
from bbos_asr.text.transcripts import Source

SIGNIFICANCE_LEVEL = 0.05


@dataclass(frozen=True)
class Comparison:
    """The systems' scores by name. Each is tested against the `baseline`."""

    scores: Mapping[str, Score]
    baseline: str
    perplexities: Mapping[str, float] = field(default_factory=dict)
    note: str = ""

    @property
    def conventions(self) -> Conventions:
        return self.scores[self.baseline].conventions

    @cached_property
    def table(self) -> Table:
        metric, total = self.conventions.metric, self.scores[self.baseline].total
        rate = metric.lower()
        columns = [Column("Model", "{name}", left=True)]
        if self.perplexities:
            columns.append(Column("PPL", "{ppl:.2f}"))
        columns += [Column(key.upper(), f"{{{key}_percent:.2f}}") for key in ("sub", "del", "ins")]
        columns += [
            Column(metric, f"{{{rate}:.2f}}"),
            Column("95% CI", f"{{{rate}_low:.2f}}-{{{rate}_high:.2f}}"),
            Column("SER", "{ser:.2f}"),
        ]
        legend = [
            f"Rates in percent, on {total.words:,} {self.conventions.counted} "
            f"in {total.utterances:,} utterances. {self.conventions.signature}"
        ]
        if len(self.scores) > 1:
            columns += [
                Column("Change", "{change:+.2f}"),
                Column("p boot", lambda row: _p_text(row["p_bootstrap"])),
                Column("p MAPSSWE", lambda row: _p_text(row["p_mapsswe"])),
                Column("Verdict", "{verdict}", left=True),
            ]
            legend.append(
                f"Change is in {metric} from {self.baseline}, and is within noise unless both "
                f"paired tests give p < {SIGNIFICANCE_LEVEL}."
            )
        legend += [
            f"{name} lacks {len(score.missing):,} hypotheses, scored as deletions."
            for name, score in self.scores.items()
            if len(score.missing)
        ]
        return Table(columns, [self._row(name) for name in self.scores], self.note, legend)

    def _row(self, name: str) -> Row:
        score = self.scores[name]
        total, rate = score.total, self.conventions.metric.lower()
        edits = {"sub": total.substitutions, "del": total.deletions, "ins": total.insertions}
        interval = bootstrap(score.errors, score.words)
        return {
            "name": name,
            self.conventions.counted: total.words,
            **edits,
            rate: total.wer,
            f"{rate}_low": interval.low,
            f"{rate}_high": interval.high,
            **{f"{key}_percent": total.percent(count) for key, count in edits.items()},
            "ser": total.ser,
            "utterances": total.utterances,
            "missing": len(score.missing),
            "extra": score.extra,
            "ppl": self.perplexities.get(name),
            "baseline": self.baseline,
            **self._tests(score),
            "signature": self.conventions.signature,
        }

    def _tests(self, score: Score) -> Row:
        baseline = self.scores[self.baseline]
        keys = ["change", "change_low", "change_high", "p_bootstrap", "z_mapsswe", "p_mapsswe"]
        if score is baseline:
            return dict.fromkeys(keys) | {"verdict": "baseline"}
        paired = bootstrap(score.errors - baseline.errors, baseline.words)
        matched = mapsswe(score, baseline)
        verdict = "within noise"
        if paired.p < SIGNIFICANCE_LEVEL and matched.p < SIGNIFICANCE_LEVEL:
            verdict = "better" if matched.z < 0 else "worse"
        values = [score.total.wer - baseline.total.wer, *paired, matched.z, matched.p]
        return dict(zip(keys, values, strict=True)) | {"verdict": verdict}


def compare(
    reference: Source,
    hypotheses: Mapping[str, Source],
    conventions: Conventions | None = None,
    *,
    baseline: str | None = None,
    perplexities: Mapping[str, float] | None = None,
    note: str = "",
    has_ids: bool | None = None,
) -> Comparison:
    """Score each named system, and test it against `baseline`, by default the first."""
    if not hypotheses:
        raise InputError("there is nothing to score. Give at least one system's hypotheses.")
    baseline = next(iter(hypotheses)) if baseline is None else baseline
    for name in [baseline, *(perplexities or {})]:
        if name not in hypotheses:
            raise InputError(f"no row is named {name!r}. Choose from: {', '.join(hypotheses)}.")
    scores = score_systems(reference, list(hypotheses.values()), conventions, has_ids)
    return Comparison(
        dict(zip(hypotheses, scores, strict=True)), baseline, perplexities or {}, note
    )


def read_perplexities(paths: Sequence[StrPath]) -> list[float]:
    """Read outputs of `bbos-asr ppl --json`, which must share their vocabulary and their text."""
    results = [read_json(path) for path in paths]
    for path, result in zip(paths, results, strict=True):
        if not (is_number(result.get("ppl")) and {"vocabulary", "tokens"} <= result.keys()):
            raise InputError("expected the output of `bbos-asr ppl --json`.", path)
        for key, fault in (
            ("vocabulary", "another vocabulary than {}. Train every model with one --vocab"),
            ("tokens", "another text than {}. Measure every model on one text"),
        ):
            if result[key] != results[0][key]:
                raise InputError(
                    f"this perplexity is on {fault.format(paths[0])}, or they do not compare.", path
                )
    return [float(result["ppl"]) for result in results]


def read_json(path: StrPath) -> dict[str, Any]:
    """The object in a JSON file, or an empty one if the file holds something else."""
    text = "\n".join(line for _, line in read_lines(path))
    try:
        document = json.loads(text, parse_int=float)
    except (ValueError, RecursionError):
        return {}
    return document if isinstance(document, dict) else {}


def is_number(value: Any) -> bool:
    return isinstance(value, float) and math.isfinite(value)


def _p_text(p: float | None) -> str:
    if p is None or math.isnan(p):
        return ""
    return "<0.002" if p < 0.002 else f"{p:.3f}"  # the least that 1,000 replicates can show
