"""What counts as a word and as a match. Error rates compare only under equal conventions."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from bbos_asr import __version__
from bbos_asr.errors import InputError
from bbos_asr.text.leaderboard import leaderboard_form
from bbos_asr.text.prose import is_english, is_formatted, sample_lines
from bbos_asr.text.transcripts import Transcripts
from bbos_asr.text.transcripts.trn import MARKS


class Unit(NamedTuple):
    metric: str
    plural: str


UNITS = {
    "word": Unit("WER", "words"),
    "char": Unit("CER", "characters"),
    "mixed": Unit("MER", "tokens"),
}
NORMALIZERS = ("english", "basic", "none")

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

# Scripts with no blanks between words: Thai, Lao, Burmese, Khmer, kana and Chinese characters.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff"
    "\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af"
)
_LEAST_UNSPACED_SHARE = 0.01  # a stray character does not make English text mixed
_BETWEEN_MARKS = re.compile(f"[^\n{MARKS}]+")


def words_parted_by_case(said: set[str], heard: set[str]) -> set[str]:
    """The words of `said` that match only once folded, if most of the shared words are such."""
    folded = set(map(str.lower, heard))
    parted = {word for word in said - heard if word.lower() in folded}
    return parted if len(parted) > len(said & heard) else set()


@dataclass(frozen=True)
class Conventions:
    """How to score. `settled` replaces each "auto" with what the transcripts call for.

    Args:
        aligner: "kaldi" or "sclite". An stm reference calls for sclite's.
        filter: a name in `FILTERS`.
        ignore_case: if unset, Kaldi heeds case and sclite ignores it for the letters A to Z.
        unit: a name in `UNITS`. "mixed" counts Chinese and the like by character, the rest by word.
        normalize: a name in `NORMALIZERS`. Formatted prose calls for "english" or "basic".
    """

    aligner: str = "auto"
    filter: str = "none"
    ignore_case: bool | None = None
    unit: str = "auto"
    normalize: str = "auto"

    def __post_init__(self) -> None:
        for kind, name, choices in (
            ("filter", self.filter, [*FILTERS]),
            ("unit", self.unit, ["auto", *UNITS]),
            ("normalizer", self.normalize, ["auto", *NORMALIZERS]),
        ):
            if name not in choices:
                raise InputError(f"there is no {kind} {name!r}. Choose from: {', '.join(choices)}.")
        if self.ignore_case is False and self._normalizes:
            raise InputError(f"--normalize {self.normalize} folds case. Leave out --keep-case.")

    def settled(self, reference: Transcripts, hypotheses: Sequence[Transcripts]) -> Conventions:
        """One choice for all the systems, so that they compare."""
        aligner, unit, normalize = self.aligner, self.unit, self.normalize
        if aligner == "auto":
            aligner = "sclite" if reference.origin.format == "stm" else "kaldi"
        if unit == "auto":
            unit = _unit_for(reference)
        if normalize == "auto":
            if self.ignore_case is False or not _any_is_formatted([reference, *hypotheses]):
                normalize = "none"
            else:
                normalize = "english" if is_english(reference.sample) else "basic"
        return replace(self, aligner=aligner, unit=unit, normalize=normalize)

    @property
    def metric(self) -> str:
        return UNITS.get(self.unit, UNITS["word"]).metric

    @property
    def counted(self) -> str:
        """What the rates are in percent of, such as "words"."""
        return UNITS.get(self.unit, UNITS["word"]).plural

    @property
    def case(self) -> str:
        if self.ignore_case or self._normalizes:
            return "folded"
        return "ascii-folded" if self.ignore_case is None and self.aligner == "sclite" else "kept"

    @property
    def signature(self) -> str:
        settings = {
            "unit": "mixed" if self.unit == "mixed" else self.counted,
            "aligner": self.aligner,
            "filter": self.filter,
            "normalize": self.normalize,
            "case": self.case,
            "version": __version__,
        }
        return "|".join(f"{name}:{value}" for name, value in settings.items())

    def apply(self, transcripts: Transcripts) -> Transcripts:
        if self.filter == "none" and self.case == "kept" and self.counted == "words":
            return transcripts
        return transcripts.rewritten(self.rewrite)

    def rewrite(self, text: str) -> str:
        """Lines of words as they are compared, with a blank between one unit and the next."""
        for old, new in FILTERS[self.filter].items():
            text = text.replace(old, new)
        if self._normalizes:
            form_of = cache(lambda words: leaderboard_form(words, self.normalize == "english"))
            text = _BETWEEN_MARKS.sub(lambda found: f" {form_of(found[0])} ", text)
        elif self.case != "kept":
            text = text.lower() if self.ignore_case else text.encode().lower().decode()
        if self.unit == "char":
            text = " ".join(re.sub(r"[^\S\n]+", "", unicodedata.normalize("NFC", text)))
        elif self.unit == "mixed":
            text = re.sub(r"[^\S\n]", " ", unicodedata.normalize("NFC", text))
            text = re.sub(f"[{_UNSPACED}]", r" \g<0> ", text)
        return text

    @property
    def _normalizes(self) -> bool:
        return self.normalize not in ("auto", "none")


def _any_is_formatted(sides: Sequence[Transcripts]) -> bool:
    """Curly apostrophes are formatting too, where another file has straight ones."""
    if any(is_formatted(side.sample) for side in sides):
        return True
    curly = [not side.text.isascii() and "’" in "".join(side.sample) for side in sides]
    others = [side for side, is_curly in zip(sides, curly, strict=True) if not is_curly]
    return any(curly) and any("'" in "".join(side.sample) for side in others)


def _unit_for(reference: Transcripts) -> str:
    if reference.text.isascii():
        return "word"
    text = " ".join(sample_lines(reference.sample))
    rest, characters = re.subn(f"[{_UNSPACED}]", " ", text)
    words = len(re.findall(r"[^\W\d_]+", rest))
    if characters <= _LEAST_UNSPACED_SHARE * words:
        return "word"
    return "mixed" if words else "char"
