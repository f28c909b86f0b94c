"""Reading the names of a CTC model's tokens, in the order of its columns."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bbos_asr.errors import InputError
from bbos_asr.io.files import NOT_UTF8, StrPath, open_bytes

MAX_TOKENS_FILE_BYTES = 1 << 26

_TOKEN_AND_NUMBER = re.compile(r"(.*?)[ \t]+(-?[0-9.]{1,30}(?:e[-+]?[0-9]+)?)[ \t]*")


def read_token_names(path: StrPath) -> list[str]:
    """Read a `tokens.txt`, with or without ids, or a Hugging Face `vocab.json`."""
    text = _read_text(path)
    if ".json" not in Path(path).suffixes and not re.match(r'\s*[\[{]\s*"', text):
        return _listed_names(text, path)
    parsed = _parse_json(text, path)
    if isinstance(parsed, list) and all(isinstance(name, str) for name in parsed):
        return parsed
    return _names_by_column(_of_one_language(parsed, path) | _added_tokens(Path(path)), path)


def _of_one_language(parsed: Any, path: StrPath) -> dict[str, int]:
    """A model with language adapters, such as MMS, has a vocabulary under each language's code."""
    if not isinstance(parsed, dict):
        raise InputError("expected tokens and their ids. Give the vocab.json.", path)
    if not parsed or not all(isinstance(each, dict) for each in parsed.values()):
        return parsed
    if len(parsed) > 1:
        raise InputError(
            f"this has the tokens of {len(parsed)} languages, such as {next(iter(parsed))[:20]}. "
            "Save the entry for your language as a JSON file of its own, and give that.",
            path,
        )
    return next(iter(parsed.values()))


def _added_tokens(vocabulary: Path) -> dict[str, int]:
    """transformers lists them beside its vocab.json, in either of two files."""
    added: dict[str, int] = {}
    if vocabulary.name != "vocab.json":
        return added
    try:
        if (path := vocabulary.with_name("added_tokens.json")).is_file():
            added |= _parse_json(_read_text(path), path)
        if (path := vocabulary.with_name("tokenizer_config.json")).is_file():
            by_column = _parse_json(_read_text(path), path).get("added_tokens_decoder", {})
            added |= {token["content"]: int(column) for column, token in by_column.items()}
    except InputError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError("transformers did not write this. Give the model's own.", path) from error
    return added


def _names_by_column(columns: Mapping[str, int], path: StrPath) -> list[str]:
    """The tokens of a mapping from each to its column, in the columns' order."""
    are_numbers = all(type(column) is int for column in columns.values())
    if not are_numbers or sorted(columns.values()) != list(range(len(columns))):
        raise InputError(
            f"expected each token once, with the ids 0 to {len(columns) - 1}. "
            "Give the model's own tokens.txt or vocab.json.",
            path,
        )
    return sorted(columns, key=columns.__getitem__)


def _read_text(path: StrPath) -> str:
    with open_bytes(path) as stream:
        content = stream.read(MAX_TOKENS_FILE_BYTES + 1)
    if len(content) > MAX_TOKENS_FILE_BYTES:
        raise InputError("this is too large to be a list of tokens. Give the model's own.", path)
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{NOT_UTF8} For a SentencePiece model, give its .vocab.", path) from None


def _parse_json(text: str, path: StrPath) -> Any:
    try:
        parsed = json.loads(text)
        json.dumps(parsed, ensure_ascii=False).encode()  # fails on half of a surrogate pair
    except (ValueError, RecursionError) as error:
        raise InputError(f"this is not JSON ({error}). Give the model's own.", path) from error
    return parsed


def _listed_names(text: str, path: StrPath) -> list[str]:
    """A space may be a token, so lines are not stripped until it is clear what they hold."""
    lines = [line for line in re.split(r"\r\n?|\n", text) if line.strip(" \t") or line == " "]
    rows = [_TOKEN_AND_NUMBER.fullmatch(line) for line in lines if line.strip()]
    if not rows:
        raise InputError("there are no tokens. List one for each column of the posteriors.", path)
    if not all(rows):
        return [line.strip() or " " for line in lines]
    pairs = [(row[1].strip() or " ", row[2]) for row in rows if row]
    if not all(number.isdecimal() for _, number in pairs):  # SentencePiece's .vocab has scores
        return [name for name, _ in pairs]
    return _names_by_column({name: int(number) for name, number in pairs}, path)
