"""Saving a grammar together with its symbol table."""

from __future__ import annotations

import logging
from contextlib import ExitStack
from pathlib import Path

from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath, atomic_path
from bbos_asr.io.symbols import Symbols, read_symbols, write_symbols
from bbos_asr.lm.fst.grammar import Grammar
from bbos_asr.lm.fst.reader import vocabulary_through
from bbos_asr.lm.fst.tables import grammars_beside, kaldi_symbols, table_beside
from bbos_asr.lm.fst.writer import write_fst, write_k2

log = logging.getLogger(__name__)


def save_grammar(
    grammar: Grammar, path: StrPath, symbols: Symbols | None, *, for_k2: bool, keep_backoff: bool
) -> None:
    """Write the grammar. Without `symbols` it gets a table of its own, beside it.

    The table of the grammar that this one replaces goes with that grammar. Any other one stays.
    """
    table, beside = symbols or kaldi_symbols(grammar.vocabulary), table_beside(path)
    is_stale = beside.exists() and _read_if_table(beside) != table
    reason_to_keep = _reason_to_keep(beside, Path(path)) if is_stale else None
    if symbols is None and reason_to_keep:
        raise InputError(
            f"this would be overwritten with another table, but {reason_to_keep}. Give -o another "
            "name, or give this file as --words, or delete it.",
            beside,
        )
    with ExitStack() as stack:
        if symbols is None:  # a full disk must not leave a new grammar beside an old table
            write_symbols(table, stack.enter_context(atomic_path(beside)))
        if for_k2:
            write_k2(grammar, table, path, keep_backoff)
            log.info(
                "k2 has no failure arcs, so composing with %s is approximate. "
                "`bbos-asr rescore --engine k2` scores it exactly.",
                path,
            )
        else:
            write_fst(grammar, table, path)
    if symbols is not None and is_stale and not reason_to_keep:
        beside.unlink()


def _read_if_table(path: Path) -> Symbols | None:
    try:
        return read_symbols(path)
    except InputError:
        return None


def _reason_to_keep(table: Path, replaced: Path) -> str | None:
    """None if the table is the one that we wrote for `replaced`, and no other grammar needs it."""
    reason: str | None = f"it was not written for {replaced.name}"
    if (symbols := _read_if_table(table)) is None:
        return reason
    for path in grammars_beside(table):
        vocabulary = vocabulary_through(path, symbols)
        if vocabulary is None:
            continue
        if path.name != replaced.name:
            return f"{path.name} needs it"
        if kaldi_symbols(vocabulary) == symbols:
            reason = None
    return reason
