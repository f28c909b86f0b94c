"""Reading ARPA files: their sections, and the model that they add up to."""

from __future__ import annotations

import io
import itertools
import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath
from bbos_asr.kernel import Floats, Ints, tight_kernel
from bbos_asr.lm.arpa.lines import Lines, parse_lines
from bbos_asr.lm.model import IMPOSSIBLE_LOG10_PROB, LOG10_PROB_OF_UNLISTED
from bbos_asr.lm.ngram.model import NgramModel, back_off
from bbos_asr.lm.ngram.trie import MAX_NGRAMS, MAX_ORDER, ROOT, Trie, build_trie, children
from bbos_asr.lm.vocabulary import BOS, EOS, MAX_WORDS, RESERVED, UNK, Vocabulary
from bbos_asr.parallel import thread_map
from bbos_asr.text.blocks import Block, read_blocks
from bbos_asr.text.spellings import SpellingTable, spelling_table

log = logging.getLogger(__name__)

_MARKER = re.compile(rb"\s*\\(data\\|end\\|\d{1,3}-grams:)\s*")
_IARPA = re.compile(rb"(\xef\xbb\xbf)?\s*iARPA\s")
_COUNT = re.compile(rb"\s*ngram\s+(\d{1,3})\s*=\s*(\d{1,18})\s*")


class _Piece(NamedTuple):
    """The n-grams of one block."""

    first_line: int
    lines: Lines

    def line_of(self, row: int) -> int:
        return self.first_line + int(self.lines.line[row] if len(self.lines.line) else row)


@dataclass
class _Section:
    order: int
    declared: int
    header_line: int
    pieces: list[_Piece] = field(default_factory=list)
    misplaced: int = 0


def read_arpa(stream: io.BufferedReader, path: StrPath) -> NgramModel:
    """Read an ARPA file. Text before `\\data\\` and after `\\end\\` is passed over.

    IRSTLM's iARPA lists each n-gram's own share alone, so the lower orders are added to it.
    """
    sections: list[_Section] = []
    table = spelling_table(RESERVED)
    is_iarpa = _IARPA.match(stream.peek(1)) is not None
    parts = _parts(read_blocks(stream, path), path)
    for marker, group in itertools.groupby(parts, key=lambda part: part[0]):
        blocks = (block for _, block in group)
        if marker == "data\\":
            sections = _read_header(blocks, path)
            continue
        order = int(marker.removesuffix("-grams:"))
        opening = next(blocks)
        if not 1 <= order <= len(sections) or any(s.pieces for s in sections[order - 1 :]):
            raise InputError(
                f"\\{marker} is out of sequence, or the header has no count for it. Mend the file.",
                path,
                opening.first_line - 1,
            )
        blocks_of_order: Iterable[Block] = itertools.chain([opening], blocks)
        if order == 1:
            blocks_of_order = list(blocks_of_order)
            table = spelling_table(
                RESERVED,
                sum(block.lines for block in blocks_of_order),
                sum(block.stop - block.start for block in blocks_of_order),
            )
        _read_section(sections[order - 1], blocks_of_order, order == len(sections), table, path)
    _check_counts(sections, path)
    _drop_copied_sentence_end(sections[0], path)
    return _assemble(sections, table.words, is_iarpa, path)


def _parts(blocks: Iterator[Block], path: StrPath) -> Iterator[tuple[str, Block]]:
    """The text between `\\data\\` and `\\end\\`, in blocks, each with the marker above it."""
    marker = ""  # none before \data\
    seen = set()
    last_line = 1
    for block in blocks:
        start = at = 0
        while (at := block.data.find(b"\\", at, block.stop)) >= 0:
            line_start = block.data.rfind(b"\n", 0, at) + 1
            at = block.data.index(b"\n", at) + 1
            found = _MARKER.fullmatch(block.data, line_start, at)
            if found and (marker or found[1] == b"data\\"):
                if marker:
                    yield marker, block.part(start, line_start)
                if found[1] == b"end\\":
                    for _ in blocks:  # a compressed file's checksum comes last
                        pass
                    return
                marker = found[1].decode()
                start = at
                if marker in seen:
                    raise InputError(
                        f"\\{marker} stands twice. To combine models, use `bbos-asr mix`.",
                        path,
                        block.line_at(line_start),
                    )
                seen.add(marker)
        if marker:
            yield marker, block.part(start, block.stop)
        last_line = block.first_line + block.lines - 1
    if marker:
        raise InputError(
            "the file ends before \\end\\, so it is cut short. Copy it again.", path, last_line
        )
    raise InputError(
        "this is no language model: no line reads \\data\\. Give an ARPA file, a model that "
        "bbos-asr wrote, or a binary G.fst or G.pt.",
        path,
        last_line,
    )


def _read_header(blocks: Iterable[Block], path: StrPath) -> list[_Section]:
    sections: list[_Section] = []
    for block in blocks:
        lines = block.data[block.start : block.stop].split(b"\n")
        for number, line in enumerate(lines, block.first_line):
            if line.strip():
                found = _COUNT.fullmatch(line)
                if not found or int(found[1]) != len(sections) + 1:
                    raise InputError(
                        f"expected `ngram {len(sections) + 1}=COUNT`. Mend the header.",
                        path,
                        number,
                    )
                if len(sections) == MAX_ORDER:
                    raise InputError(f"the order may be {MAX_ORDER} at most.", path, number)
                sections.append(_Section(int(found[1]), int(found[2]), number))
    counts = [section.declared for section in sections]
    if sum(counts[:1]) > MAX_WORDS or sum(counts) > MAX_NGRAMS:
        limit = f"a model may hold {MAX_WORDS:,} words and {MAX_NGRAMS:,} n-grams"
        number = max(sections, key=lambda section: section.declared).header_line
        raise InputError(f"the header declares too many: {limit}. Prune it.", path, number)
    return sections


def _read_section(
    section: _Section,
    blocks: Iterable[Block],
    is_highest: bool,
    table: SpellingTable,
    path: StrPath,
) -> None:
    def parse(block: Block) -> tuple[_Piece, int]:
        lines, misplaced = parse_lines(block, section.order, is_highest, table, path)
        return _Piece(block.first_line, lines), misplaced

    # Unigrams change the table, so they take turns.
    parsed = map(parse, blocks) if section.order == 1 else thread_map(parse, blocks)
    for piece, misplaced in parsed:
        section.pieces.append(piece)
        section.misplaced += misplaced


def _check_counts(sections: list[_Section], path: StrPath) -> None:
    for section in sections:
        found = section.misplaced + sum(len(lines.words) for _, lines in section.pieces)
        if found != section.declared:
            raise InputError(
                f"the header declares {section.declared} {section.order}-grams, but the file "
                f"holds {found}. Copy the file again, or correct the count if you edited it.",
                path,
                section.header_line,
            )
    if not sections or not sections[0].declared:
        raise InputError("the model has no unigrams. Write it again.", path, 1)
    if misplaced := sum(section.misplaced for section in sections):
        log.warning(
            "%s: skipped %d n-grams with <s> or </s> where no sentence has them.", path, misplaced
        )


def _drop_copied_sentence_end(unigrams: _Section, path: StrPath) -> None:
    """Undo a popular script for pyctcdecode, which lists `</s>` with the weights of `<s>`."""

    def rows_of(word: int) -> list[tuple[int, int]]:
        return [
            (index, row)
            for index, piece in enumerate(unigrams.pieces)
            for row in np.flatnonzero(piece.lines.words[:, 0] == word).tolist()
        ]

    def log10_prob(index: int, row: int) -> float:
        return float(unigrams.pieces[index].lines.log10_prob[row])

    of_start = {log10_prob(*place) for place in rows_of(BOS)}
    ends = rows_of(EOS)
    copies = [place for place in ends if log10_prob(*place) in of_start]
    if len(copies) == len(ends):  # so there is no true line to fall back on
        if ends and log10_prob(*ends[0]) == 0 and unigrams.declared > len(RESERVED):
            raise InputError(
                "</s> has probability 1, so this line is a copy of that of <s>, and the true one "
                "is lost. Give the file as the trainer wrote it.",
                path,
                unigrams.pieces[ends[0][0]].line_of(ends[0][1]),
            )
        return
    for index, row in reversed(copies):
        piece = unigrams.pieces[index]
        log.warning(
            "%s:%d: dropped this second </s>, a copy of the line of <s>.", path, piece.line_of(row)
        )
        unigrams.pieces[index] = piece._replace(lines=piece.lines.without(row))


def _assemble(
    sections: list[_Section], words: list[str], is_iarpa: bool, path: StrPath
) -> NgramModel:
    listed = np.concatenate([lines.words[:, 0] for _, lines in sections[0].pieces])
    for marker in (BOS, EOS):
        if marker not in listed:
            raise InputError(
                f"{RESERVED[marker]} is not among the unigrams, so the model cannot score "
                "sentences. Retrain it with sentence markers.",
                path,
                sections[0].pieces[0].first_line - 1,
            )
    pieces = [piece for section in sections for piece in section.pieces]
    rows = [lines.words for _, lines in pieces]
    vocabulary = Vocabulary(words if UNK in listed else words[1:])
    if vocabulary.words[UNK] != RESERVED[UNK]:
        new_ids = vocabulary.ids(words)
        rows = [new_ids[part] for part in rows]
    trie, nodes = build_trie(len(vocabulary), rows, len(sections))
    log10_prob = np.full(len(trie.word), np.nan, np.float32)
    log10_backoff = np.zeros(trie.histories, np.float32)
    for piece, piece_nodes in zip(pieces, nodes, strict=True):
        if (repeat := _place(piece.lines, piece_nodes, log10_prob, log10_backoff)) >= 0:
            raise InputError(
                "this n-gram is listed twice. Keep the line that the trainer wrote.",
                path,
                piece.line_of(repeat),
            )
    log10_prob[ROOT] = 0.0
    log10_prob[1 + BOS] = IMPOSSIBLE_LOG10_PROB
    if np.isnan(log10_prob[1 + UNK]):
        log10_prob[1 + UNK] = LOG10_PROB_OF_UNLISTED
    if is_iarpa or np.isnan(log10_prob.min()):
        _add_lower_orders(trie, log10_prob, log10_backoff, is_iarpa)
        return NgramModel(vocabulary, trie, log10_prob, log10_backoff, np.concatenate(nodes))
    return NgramModel(vocabulary, trie, log10_prob, log10_backoff)


@tight_kernel
def _place(lines: Lines, nodes: Ints, log10_prob: Floats, log10_backoff: Floats) -> int:
    """Copy the weights to their nodes. Returns the first row whose node had some, or -1."""
    for row, node in enumerate(nodes):
        if not np.isnan(log10_prob[node]):
            return row
        log10_prob[node] = lines.log10_prob[row]
        if node < len(log10_backoff):
            log10_backoff[node] = lines.log10_backoff[row]
    return -1


@tight_kernel
def _add_lower_orders(trie: Trie, log10_prob: Floats, log10_backoff: Floats, to_all: bool) -> None:
    """Give each history that the file left out the probability that backing off gives it.

    With `to_all`, every n-gram above the unigrams gets that on top of its own.
    """
    for history in range(ROOT + 1, len(log10_backoff)):
        for node in children(trie, history):
            is_missing = np.isnan(log10_prob[node])
            if is_missing or to_all:
                shorter, paid = back_off(trie, log10_backoff, trie.suffix[history], trie.word[node])
                total = log10_backoff[history] + paid + log10_prob[shorter]
                if not is_missing:
                    total = np.log10(10.0 ** log10_prob[node] + 10.0**total)
                log10_prob[node] = min(total, 0.0)
