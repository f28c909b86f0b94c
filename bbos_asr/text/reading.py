"""The sentences of what is given as text: plain lines, a manifest or other transcripts."""

from __future__ import annotations

import io
import itertools
import logging
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from bbos_asr.io.files import StrPath, open_bytes
from bbos_asr.text.blocks import Block, read_blocks
from bbos_asr.text.mistakes import refuse_extra_columns, refuse_other_formats

log = logging.getLogger(__name__)

_HEAD_BYTES = 1 << 16
# Every format of transcripts has one of these, in its text or its name. Plain text thus does not
# wait for their readers to load.
_MARK_OF_A_FORMAT = re.compile(rb"[\t,;.:({#]").search
_NAME_OF_A_FORMAT = re.compile(r"\.(csv|tsv|trn|stm|ctm)\b", re.IGNORECASE).search


def text_blocks(path: StrPath) -> Iterator[Block]:
    """The lines of a text. Of transcripts, they are the references without ids or other fields."""
    if Path(path).is_dir():
        yield from blocks_of(_folder_sentences(path), path)
        return
    with open_bytes(path) as stream:
        blocks = read_blocks(stream, path)
        if (first := next(blocks, None)) is None:
            return
        refuse_other_formats(first, path)
        blocks = itertools.chain([first], blocks)
        if format := _format_of(first, path):
            from bbos_asr.text.transcripts import sentences_in

            log.info("%s holds transcripts (%s), so only their words are read.", path, format)
            text = "".join(f"{block.text}\n" for block in blocks)
            yield from blocks_of(sentences_in(text, path, format), path)
        else:
            refuse_extra_columns(first, path)
            yield from blocks


def text_lines(path: StrPath) -> Iterator[str]:
    """The lines of `text_blocks`, stripped. A blank one is empty."""
    for block in text_blocks(path):
        yield from (line.strip(" \t\f\v") for line in block.text.split("\n"))


def blocks_of(lines: Iterable[str], name: StrPath) -> Iterator[Block]:
    return read_blocks(io.BytesIO("\n".join(lines).encode(errors="surrogatepass")), name)


def _format_of(first: Block, path: StrPath) -> str | None:
    head = bytes(first.data[: min(first.stop, _HEAD_BYTES)])
    if not (_MARK_OF_A_FORMAT(head) or _NAME_OF_A_FORMAT(os.fspath(path))):
        return None
    from bbos_asr.text.transcripts import marked_format

    return marked_format(head, path)


def _folder_sentences(folder: StrPath) -> Iterable[str]:
    """A folder with a file for each recording has documents, and a Kaldi folder sentences."""
    from bbos_asr.text.transcripts import read_transcripts

    transcripts = read_transcripts(folder)
    if transcripts.origin.format == "folder":
        return (f"{recording.text}\n" for recording in transcripts.origin.pieces)
    return map(" ".join, transcripts.values())
