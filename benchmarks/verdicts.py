"""How often a verdict is false, and a true gain is found: `python -m benchmarks.verdicts`.

Two systems make substitutions in made-up test sets, which then go through `compare` as any do.
"""

from __future__ import annotations

from typing import NamedTuple

import click
import numpy as np

from bbos_asr.score.comparison import compare
from bbos_asr.tables import Column, Row, Table

ERROR_RATE = 0.15
SHARED_LUCK = 0.7  # of the words, which are as hard for one system as for the other
STRETCH_WORDS = 20
STRETCH_SPREAD = 0.04  # of the difference in error rate, from one stretch of speech to the next


class Design(NamedTuple):
    """`speaker_spread` is the standard deviation of the difference in error rate among speakers.

    It is zero where the verdict speaks only for the speakers at hand.
    """

    name: str
    utterances: list[int]  # of each speaker
    words: int  # of each utterance
    speaker_spread: float = 0.03


DESIGNS = [
    Design("200 commands of 3 words", [1] * 200, 3),
    Design("20 utterances of 20 words", [1] * 20, 20),
    Design("30 speakers, 200 words each", [10] * 30, 20),
    Design("8 speakers, 600 words each", [30] * 8, 20),
    Design("8 speakers, 100 to 2,000 words", [5, 5, 10, 10, 20, 30, 60, 100], 20),
    Design("5 recordings of 1,000 words", [1] * 5, 1000),
    Design("3 recordings of 1,000 words", [1] * 3, 1000, speaker_spread=0),
    Design("2 speakers, 1,000 words each", [50] * 2, 20, speaker_spread=0),
    Design("1 recording of 2,000 words", [1], 2000, speaker_spread=0),
]


def trial(design: Design, gain: float, random: np.random.Generator) -> Row:
    """The table's row for a new system whose error rate is lower by `gain`, on average."""
    ids = [f"s{s}-{u}" for s, count in enumerate(design.utterances) for u in range(count)]
    speaker = np.repeat(
        np.arange(len(design.utterances)), design.words * np.array(design.utterances)
    )
    size, speakers = len(speaker), len(design.utterances)
    stretch = np.arange(size) // min(STRETCH_WORDS, design.words)

    rate = ERROR_RATE * random.uniform(0.6, 1.4, speakers)[speaker]
    change = random.normal(-gain, design.speaker_spread, speakers)[speaker]
    change += random.normal(0, STRETCH_SPREAD, stretch[-1] + 1)[stretch]
    old_luck = random.random(size)
    new_luck = np.where(random.random(size) < SHARED_LUCK, old_luck, random.random(size))

    words = np.array([f"w{place % 997}" for place in range(size)])

    def transcripts(is_wrong: np.ndarray) -> dict[str, str]:
        rows = np.where(is_wrong, "x", words).reshape(len(ids), -1).tolist()
        return dict(zip(ids, map(" ".join, rows), strict=True))

    systems = {
        "old": transcripts(old_luck < rate - change / 2),
        "new": transcripts(new_luck < rate + change / 2),
    }
    return compare(transcripts(np.zeros(size, bool)), systems).table.rows[1]


def measure(design: Design, trials: int) -> Row:
    random = np.random.default_rng(0)
    equal = [trial(design, 0, random) for _ in range(trials)]
    row = {
        "name": design.name,
        "unit": equal[0]["sample_unit"],
        "scope": equal[0]["scope"],
        "false": np.mean([each["verdict"] != "within noise" for each in equal]),
        "false_mapsswe": np.mean([each["p_mapsswe"] < 0.05 for each in equal]),
    }
    for points in (3, 6):
        verdicts = [trial(design, points / 100, random)["verdict"] for _ in range(trials // 5)]
        row[f"found_{points}"] = np.mean([verdict.startswith("better") for verdict in verdicts])
    return row


@click.command()
@click.option("--trials", default=500, help="With equal systems. Each gain gets a fifth as many.")
def main(trials: int) -> None:
    columns = [
        Column("Test set", "{name}", left=True),
        Column("Resampled", "{unit}", left=True),
        Column("Holds only for", "{scope}", left=True),
        Column("False verdicts", "{false:.1%}"),
        Column("By MAPSSWE alone", "{false_mapsswe:.1%}"),
        Column("3 points found", "{found_3:.0%}"),
        Column("6 points found", "{found_6:.0%}"),
    ]
    click.echo(Table(columns, [measure(design, trials) for design in DESIGNS]).render("markdown"))


if __name__ == "__main__":
    main()
