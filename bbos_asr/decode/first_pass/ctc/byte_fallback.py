"""Characters that are spelt in UTF-8 bytes: SentencePiece's byte fallback, and byte-level BPE.

Among letters, a byte above ASCII is held as Python's `surrogateescape` holds it, as one surrogate.
"""

from __future__ import annotations

import re
from collections.abc import Collection

_BYTE_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")
_FIRST_ESCAPE = 0xDC00
# The first bytes of U+3000 to U+9FFF, which hold kana and Han.
_UNSPACED_LEAD_BYTES = {chr(_FIRST_ESCAPE + byte) for byte in range(0xE3, 0xEA)}
# Byte-level BPE writes a visible byte as its Latin-1 character, and the others from U+0100 on.
_VISIBLE_BYTES = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTE_OF_CHARACTER = {chr(byte): byte for byte in _VISIBLE_BYTES} | {
    chr(code): byte
    for code, byte in enumerate(sorted(set(range(0x100)).difference(_VISIBLE_BYTES)), 0x100)
}


def byte_level_letters(name: str) -> str:
    """The letters of a token of byte-level BPE, as GPT-2 has them: `Ġcaf`, then `Ã©` for é."""
    if not _BYTE_OF_CHARACTER.keys() >= set(name):
        return name
    return bytes(map(_BYTE_OF_CHARACTER.__getitem__, name)).decode(errors="surrogateescape")


def byte_letter(name: str) -> str | None:
    """The letter of a token such as `<0x41>`, or None for any other token."""
    if not (match := _BYTE_TOKEN.fullmatch(name)):
        return None
    return _escaped(bytes.fromhex(match[1]))


def begins_unspaced_character(letters: str) -> bool:
    return letters[:1] in _UNSPACED_LEAD_BYTES


def spelt_with_bytes(word: str, alphabet: Collection[str]) -> set[str]:
    """The word with bytes for the characters outside `alphabet`, in each case that it may have.

    A token's letters are put into the LM's case, which cannot be done to a single byte.
    """
    return {
        "".join(char if char in alphabet else _escaped(cased(char).encode()) for char in word)
        for cased in (str, str.lower, str.upper)
    }


def as_text(letters: str) -> str:
    """Letters with their bytes decoded. Like SentencePiece, this gives U+FFFD for stray ones."""
    text = letters.encode(errors="surrogateescape").decode(errors="replace")
    return "".join(text.split()) or "\ufffd"  # bytes can spell a space, which no word may hold


def _escaped(encoded: bytes) -> str:
    return encoded.decode("ascii", "surrogateescape")
