"""What counts as a word and as a match. Error rates compare only under equal conventions."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass

from bbos_asr import __version__
from bbos_asr.errors import InputError
from bbos_asr.text.transcripts import Transcripts

# Applied in order, inside words too, as Kaldi's local/wer_ref_filter and wer_hyp_filter do.
FILTERS: dict[str, dict[str, str]] = {
    "none": {},
    "wsj": dict.fromkeys(["<NOISE>", "<SPOKEN_NOISE>", "<UNK>", ":", "*"], "")
    | {
        "-HOLDER": "HOLDER",
        "COMPAIGN": "CAMPAIGN",
        "APPROACHES-": "APPROACHES",
        "RESEACHERS": "RESEARCHERS",
    },
}


def words_parted_by_case(said: set[str], heard: set[str]) -> set[str]:
    """The words of `said` that match only once folded, if most of the shared words are such."""
    folded = set(map(str.lower, heard))
    parted = {word for word in said - heard if word.lower() in folded}
    return parted if len(parted) > len(said & heard) else set()


@dataclass(frozen=True)
class Conventions:
    """With `ignore_case` unset, Kaldi heeds case and sclite ignores it for the letters A to Z.

    `score_systems` then sets it if a whole file is plainly in another case than its reference.
    """

    aligner: str = "kaldi"
    filter: str = "none"
    ignore_case: bool | None = None
    characters: bool = False

    def __post_init__(self) -> None:
        if self.filter not in FILTERS:
            raise InputError(f"there is no filter {self.filter!r}. Choose {' or '.join(FILTERS)}.")

    @property
    def metric(self) -> str:
        return "CER" if self.characters else "WER"

    @property
    def unit(self) -> str:
        return "characters" if self.characters else "words"

    @property
    def case(self) -> str:
        if self.ignore_case is None and self.aligner == "sclite":
            return "ascii-folded"
        return "folded" if self.ignore_case else "kept"

    @property
    def signature(self) -> str:
        settings = f"unit:{self.unit}|aligner:{self.aligner}|filter:{self.filter}|case:{self.case}"
        return f"{settings}|version:{__version__}"

    def apply(self, transcripts: Transcripts) -> Transcripts:
        if self.filter == "none" and self.case == "kept" and not self.characters:
            return transcripts
        return transcripts.rewritten(self._rewrite)

    def _rewrite(self, text: str) -> str:
        for old, new in FILTERS[self.filter].items():
            text = text.replace(old, new)
        if self.case != "kept":
            text = text.lower() if self.ignore_case else text.encode().lower().decode()
        if self.characters:
            text = " ".join(re.sub(r"[^\S\n]+", "", unicodedata.normalize("NFC", text)))
        return text
