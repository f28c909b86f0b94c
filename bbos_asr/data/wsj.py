"""The Wall Street Journal corpus: WSJ0 (LDC93S6) and WSJ1 (LDC94S13), prepared as Kaldi does."""

from __future__ import annotations

import functools
import logging
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import dropwhile
from pathlib import Path
from typing import NamedTuple

from bbos_asr.data.audio import file_recording
from bbos_asr.data.folders import MARKS_OF_A_SET, Manifests, manifests, write_folder
from bbos_asr.data.text import commonest_words, shuffled, write_lines
from bbos_asr.data.wsj_discs import Discs, Place, disc_lines, disc_name
from bbos_asr.errors import InputError, require
from bbos_asr.io.files import StrPath, split_words
from bbos_asr.io.scratch import write_together
from bbos_asr.progress import track

log = logging.getLogger(__name__)

NOISE = "<NOISE>"
HELD_OUT_SENTENCES = 4300
COMMONEST = "commonest"
HUB_AND_SPOKES = "test_hub1_spokes"


class _Set(NamedTuple):
    indices: tuple[Place, ...]
    sizes: tuple[int, ...]


_SI84 = Place("11-13.1", "wsj0/doc/indices/train/tr_s_wv1.ndx")
_EVAL92, _EVAL93 = "wsj0/doc/indices/test/nvp", "wsj1/doc/indices/wsj1/eval"
_SETS = {
    "train_si84": _Set((_SI84,), (7138,)),
    "train_si284": _Set((_SI84, Place("13-34.1", "wsj1/doc/indices/si_tr_s.ndx")), (37416,)),
    "test_dev93": _Set((Place("13-34.1", "wsj1/doc/indices/h1_p0.ndx"),), (503,)),
    "test_dev93_5k": _Set((Place("13-34.1", "wsj1/doc/indices/h2_p0.ndx"),), (513,)),
    "test_eval92": _Set((Place("11-13.1", f"{_EVAL92}/si_et_20.ndx"),), (333,)),
    "test_eval92_5k": _Set((Place("11-13.1", f"{_EVAL92}/si_et_05.ndx"),), (330,)),
    "test_eval93": _Set((Place("13-32.1", f"{_EVAL93}/h1_p0.ndx"),), (213,)),
    # Kaldi's two preparation scripts disagree on this size.
    "test_eval93_5k": _Set((Place("13-32.1", f"{_EVAL93}/h2_p0.ndx"),), (215, 213)),
    HUB_AND_SPOKES: _Set((), (1285,)),
}
KALDI_SETS = tuple(name for name in _SETS if name != HUB_AND_SPOKES)
_TRAINING_INDICES = [
    Place("13-32.1", f"wsj1/doc/indices/wsj1/train/tr_{term}_wv1.ndx") for term in "sl"
]
_LM_FOLDER = "wsj1/doc/lng_modl"
_BASELINES = ("bcb20onp", "tcb20onp", "bcb05onp", "tcb05cnp")

_RESPELT = {"%PERCENT": "PERCENT", ".POINT": "POINT", "--DASH": "-DASH"}
_DROPPED = re.compile(r"^\[<\w+\]$|^\[\w+>\]$|\[\w+/\]$|\[/\w+\]$|^[~.]$")


def normalize_transcript(transcript: str) -> str:
    """A `.dot` transcript by the rules of Kaldi's normalize_transcript.pl."""
    words = []
    for word in split_words(transcript.upper().replace("\\", "")):
        if _DROPPED.search(word):  # noise that overlaps a word, a truncation or a pause
            continue
        if re.search(r"\[\w+\]", word):
            words.append(NOISE)
        else:  # <WORD> was spoken, and then taken back
            words.append(_RESPELT.get(word) or re.sub(r"^<([\w']+)>$", r"\1", word))
    return " ".join(words)


def prepare_wsj(
    corpus_dir: StrPath | Sequence[StrPath],
    output_dir: StrPath | None = None,
    dataset_parts: Sequence[str] = KALDI_SETS,
    *,
    lm_text: str | None = "newspaper",
    word_list: str = "wlist20o",
    check_counts: bool = True,
) -> dict[str, Manifests]:
    """Make lhotse manifests for WSJ, reading only the headers of the audio.

    :param corpus_dir: the folder or folders that hold the discs, or `wsj0/` and `wsj1/`.
    :param output_dir: where to write a Kaldi data folder with manifests for each set, and `lm/`.
    :param dataset_parts: the sets to prepare: any of `KALDI_SETS`, and `test_hub1_spokes`.
    :param lm_text: the text for `lm/`: `newspaper`, WSJ1's training `transcripts`, or None.
    :param word_list: the discs' list that becomes `lm/vocab.txt`, or `commonest`.
    :param check_counts: whether to refuse a set whose size is not the known one.
    :return: for each set, its `recordings` and `supervisions`.
    """
    parts = [dataset_parts] if isinstance(dataset_parts, str) else list(dataset_parts)
    if unknown := [part for part in parts if part not in _SETS]:
        raise InputError(f"WSJ has no set {unknown[0]!r}. Choose from {', '.join(_SETS)}.")
    if lm_text not in ("newspaper", "transcripts", None):
        raise InputError(f"the LM text is 'newspaper', 'transcripts' or None, not {lm_text!r}.")
    discs = Discs([corpus_dir] if isinstance(corpus_dir, str | os.PathLike) else corpus_dir)
    prepared = {part: _prepare_set(discs, part, check_counts) for part in dict.fromkeys(parts)}
    if output_dir is not None:
        with write_together(output_dir, last=MARKS_OF_A_SET) as scratch:
            if lm_text:
                _write_lm_data(discs, lm_text, word_list, scratch / "lm")
            for part, pair in prepared.items():
                if lm_text and part.startswith("test_"):
                    sentences = _without_noise(segment.text for segment in pair["supervisions"])
                    write_lines(sentences, scratch / "lm" / f"{part}.txt")
                write_folder(pair, scratch / part, "wsj", part)
    return prepared


def _prepare_set(discs: Discs, part: str, check_counts: bool) -> Manifests:
    indices, sizes = _SETS[part]
    if part == HUB_AND_SPOKES:
        listed = discs.children(Place("13-32.1", _EVAL93), part)
        files = [listed[name] for name in listed if re.match(r"(h1|s[129])\D.*ndx$", name)]
    else:
        files = discs.need(list(indices), part)
    places = _read_indices(files)
    if not places or (check_counts and len(places) not in sizes):
        fault = f"{part} has {len(places):,} utterances, where {sizes[0]:,} are expected"
        if part != HUB_AND_SPOKES or not places:
            remedy = "Copy its index again, or accept that with --no-check-counts"
            raise InputError(f"{fault}. {remedy}.", files[-1] if files else None)
        log.warning("%s: the BBOS paper does not list the indices that it used.", fault)
    paths = dict(zip(places, discs.need(list(places.values()), part), strict=True))
    text = _transcripts(discs, list(places), part)
    segment = require("lhotse", "audio").SupervisionSegment
    recordings = [file_recording(name, paths[name]) for name in track(paths, part)]
    supervisions = [
        segment(r.id, r.id, 0.0, r.duration, text=text[r.id], language="English", speaker=r.id[:3])
        for r in recordings
    ]
    return manifests(recordings, supervisions)


def _read_indices(files: list[Path]) -> dict[str, Place]:
    """Each utterance's close-talking recording. The Spokes' indices overlap."""
    places = {}
    for file in files:
        for number, line in enumerate(disc_lines(file), 1):
            line = line.strip().lower()
            if not line or line.startswith(";"):
                continue
            match = re.fullmatch(r"(\S+?):\s*/?(wsj[01]/\S*/(\w{8}))(\.\w+)?", line)
            if not match or not (disc := disc_name(match[1])):
                example = "11_1_1:wsj0/si_tr_s/01i/01ic0201.wv1"
                raise InputError(f"expected a line such as {example}.", file, number)
            path = match[2]
            if path.startswith("wsj1/si_et_"):  # the indices confuse these two discs
                disc = "13-32.1" if path.startswith("wsj1/si_et_s9") else "13-33.1"
            # Speaker 401 is indexed, but is no part of the standard training sets.
            if match[4] in (None, ".wv1") and not path.startswith("wsj0/si_tr_s/401"):
                places[match[3]] = Place(disc, f"{path}.wv1")
    return places


def _transcripts(discs: Discs, utterances: list[str], purpose: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for session in dict.fromkeys(name[:6] for name in utterances):
        for file in discs.transcript_files.get(session, ()):
            lines = (re.fullmatch(r"(.*)\((\w{8})\)\s*", line) for line in disc_lines(file))
            found |= {line[2].lower(): line[1] for line in lines if line}
    if missing := [name for name in utterances if name not in found]:
        raise InputError(
            f"{purpose} lacks {len(missing)} transcripts, such as that of {missing[0]}, which "
            f"belongs in {missing[0][:6]}00.dot. Add the discs that hold the .dot files."
        )
    return {name: normalize_transcript(found[name]) for name in utterances}


def _without_noise(transcripts: Iterable[str]) -> list[str]:
    spoken = (" ".join(split_words(line.replace(NOISE, ""))) for line in transcripts)
    return list(filter(None, spoken))


def _write_lm_data(discs: Discs, source: str, word_list: str, folder: Path) -> None:
    words = [] if word_list == COMMONEST else _read_word_list(discs, word_list)
    if source == "newspaper":
        sentences = list(_newspaper(discs, set(words)))
    else:
        purpose = "the WSJ1 training text"
        utterances = _read_indices(discs.need(_TRAINING_INDICES, purpose))
        sentences = _without_noise(_transcripts(discs, list(utterances), purpose).values())
    # Several speakers read one prompt, so every copy of a held-out sentence is held out.
    distinct = shuffled(set(sentences))
    dev = distinct[: min(HELD_OUT_SENTENCES, len(distinct) // 10 + 1)]
    held_out = set(dev)
    train = [sentence for sentence in sentences if sentence not in held_out]
    if not train:
        raise InputError(f"the discs hold too little {source} text. Copy them again.")
    write_lines(train, folder / "train.txt")
    write_lines(dev, folder / "dev.txt")
    write_lines(words or commonest_words(train, 20_000), folder / "vocab.txt")
    for name in _BASELINES:
        if path := discs.find(Place("13-32.1", f"{_LM_FOLDER}/base_lm/{name}.z")):
            model = dropwhile(lambda line: not line.startswith("\\data\\"), disc_lines(path))
            write_lines(model, folder / f"{name}.arpa.gz")


def _read_word_list(discs: Discs, name: str) -> list[str]:
    folders = [
        Place("13-34.1", _LM_FOLDER),
        Place("11-13.1", "wsj0/doc/lng_modl"),
        Place("11-13.1", "wsj0/lng_modl"),
    ]
    places = (Place(disc, f"{folder}/vocab/{name.lower()}.nvp") for disc, folder in folders)
    path = next(filter(None, map(discs.find, places)), None)
    if path is None:
        raise InputError(
            f"the discs have no {name}.nvp. Add disc 13-34.1 or 11-13.1, or give --word-list "
            f"{COMMONEST} for the text's 20,000 commonest words, unlike published figures."
        )
    lines = (line for line in disc_lines(path) if not re.match(r"#(#|\s|$)", line))
    return sorted({word.upper() for line in lines for word in split_words(line)})


def _newspaper(discs: Discs, vocabulary: set[str]) -> Iterator[str]:
    years = [Place("13-32.1", f"{_LM_FOLDER}/lm_train/np_data/{year}") for year in (87, 88, 89)]
    listed = [discs.children(year, "the newspaper text") for year in years]
    files = [path for year in listed for name, path in year.items() if name.endswith(".z")]
    # Some sentence ends were left in the text, as a full stop on a word that takes none.
    break_sentences = functools.partial(
        re.compile(r"(?<!\S)[^.\s]{2,}\.(?!\S)").sub,
        lambda end: end[0] if not vocabulary or end[0] in vocabulary else f"{end[0][:-1]}\n",
    )
    for file in track(files, "Reading the newspaper text"):
        text = "\n".join(line for line in disc_lines(file) if not line.startswith("<")).upper()
        yield from filter(None, map(str.strip, break_sentences(text).split("\n")))
