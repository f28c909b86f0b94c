"""Several systems on one test set, as a table with intervals and paired tests."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath
from bbos_asr.score.conventions import Conventions
from bbos_asr.score.recall import Phrases, Recall, rare_word_recall
from bbos_asr.score.records import was_tuned_on_input
from bbos_asr.score.sampling import choose_sampling
from bbos_asr.score.speakers import Groups, speakers_of
from bbos_asr.score.system import Score, score_systems
from bbos_asr.score.verdicts import SIGNIFICANCE_LEVEL, PairedTests
from bbos_asr.tables import Column, Row, Table
from bbos_asr.text.transcripts import Source

TUNED_ON_INPUT = "tuned on this set"

_TEST_KEYS = ["change", "change_low", "change_high", "p_bootstrap", "z_mapsswe", "p_mapsswe"]


@dataclass(frozen=True)
class Comparison:
    """The systems' scores by name. The table tests each against the `baseline`."""

    scores: Mapping[str, Score]
    baseline: str
    perplexities: Mapping[str, float] = field(default_factory=dict)
    note: str = ""
    speakers: Groups | None = None
    phrases: Sequence[str] = ()

    @property
    def conventions(self) -> Conventions:
        return self.scores[self.baseline].conventions

    @cached_property
    def tests(self) -> PairedTests:
        return PairedTests(self.scores, choose_sampling(self.scores[self.baseline], self.speakers))

    @cached_property
    def tuned_on_input(self) -> list[str]:
        """The systems whose weights were tuned on these very utterances."""
        return [name for name, score in self.scores.items() if was_tuned_on_input(score)]

    @cached_property
    def recalls(self) -> dict[str, dict[str, Recall]]:
        """Each system's recall of "rare" words and, if there are phrases, of each "phrase"."""
        recalls = {name: {"rare": rare_word_recall(score)} for name, score in self.scores.items()}
        if self.phrases:
            phrases = Phrases(self.phrases, self.conventions)
            for name, score in self.scores.items():
                recalls[name]["phrase"] = phrases.recall(score)
        return recalls

    @cached_property
    def table(self) -> Table:
        rows = [self._row(name) for name in self.scores]
        return Table(self._columns(), rows, self.note, self._legend())

    def _columns(self) -> list[Column]:
        metric = self.conventions.metric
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
        if self.phrases:
            columns += [
                Column("Phrases", "{phrase_found}/{phrase_said}"),
                Column("False alarms", "{phrase_false_alarms}"),
            ]
        if len(self.scores) > 1:
            columns += [
                Column("Change", "{change:+.2f}"),
                Column(f"p {self.tests.method[:4]}", lambda row: _p_text(row["p_bootstrap"])),
                Column("p MAPSSWE", lambda row: _p_text(row["p_mapsswe"])),
                Column("Verdict", "{verdict}", left=True),
            ]
        if self.tuned_on_input:
            columns.append(Column("Caution", _caution, left=True))
        return columns

    def _legend(self) -> list[str]:
        conventions, total = self.conventions, self.scores[self.baseline].total
        legend = [
            f"Rates in percent, on {total.words:,} {conventions.counted} "
            f"in {total.utterances:,} utterances. {conventions.signature}"
        ]
        if self.tests.sample_count > 1:
            legend.append(self._sampling_legend())
        if len(self.scores) > 1:
            legend.append(
                f"Change is in {conventions.metric} from {self.baseline}, and is within noise "
                f"unless both paired tests give p < {SIGNIFICANCE_LEVEL}."
            )
        legend += [
            f"{name} lacks {len(score.missing):,} hypotheses, scored as deletions."
            for name, score in self.scores.items()
            if len(score.missing)
        ]
        return legend + [
            f"{name} was tuned on these very utterances, so its result is too good. Tune on "
            "another set, or cross-validate."
            for name in self.tuned_on_input
        ]

    def _sampling_legend(self) -> str:
        tests, sampling = self.tests, self.tests.sampling
        method = f"Intervals are from a {tests.method} of {tests.sample_count:,} {sampling.unit}"
        if sampling.scope:
            return f"{method}, and hold only for {sampling.scope}: there are too few to say more."
        if sampling.unit == "utterances" and self.speakers is None:
            return f"{method}. If some share a speaker, give --utt2spk."
        return f"{method}."

    def _row(self, name: str) -> Row:
        score = self.scores[name]
        total, rate = score.total, self.conventions.metric.lower()
        edits = {"sub": total.substitutions, "del": total.deletions, "ins": total.insertions}
        interval = self.tests.interval(name)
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
            **(self.recall_row(name) if self.phrases else {}),
            "baseline": self.baseline,
            **self._test_row(name),
            "resampling": self.tests.method,
            "samples": self.tests.sample_count,
            "sample_unit": self.tests.sampling.unit,
            "scope": self.tests.sampling.scope or None,
            "tuned_on_input": name in self.tuned_on_input,
            "signature": self.conventions.signature,
        }

    def recall_row(self, name: str) -> Row:
        return {
            f"{kind}_{key}": value
            for kind, recall in self.recalls[name].items()
            for key, value in (recall._asdict() | {"recall": recall.percent}).items()
        }

    def _test_row(self, name: str) -> Row:
        if name == self.baseline:
            return dict.fromkeys(_TEST_KEYS) | {"verdict": "baseline"}
        difference = self.tests.difference(name, self.baseline)
        matched = difference.matched
        values = [difference.change, *difference.resampled, matched.z, matched.p]
        return dict(zip(_TEST_KEYS, values, strict=True)) | {"verdict": difference.verdict}


def compare(
    reference: Source,
    hypotheses: Mapping[str, Source],
    conventions: Conventions | None = None,
    *,
    baseline: str | None = None,
    perplexities: Mapping[str, float] | None = None,
    note: str = "",
    has_ids: bool | None = None,
    utt2spk: StrPath | None = None,
    phrases: Sequence[str] = (),
) -> Comparison:
    """Score each named system, and test it against `baseline`, by default the first.

    Args:
        has_ids: whether the lines of plain files start with ids, if their words do not show it.
        utt2spk: the speakers, in place of those that the reference shows.
        phrases: names and phrases to count recall and false alarms of.
    """
    if not hypotheses:
        raise InputError("there is nothing to score. Give at least one system's hypotheses.")
    baseline = next(iter(hypotheses)) if baseline is None else baseline
    for name in [baseline, *(perplexities or {})]:
        if name not in hypotheses:
            raise InputError(f"no row is named {name!r}. Choose from: {', '.join(hypotheses)}.")
    scores = score_systems(reference, list(hypotheses.values()), conventions, has_ids)
    speakers = speakers_of(scores[0].reference, utt2spk)
    named = dict(zip(hypotheses, scores, strict=True))
    return Comparison(named, baseline, perplexities or {}, note, speakers, phrases)


def _caution(row: Row) -> str:
    return TUNED_ON_INPUT if row["tuned_on_input"] else ""


def _p_text(p: float | None) -> str:
    if p is None or math.isnan(p):
        return ""
    return "<0.002" if p < 0.002 else f"{p:.3f}"  # the least that 1,000 replicates can show
