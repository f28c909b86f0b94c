"""Writes lattices and N-best lists in any of the formats."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import chain
from pathlib import Path

from bbos_asr.decode.formats import k2, lists
from bbos_asr.decode.formats.kaldi import encode_archive
from bbos_asr.decode.formats.reading import SPECIFIER, read_lattices
from bbos_asr.decode.formats.slf import SECONDS_A_FRAME
from bbos_asr.decode.formats.slf_writer import encode_slf, slf_name
from bbos_asr.decode.lattice.lattices import ACOUSTIC, GRAPH, LM, Lattices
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
    frame_shift: float = SECONDS_A_FRAME,
    workers: Workers | None = None,
) -> None:
    """Write `source` in the format `to`, pruned to `beam` nats or cut to its `n` best if asked.

    The weights rank paths for `n` and `beam`, and are not applied to the costs written.
    """
    inputs = Inputs([source, words])
    specifier = SPECIFIER.fullmatch(os.fspath(output))
    outputs = specifier[2].split(",", "scp" in specifier[1]) if specifier else [os.fspath(output)]
    uses_labels = to in ("kaldi", "kaldi-text", "k2")
    table = SymbolTable(words, keep_labels=uses_labels)
    batches = read_lattices(source, table)
    first = next(batches)
    weights = default_weights(first.origin, lm_weight, word_penalty)
    if n is None and to in ("nbest", "espnet") and not first.are_lists:
        n = DEFAULT_LIST_SIZE
    if to != "nbest" and (extra := first.arcs.costs.keys() - {ACOUSTIC, GRAPH, LM}):
        log.warning("The %s format has no place for the column %s.", to, ", ".join(sorted(extra)))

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
    with ExitStack() as afterwards:
        write_lattices(
            reduced, output, to, compact=compact, frame_shift=frame_shift, inputs=[source, words]
        )


def _reduced(lattices: Lattices, weights: Weights, n: int | None, beam: float | None) -> Lattices:
    if beam is not None:
        lattices = prune(lattices, weights.cost(lattices.arcs), beam * weights.nat)
    if n is not None:
        lattices = nbest_paths(lattices, weights.cost(lattices.arcs), n).as_lists()
    return weights.attached_to(lattices)


def write_lattices(
    batches: Iterable[Lattices],
    output: StrPath,
    to: str,
    *,
    compact: bool = True,
    frame_shift: float = SECONDS_A_FRAME,
    inputs: Iterable[object] = (),
) -> str:
    """Write batches that share a symbol table, and return the name of the file or folder.

    Kaldi's formats also take `ark:FILE`, `ark,t:FILE` and `ark,scp:FILE,LIST`. `slf` writes a
    folder, unless `output` ends in `.slf` or `.lat`. `nbest` and `espnet` take N-best lists.
    In a folder, the files among `inputs` are left as they are.
    """
    name = os.fspath(output)
    if to in ("kaldi", "kaldi-text"):
        return _write_archive(batches, name, to == "kaldi", compact)
    if to == "k2":
        write_tensors(k2.to_tensors(Lattices.concatenate(list(batches))), name)
    elif to == "nbest":
        _write_table(map(_lists_only, batches), name)
    elif to == "slf" and _SLF_FILE.search(name) and not Path(name).is_dir():
        texts = (text for batch in batches for text in encode_slf(batch, frame_shift))
        with write_bytes(name) as stream:
            stream.write(next(texts))
            if next(texts, None) is not None:
                raise InputError("an SLF file holds one lattice. Name a folder to write.", name)
    elif to in ("slf", "espnet"):
        with result_folder(name, inputs=inputs) as folder:
            for batch in batches:
                files = slf_files(batch, frame_shift) if to == "slf" else _espnet_files(batch)
                for file, content in compressed(files).items():
                    folder.append(file, content)
    else:
        raise InputError(f"there is no format {to!r}. Choose from {', '.join(FORMATS)}.")
    return name


def slf_files(lattices: Lattices, frame_shift: float) -> dict[str, bytes]:
    return dict(zip(map(slf_name, lattices.ids), encode_slf(lattices, frame_shift), strict=True))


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
