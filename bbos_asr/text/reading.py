"""The lines of a file that is given as text."""

from __future__ import annotations

from collections.abc import Iterator

from bbos_asr.io.files import StrPath, open_bytes
from bbos_asr.text.blocks import read_blocks
from bbos_asr.text.mistakes import refuse_extra_columns, refuse_other_formats


def text_lines(path: StrPath) -> Iterator[str]:
    """Each line, stripped. A blank one is empty."""
    with open_bytes(path) as stream:
        for block in read_blocks(stream, path):
            refuse_other_formats(block, path)
            refuse_extra_columns(block, path)
            lines = block.data[block.start : block.stop - 1].decode().split("\n")
            yield from (line.strip(" \t\f\v") for line in lines)
