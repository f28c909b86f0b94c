"""A sweep's tables, laid out as in the paper, and its plot."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from bbos_asr.errors import require
from bbos_asr.sweep.mixtures import SHUFFLED, Trial, Trials
from bbos_asr.tables import Column, Row, Table

if TYPE_CHECKING:
    from bbos_asr.sweep.word_errors import Recognised

TITLES = {
    "none": "BBOS",
    "hits": "HITS",
    "modularity": "Modularity",
    "pagerank": "PageRank",
    "degree": "Degree",
    SHUFFLED: "Shuffled",
}


def listed(numbers: Sequence[object]) -> str:
    return ",".join(map(str, numbers))


def every_mixture(trials: Sequence[Trial], note: str) -> Table:
    columns = [Column("Metric", "{metric}", left=True), Column("Bins", "{bins}", left=True)]
    rows = [
        {"metric": trial.name, "bins": listed(trial.bins), "ppl": trial.ppl}
        | {"dev_ppl": trial.dev_ppl, "weights": listed([f"{w:.6f}" for w in trial.weights])}
        for trial in trials
    ]
    return Table([*columns, Column("Perplexity", "{ppl:.2f}")], rows, note)


def table_one(trials: Trials, note: str) -> Table:
    """Perplexity with each bin alone, with the first few, and with the best subset."""
    subsets = {f"d = {d}": [d] for d in trials.distances}
    subsets |= {f"1 ≤ d ≤ {d}": list(range(1, d + 1)) for d in trials.distances[1:]}
    rows: list[Row] = [
        {"bins": title} | {name: trials.find(name, bins).ppl for name in TITLES}
        for title, bins in subsets.items()
    ]
    best = {name: min(trials.mixtures[name], key=lambda t: t.dev_ppl) for name in TITLES}
    rows.append({"bins": "best on dev"} | {name: trial.ppl for name, trial in best.items()})
    columns = [Column(title, f"{{{name}:.2f}}") for name, title in TITLES.items()]
    baselines = "; ".join(f"{name} {trial.ppl:.2f}" for name, trial in trials.baselines.items())
    choices = "; ".join(f"{TITLES[name]} {listed(trial.bins)}" for name, trial in best.items())
    legend = [f"Without bins: {baselines}.", f"Best bins on dev: {choices}."]
    return Table([Column("Bins", "{bins}", left=True), *columns], rows, note, legend)


def table_two(results: Sequence[Recognised], note: str) -> Table:
    rows = [
        {"model": TITLES.get(trial.name, trial.name), "bins": listed(trial.bins), "ppl": trial.ppl}
        | {"dev_wer": dev_wer, "words": counts.words}
        | {
            name: 100 * errors / max(counts.words, 1)
            for name, errors in (
                ("sub", counts.substitutions),
                ("del", counts.deletions),
                ("ins", counts.insertions),
                ("wer", counts.errors),
            )
        }
        for trial, dev_wer, counts, _ in results
    ]
    columns = [Column("Model", "{model}", left=True), Column("Bins", "{bins}", left=True)]
    columns += [
        Column(key.upper(), f"{{{key}:.2f}}") for key in ("ppl", "sub", "del", "ins", "wer")
    ]
    legend = [
        f"Errors are in percent of {results[0].counts.words:,} words. Each row's weights, and "
        "from the fourth row on its bins, were chosen by WER on dev."
    ]
    return Table([*columns, Column("Dev WER", "{dev_wer:.2f}")], rows, note, legend)


def plot(trials: Trials, path: Path) -> None:
    """Every mixture as a dot, by metric and number of bins, against the baselines."""
    figure = require("matplotlib.figure", "ontology").Figure((8, 4.5), layout="constrained")
    axes = figure.subplots()
    tried = [(place, t) for place, name in enumerate(TITLES) for t in trials.mixtures[name]]
    sizes, most = [len(trial.bins) for _, trial in tried], len(trials.distances)
    across = [place + 0.7 * (len(t.bins) - (most + 1) / 2) / most for place, t in tried]
    dots = axes.scatter(across, [trial.ppl for _, trial in tried], 14, sizes, cmap="viridis")
    for name, trial in trials.baselines.items():
        axes.axhline(trial.ppl, color="grey", linestyle="--", linewidth=1)
        axes.text(0.01, trial.ppl, name, transform=axes.get_yaxis_transform(), va="bottom")
    axes.set_xticks(range(len(TITLES)), TITLES.values())
    axes.set_ylabel("Perplexity")
    axes.margins(y=0.08)
    figure.legend(*dots.legend_elements(), title="Bins", loc="outside right center")
    figure.savefig(path, dpi=100, format="png")
