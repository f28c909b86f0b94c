"""stm references and ctm hypotheses, against sclite."""

import re

import numpy as np
import pytest

from bbos_asr.score.details import write_details
from bbos_asr.score.system import score_systems
from tests.score.helpers import letters


def random_recording(name, random):
    """Segments with gaps and overlaps between them, and words that often fall on a boundary."""
    segments, words = [], []
    for channel in "AB":
        start = 1.37
        for _ in range(25):
            end = start + random.integers(1, 5) / 2
            text = " ".join(random.choice(["a", "B", "c", "(a)", "(d)", "{ b / c d }"], 3))
            text = random.choice([text, "", "IGNORE_TIME_SEGMENT_IN_SCORING"], p=[0.8, 0.1, 0.1])
            segments.append(f"{name} {channel} s{channel} {start:.2f} {end:.2f} <o> {text}\n")
            start = max(start + 0.25, end + random.choice([-0.5, 0, 0, 1]))
        for at in np.sort(random.choice(int(4 * start) + 8, 70, replace=False)) / 4 + 0.12:
            duration, word = random.choice([0.2, 0.5, 1.5]), random.choice(list("abcd"))
            words.append(f"{name} {channel} {at:.2f} {duration:.2f} {word}\n")
    return "".join(segments), "".join(words)


@pytest.mark.parametrize("seed", range(3))
def test_each_segments_counts_equal_sclites(seed, oracle, tmp_path):
    random = np.random.default_rng(seed)
    said, heard = tmp_path / "ref.stm", tmp_path / "hyp.ctm"
    recordings = [random_recording(f"r{number}", random) for number in range(3)]
    for path, parts in zip((said, heard), zip(*recordings, strict=True), strict=True):
        path.write_text("".join(parts))
    files = "-r", said, "stm", "-h", heard, "ctm"
    sgml = oracle("sclite", *files, "-D", "-f", 0, "-o", "sgml", "stdout", text=True).stdout
    pattern = r'file="(\w+)" channel="(\w)".*?R_T1="(\S+)" R_T2="(\S+)".*?>\n(.*?)</PATH>'
    theirs = {
        f"{file}-{channel}-{float(start):.2f}-{float(end):.2f}": re.findall(r"(?:^|:)(\w),", path)
        for file, channel, start, end, path in re.findall(pattern, sgml, re.DOTALL)
    }
    ours = letters(*score_systems(said, [heard]))
    assert len(ours) > 100 and ours == {name: "".join(path) for name, path in theirs.items()}


def test_optional_words_and_ignored_spans_by_hand(tmp_path):
    said, heard = tmp_path / "ref.stm", tmp_path / "hyp.ctm"
    said.write_text(
        "r A ann 0.0 2.0 (uh) snow fell\n"
        "r A gap 2.0 4.0 ignore_time_segment_in_scoring\n"
        "r A bob 4.0 6.0 (um) tea\n"
        "q A bob 0.0 1.0 unheard\n"
    )
    times = {"snow": 0.1, "fell": 1.7, "music": 1.9, "um": 4.0, "tea": 5.0, "late": 9.0}
    heard.write_text("".join(f"r 1 {at} 0.4 {word}\n" for word, at in times.items()))
    (score,) = score_systems(said, [heard])
    assert list(letters(score).values()) == ["CCC", "CCI", "D"] and len(score.missing) == 1
    write_details(score, tmp_path / "details")
    per_utt = (tmp_path / "details/per_utt").read_text().splitlines()
    assert per_utt[1].split()[2:] == ["***", "snow", "fell"]


def test_a_channel_may_be_absent_from_either_file(tmp_path):
    said, heard = tmp_path / "ref.stm", tmp_path / "hyp.ctm"
    said.write_text("r A ann 0.0 2.0 snow\nr B bob 0.0 2.0 tea\nq A ann 0.0 2.0 ice\n")
    heard.write_text("r B 0.1 0.4 tea\nq A 0.1 0.4 ice\nq B 0.1 0.4 hiss\n")
    (score,) = score_systems(said, [heard])
    assert (list(letters(score).values()), score.extra) == (["D", "C", "C"], 1)
