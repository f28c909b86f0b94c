"""Writes lattices and N-best lists in any of the formats."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from bbos_asr.decode.formats import k2, lists
from bbos_asr.decode.formats.facts import REPORT, encode_report, facts_of, report_beside
from bbos_asr.decode.formats.kaldi import encode_archive
from bbos_asr.decode.formats.reading import SPECIFIER, log_input, read_lattices
from bbos_asr.decode.formats.slf_writer import encode_slf, slf_name
from bbos_asr.decode.lattice.lattices import FIRST_PASS_COLUMNS, GRAPH, LM, Lattices
from bbos_asr.decode.lattice.origin import Origin, System
from bbos_asr.decode.lattice.symbol_table import SymbolTable, WordsLike
from bbos_asr.decode.lattice.weights import Weights, default_weights
from bbos_asr.decode.search.nbest import nbest_paths
from bbos_asr.decode.search.paths import list_entries, prune
from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath, atomic_path, write_bytes
from bbos_asr.io.inputs import Inputs
from bbos_asr.io.result_folder import check_same_header, compressed, result_folder
from bbos_asr.io.symbols import write_symbols
from bbos_asr.io.torch_files import write_tensors
from bbos_asr.parallel import Workers
from bbos_asr.progress import track

log = logging.getLogger(__name__)

FORMATS = ("kaldi", "kaldi-text", "slf", "k2", "nbest", "espnet")
DEFAULT_LIST_SIZE = 100

_SLF_FILE = re.compile(r"\.(slf|lat)(\.(gz|bz2|xz|zst))?$")


def convert(
    source: StrPath,
    output: StrPath,
    to: str,
    *,
    words: WordsLike = None,
    n: int | None = None,
    beam: float | None = None,
    lm_weight: float | None = None,
    word_penalty: float | None = None,
    compact: bool = True,
    system: System | str | None = None,
    frame_shift: float | None = None,
    workers: Workers | None = None,
) -> None:
    """Write `source` in the format `to`, pruned to `beam` nats or cut to its `n` best if asked.

    The weights rank paths for `n` and `beam`. They are not applied to the costs written, but
    become the output's default weights. `system` and `frame_shift` are as for `read_lattices`.
    """
    inputs = Inputs([source, words])
    outputs = _files_named(os.fspath(output), to)
    uses_labels = to in ("kaldi", "kaldi-text", "k2")
    table = SymbolTable(words, keep_labels=uses_labels)
    batches = read_lattices(source, table, system=system, frame_shift=frame_shift)
    first = next(batches)
    log_input(source, first)
    if n is None and to in ("nbest", "espnet") and not first.are_lists:
        n = DEFAULT_LIST_SIZE
    if frame_shift is not None and (to in ("nbest", "espnet") or not first.arcs.frames.any()):
        raise InputError("no times would be written. Leave out --frame-shift.", source)
    weights = None
    if any(given is not None for given in (n, beam, lm_weight, word_penalty)):
        weights = default_weights(first.origin, lm_weight, word_penalty)
    extra = set() if to == "nbest" else first.arcs.costs.keys() - FIRST_PASS_COLUMNS
    own = first.origin.weights
    if unweighted := sorted(extra - set(own.columns if own else ())):
        log.warning("The %s format has no place for the column %s.", to, ", ".join(unweighted))
    if to == "slf" and first.origin.frame_shift is None and first.arcs.frames.any():
        log.info("The nodes get no times, since nothing says how long a frame is (--frame-shift).")

    def checked() -> Iterator[Lattices]:
        for batch in track(chain([first], batches), "Batches converted"):
            inputs.add(batch.origin.path)
            for path in outputs:
                inputs.protect(path)
            if uses_labels and words is not None and table.added:
                raise InputError(
                    f"the word {table.added[0]} is not in {table.name}. Give the recogniser's "
                    "table, or leave out --words to have one made.",
                    batch.origin.path,
                )
            yield batch
        if uses_labels and words is None and (table.added or table.name):
            if outputs[0] == "-":
                raise InputError("these words need a table. Give --words, or name a file to write.")
            # A full disk must not leave new lattices beside an old table.
            name = f"{outputs[0]}.words.txt"
            write_symbols(table.symbols, afterwards.enter_context(atomic_path(name)))
            log.info("The word ids are listed in %s.", name)

    reduce = partial(_reduced, weights=weights, n=n, beam=beam)
    reduced = (workers or Workers()).map(reduce, checked(), threads=True)
    if weights is not None and (lm_weight, word_penalty) != (None, None):
        reduced = map(weights.attached_to, reduced)
    if extra and own is not None:  # the ranking that they give must not be lost
        reduced = (own.folded(batch, extra) for batch in reduced)
    with ExitStack() as afterwards:
        write_lattices(reduced, output, to, compact=compact, inputs=[source, words])


def _reduced(
    lattices: Lattices, weights: Weights | None, n: int | None, beam: float | None
) -> Lattices:
    if weights is not None and beam is not None:
        lattices = prune(lattices, weights.nats(lattices), beam)
    if weights is not None and n is not None:
        lattices = nbest_paths(lattices, weights.cost(lattices.arcs), n).as_lists()
    return lattices


def write_lattices(
    batches: Iterable[Lattices],
    output: StrPath,
    to: str,
    *,
    compact: bool = True,
    inputs: Iterable[object] = (),
) -> str:
    """Write batches that share a symbol table, and return the name of the file or folder.

    Kaldi's formats also take `ark:FILE`, `ark,t:FILE` and `ark,scp:FILE,LIST`. `slf` writes a
    folder, unless `output` ends in `.slf` or `.lat`. `nbest` and `espnet` take N-best lists.
    In a folder, the files among `inputs` are left as they are. Facts of the batches' `Origin`
    that the format would not give back go into a report beside the lattices.
    """
    name = os.fspath(output)
    if to not in FORMATS:
        raise InputError(f"there is no format {to!r}. Choose from {', '.join(FORMATS)}.")
    if not compact and to not in ("kaldi", "kaldi-text"):
        raise InputError("--no-compact is for Kaldi's formats. Leave it out.")
    batches = iter(batches)
    if (first := next(batches, None)) is None:
        raise InputError("there are no lattices to write.", name)
    batches = chain([first], batches)
    origin, implied = _origins_of_output(first, to)
    if to == "espnet" or (to == "slf" and (Path(name).is_dir() or not _SLF_FILE.search(name))):
        with result_folder(name, inputs=inputs) as folder:
            for files in map(slf_files if to == "slf" else _espnet_files, batches):
                for file, content in compressed(files).items():
                    folder.append(file, content)
            if facts_of(origin) != facts_of(implied):
                folder.append(REPORT, encode_report(origin))
        return name
    with ExitStack() as afterwards:
        for file in _files_named(name, to):
            report = report_beside(file)
            if file != "-" and (facts_of(origin) != facts_of(implied) or report.exists()):
                afterwards.enter_context(atomic_path(report)).write_bytes(encode_report(origin))
        return _write_file(batches, name, to, compact)


def _files_named(output: str, to: str) -> list[str]:
    specifier = SPECIFIER.fullmatch(output) if to in ("kaldi", "kaldi-text") else None
    return specifier[2].split(",", "scp" in specifier[1]) if specifier else [output]


def _origins_of_output(first: Lattices, to: str) -> tuple[Origin, Origin]:
    """What is true of the output, and what a reader would make of it without a report."""
    origin = first.origin
    if to == "k2":  # the file holds them all
        return origin, origin
    if to == "slf":
        header = origin.weights and Weights(origin.weights.lm_weight, origin.weights.word_penalty)
        return origin, Origin(to, weights=header, frame_shift=origin.frame_shift)
    if to in ("kaldi", "kaldi-text"):
        return origin, Origin(to)
    origin = replace(origin, frame_shift=None, word_aligned=None)
    if to == "nbest":
        costs = first.arcs.costs
        system = lists.system_of_columns(bool(costs[GRAPH].any()), LM in costs)
        return origin, Origin(to).of_system(system)
    may_hide_lm = origin.may_hide_lm or bool(first.arcs.graph_cost.any())  # one total is written
    if origin.weights is not None:  # the total has the word penalty in it
        origin = replace(origin, weights=origin.weights.with_scales(None, 0.0))
    return replace(origin, may_hide_lm=may_hide_lm), Origin(to).of_system(System.END_TO_END)


def _write_file(batches: Iterable[Lattices], name: str, to: str, compact: bool) -> str:
    if to in ("kaldi", "kaldi-text"):
        return _write_archive(batches, name, to == "kaldi", compact)
    if to == "k2":
        write_tensors(k2.to_tensors(Lattices.concatenate(list(batches))), name)
    elif to == "nbest":
        _write_table(map(_lists_only, batches), name)
    else:
        texts = (text for batch in batches for text in encode_slf(batch))
        with write_bytes(name) as stream:
            stream.write(next(texts))
            if next(texts, None) is not None:
                raise InputError("an SLF file holds one lattice. Name a folder to write.", name)
    return name


def slf_files(lattices: Lattices) -> dict[str, bytes]:
    return dict(zip(map(slf_name, lattices.ids), encode_slf(lattices), strict=True))


def _lists_only(batch: Lattices) -> Lattices:
    if not batch.are_lists:
        raise InputError("these are lattices. Make lists of them first, with `nbest_paths`.")
    return batch


def _espnet_files(batch: Lattices) -> dict[str, bytes]:
    cost = default_weights(batch.origin).cost(batch.arcs)
    return lists.encode_espnet(batch, (-list_entries(_lists_only(batch)).total(cost)).tolist())


def _write_table(batches: Iterable[Lattices], path: str) -> None:
    with write_bytes(path) as stream:
        first = None
        for header, rows in map(lists.encode_table, batches):
            if first is None:
                stream.write(first := header)
            check_same_header(first, header)
            stream.write(rows)


def _write_archive(batches: Iterable[Lattices], path: str, binary: bool, compact: bool) -> str:
    index_path = None
    if specifier := SPECIFIER.fullmatch(path):
        options, path = specifier[1].split(","), specifier[2]
        binary &= "t" not in options
        if "scp" in options:
            path, _, index_path = path.partition(",")
        if path.lstrip().startswith("|") or index_path == "" or (index_path and path[-3:] == ".gz"):
            raise InputError(
                "expected ark:FILE, which is compressed if it ends in .gz, "
                "or ark,scp:FILE,LIST with a plain FILE.",
                specifier[0],
            )
    with ExitStack() as files:
        index = files.enter_context(write_bytes(index_path)) if index_path else None
        archive, offset = files.enter_context(write_bytes(path)), 0
        for batch in batches:
            for key, body in encode_archive(batch, binary=binary, compact=compact):
                archive.write(key + body)
                if index is not None:
                    index.write(key + os.fsencode(f"{path}:{offset + len(key)}\n"))
                offset += len(key) + len(body)
    return path
