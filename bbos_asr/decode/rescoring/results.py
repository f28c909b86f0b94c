"""The folder that `rescore` or a first pass writes, and that every command can read again."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from bbos_asr.decode.formats.facts import REPORT, WEIGHTS, encode_report
from bbos_asr.decode.lattice.symbol_table import SymbolTable
from bbos_asr.decode.lattice.weights import Weights, write_weights
from bbos_asr.decode.rescoring.outputs import Written
from bbos_asr.decode.rescoring.stage import Notes
from bbos_asr.io.result_folder import Staging
from bbos_asr.io.symbols import write_symbols
from bbos_asr.io.torch_files import write_tensors

log = logging.getLogger(__name__)

_NAMES_SHOWN = 10


def write_results(
    folder: Staging,
    batches: Iterable[Written],
    weights: Weights,
    table: SymbolTable | None = None,
    **report: Any,
) -> tuple[int, Notes]:
    """Write what a `Job` made of each batch, and return the number of utterances and the notes.

    report.json gets the facts of the batches' `Origin`, and `report`. `table` becomes words.txt,
    for formats that have word ids. There must be at least one batch. A value of `report` that is
    known only once the batches have been read may be a function.
    """
    utterances, notes = 0, Notes()
    for number, written in enumerate(batches, 1):
        for name, content in written.files.items():
            folder.append(name, content, written.headers.get(name, b""))
        if written.tensors is not None:
            write_tensors(written.tensors, folder.path(f"lat.{number}.pt"))
        utterances += written.utterances
        notes.add(written.notes)
        origin = written.origin
    if table is not None and origin.format in ("kaldi", "k2"):
        write_symbols(table.symbols, folder.path("words.txt"))
    write_weights(weights, folder.path(WEIGHTS))
    report = {name: value() if callable(value) else value for name, value in report.items()}
    report = {"utterances": utterances} | asdict(notes) | report
    folder.append(REPORT, encode_report(origin, **report))
    return utterances, notes


def _some(names: Iterable[str]) -> str:
    ordered = sorted(names)
    return ", ".join(ordered[:_NAMES_SHOWN]) + (", ..." if len(ordered) > _NAMES_SHOWN else "")


def log_notes(notes: Notes) -> None:
    if notes.refused_words:
        log.warning(
            "The paths through %d words that the LM lacks are dropped: %s",
            *(len(notes.refused_words), _some(notes.refused_words)),
        )
    elif notes.unknown_words:
        log.info(
            "%d distinct words are outside the LM's vocabulary: %s",
            *(len(notes.unknown_words), _some(notes.unknown_words)),
        )
    if notes.not_in_old_lm:
        log.warning(
            "The old LM lacks %d words, so the paths through them are dropped: %s",
            *(len(notes.not_in_old_lm), _some(notes.not_in_old_lm)),
        )
    if notes.arcs_outside_beam:
        log.info(
            "The beam pruned %d arcs and kept %d. A larger --beam searches more of the lattices.",
            *(notes.arcs_outside_beam, notes.arcs_made),
        )
    if notes.capped:
        log.warning(
            "%d lattices reached --max-arcs and were pruned: %s",
            *(len(notes.capped), _some(notes.capped)),
        )
    if notes.kept_first_pass:
        named = (f"{name} ({_some(words)})" for name, words in notes.kept_first_pass.items())
        log.warning(
            "%d utterances keep their first-pass result, as each of their paths has a word that "
            "a model refuses: %s",
            *(len(notes.kept_first_pass), _some(named)),
        )
