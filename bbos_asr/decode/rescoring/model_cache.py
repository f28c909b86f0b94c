"""Loads the models of a rescoring job once in each process, wherever that runs."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from bbos_asr.decode.lattice.symbol_table import SymbolTable
from bbos_asr.lm import LanguageModel, load_grammar, load_model
from bbos_asr.lm.fst.epsilon import EpsilonGrammar
from bbos_asr.parallel import thread_map


class Models(NamedTuple):
    new: list[LanguageModel]
    old: EpsilonGrammar | None


@dataclass(frozen=True)
class SentFile:
    """A file as it was when a job was sent, by a path that does not depend on the folder."""

    path: Path
    modified_ns: int

    def __fspath__(self) -> str:
        return str(self.path)


def for_sending(value: Any) -> Any:
    """A path as a `SentFile`, and anything else as it is."""
    if isinstance(value, str | os.PathLike):
        return SentFile(Path(value).absolute(), Path(value).stat().st_mtime_ns)
    return value


def load_models(new: Sequence[Any], old: Any, table: SymbolTable) -> Models:
    """Each model is given by path or is loaded already."""

    def load(job: tuple[Any, bool]) -> Any:
        source, is_old = job
        if isinstance(source, str | os.PathLike):
            symbols = None if table.name is None else table.symbols
            source = (load_grammar if is_old else load_model)(os.fspath(source), symbols)
        return EpsilonGrammar(source) if is_old and source is not None else source

    old, *new = thread_map(load, [(old, True), *((each, False) for each in new)])
    return Models(new, old)


@lru_cache(maxsize=2)
def load_sent_models(
    new: tuple[SentFile, ...], old: SentFile | None, words: SentFile | None
) -> Models:
    """A worker gets a new job for each batch, and must not load the models for each."""
    return load_models(new, old, SymbolTable(words))
