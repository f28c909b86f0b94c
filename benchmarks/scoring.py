"""Word error rate of every hypothesis in the 10-best lists of LibriSpeech's test-other."""

from __future__ import annotations

import json
from pathlib import Path

from bbos_asr.text.transcripts import read_transcripts
from bbos_asr.text.transcripts.trn import write_trn
from benchmarks.harness import DATA, Peer, Race, Workspace, bbos, python

LISTS = DATA / "nbest/test_other"

JIWER = """
import sys, jiwer
said, heard = ([line.partition(" ")[2] for line in open(path)] for path in sys.argv[1:])
result = jiwer.process_words(said, heard)
print(result.substitutions + result.deletions + result.insertions)
"""


JIWER_ON_PROSE = """
import sys, pathlib, jiwer
from whisper_normalizer.english import EnglishTextNormalizer
english = EnglishTextNormalizer()
folders = [sorted(pathlib.Path(folder).iterdir()) for folder in sys.argv[1:]]
said, *systems = ([english(file.read_text()) for file in files] for files in folders)
print([jiwer.wer(said, heard) for heard in systems])
"""


def _texts(work: Workspace, copies: int) -> list[Path]:
    """References and hypotheses as Kaldi text, with one id for each entry of each list."""

    def write(path: Path, is_reference: bool) -> None:
        reference = read_transcripts(LISTS / "ref.txt")
        lines = sorted(
            f"{utterance}_{text.parent.name} "
            f"{' '.join(reference[utterance] if is_reference else words)}\n"
            for text in LISTS.glob("logdir/*/*best_recog/text")
            for utterance, words in read_transcripts(text).items()
        )
        path.write_text("".join(f"{copy}{line}" for copy in range(copies) for line in lines))

    return [
        work.cached(f"wer-ref-{copies}.txt", lambda path: write(path, True)),
        work.cached(f"wer-hyp-{copies}.txt", lambda path: write(path, False)),
    ]


def _same_errors(ours: str, theirs: str) -> None:
    errors = sum(json.loads(ours)[0][kind] for kind in ("sub", "del", "ins"))
    assert str(errors) in theirs.split(), f"we count {errors} errors, and the peer does not"


def wer_sclite(work: Workspace) -> Race:
    def as_trn(text: Path) -> Path:
        return work.cached(f"{text.stem}.trn", lambda path: write_trn(read_transcripts(text), path))

    said, heard = map(as_trn, _texts(work, 1))
    sclite = ["sclite", "-r", said, "trn", "-h", heard, "trn", "-i", "rm", "-o", "rsum", "stdout"]
    return Race(
        "WER of 29,390 hypotheses, sclite's alignment",
        bbos("score", said, heard, "--aligner", "sclite", "--json"),
        [Peer("sclite", sclite, target=5)],
        check=_same_errors,
    )


def wer_jiwer(work: Workspace) -> Race:
    texts = _texts(work, 1)
    return Race(
        "WER of 29,390 hypotheses",
        bbos("score", *texts, "--json"),
        [Peer("jiwer", python("-c", JIWER, *texts), target=2), _compute_wer(texts, target=None)],
        check=_same_errors,
    )


def wer_kaldi(work: Workspace) -> Race:
    texts = _texts(work, 10)
    return Race(
        "WER of 293,900 hypotheses",
        bbos("score", *texts, "--json"),
        [_compute_wer(texts, target=1)],
        check=_same_errors,
    )


def wer_calls(work: Workspace) -> Race:
    """Both sides spend most of their time in the same normaliser."""
    names = "reference", "amazon", "google", "microsoft"
    folders = [DATA / "earnings/calls" / name for name in names]
    return Race(
        "WER of three systems on five whole calls, normalised",
        bbos("score", *folders, "--json"),
        [Peer("jiwer", python("-c", JIWER_ON_PROSE, *folders), target=None)],
    )


def _compute_wer(texts: list[Path], target: float | None) -> Peer:
    return Peer("compute-wer", ["compute-wer", *(f"ark:{text}" for text in texts)], target)


ROWS = [wer_sclite, wer_jiwer, wer_kaldi, wer_calls]
