"""The part of the first pass that runs on workers: pocketsphinx, from audio to raw lattices."""

from __future__ import annotations

import functools
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from bbos_asr.data.audio import read_segments
from bbos_asr.errors import BbosError, require

MAX_ORDER = 5
LM_FILE, LEXICON_FILE = "lm.arpa", "lexicon.dict"
EMPTY_LATTICE = b"VERSION=1.0\nN=2 L=1\nI=0 t=0\nI=1 t=0\nJ=0 S=0 E=1 W=!NULL\n"

_decoder_lock = threading.Lock()  # a Dask worker may run shards on several threads


class Shard(NamedTuple):
    """Utterances from one channel of one file or command."""

    kind: str
    source: str
    column: int
    spans: list[tuple[float, float]]


def pronunciations(words: Iterable[str]) -> dict[str, list[str]]:
    """The phones of those `words` that pocketsphinx's lexicon has, in whatever letter case."""
    lexicon = require("pocketsphinx", "audio").get_model_path("en-us/cmudict-en-us.dict")
    known = defaultdict(list)
    for line in Path(lexicon).read_text("utf-8").splitlines():
        entry, _, phones = line.partition(" ")
        known[entry.partition("(")[0]].append(phones)
    return {word: known[word.lower()] for word in words if word.lower() in known}


def lexicon_lines(lexicon: dict[str, list[str]]) -> Iterable[str]:
    for word, variants in lexicon.items():
        for number, phones in enumerate(variants, 1):
            yield f"{word} {phones}" if number == 1 else f"{word}({number}) {phones}"


@functools.lru_cache(maxsize=1)
def _decoder_and_lm(folder: Path) -> tuple[Any, Any]:
    if not (folder / LM_FILE).is_file():
        raise BbosError(f"a worker cannot see {folder}. Write to a folder that the workers share.")
    files = {"lm": str(folder / LM_FILE), "dict": str(folder / LEXICON_FILE)}
    # The flat-lexicon pass costs half as much again, and rescoring does its work anyway.
    options = {"fwdflat": False, "bestpath": False, "loglevel": "FATAL"}
    try:
        decoder = require("pocketsphinx", "audio").Decoder(**files, **options)
    except RuntimeError as error:
        raise BbosError(
            "pocketsphinx cannot load this LM. Try a smaller one, from `prune`."
        ) from error
    return decoder, decoder.get_lm()


def decode_shard(folder: Path, shard: Shard) -> list[bytes]:
    """An SLF lattice with acoustic scores alone for each span, with the LM kept in `folder`."""
    segments = read_segments(*shard)
    with _decoder_lock:
        return [_lattice(folder, samples.tobytes()) for samples in segments]


def _forget_earlier_utterances(decoder: Any, lm: Any) -> None:
    """pocketsphinx carries over its noise estimate, and state in the HMMs of its search."""
    decoder.reinit_feat()
    search = decoder.current_search()
    decoder.remove_search(search)  # merely replacing it would leak its memory
    decoder.add_lm(search, lm)  # builds the search anew, and reads no file
    decoder.activate_search(search)


def _lattice(folder: Path, pcm: bytes) -> bytes:
    if not pcm:
        return EMPTY_LATTICE
    decoder, lm = _decoder_and_lm(folder)
    _forget_earlier_utterances(decoder, lm)
    decoder.start_utt()
    decoder.process_raw(pcm, full_utt=True)
    decoder.end_utt()
    # The cepstral mean leaves out frames with no energy, so in digital silence it is 0 / 0. Every
    # feature is then NaN, and words are scored by the Gaussians that the utterance before chose.
    is_silent = "nan" in decoder.get_cmn().lower()
    if is_silent or (lattice := decoder.get_lattice()) is None:
        return EMPTY_LATTICE
    with tempfile.NamedTemporaryFile(dir=folder) as file:
        lattice.write_htk(file.name)
        text = file.read()
        file.write(b"\n")  # this fails on a full disk, which pocketsphinx does not report
    return text
