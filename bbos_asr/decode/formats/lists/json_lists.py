"""N-best lists as JSON: keyed by utterance, a record for each utterance, or one for each entry."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from bbos_asr.decode.formats.lists.building import Hypothesis, finite_number, id_of_file
from bbos_asr.decode.formats.lists.table import score_columns
from bbos_asr.errors import InputError
from bbos_asr.io.files import read_lines

_ID_KEYS = ("utterance", "utterance_id", "utt_id", "id", "key")
_LIST_KEYS = ("hypotheses", "alternatives", "nbest", "n_best", "hyps", "beams")
_NUMBERED_ENTRY = re.compile(r"hyp_?\d+").fullmatch
_MARK = re.compile(
    rf'"(?:{"|".join(_LIST_KEYS)}|hyp_?\d+|(?:\w+_)?(?:score|cost|log_?prob))"\s*:'
    r'|",\s*-?[\d.]+\s*\]'  # the end of a pair of a text and its score
).search
_OPENING = re.compile(r'^[ \t]*+[\[{][\s\[{]{0,99}+"', re.MULTILINE).search
_BLANKS = re.compile(r"\s*")
_EXPECTED = 'such as {"id": "u1", "hypotheses": [{"text": "hello", "score": -1.5}]}'

_Listed = tuple[str | None, list[Any]]
"""An utterance's id, if it has one, and its entries."""


def looks_like_json_lists(head: str) -> bool:
    return bool(_OPENING(head) and _MARK(head))


def read_json_lists(path: str) -> Iterator[Hypothesis]:
    """Lists without ids are numbered from 1, and a single one is named after its file."""
    found = [(line, *each) for line, value in _values(path) for each in _lists(value, path, line)]
    columns = None
    for number, (line, name, entries) in enumerate(found, 1):
        if name is None:
            name = id_of_file(path) if len(found) == 1 else str(number)
        if not entries:  # the recogniser heard nothing
            yield Hypothesis(name, "", {})
        for entry in entries:
            hypothesis = _hypothesis(name, entry, path, line)
            columns = columns or hypothesis.costs.keys()
            if hypothesis.costs.keys() != columns:
                raise InputError(
                    f"an entry of {name[:80]} has other scores than the first. "
                    "Give every entry the same ones.",
                    *(path, line),
                )
            yield hypothesis


def _values(path: str) -> Iterator[tuple[int, Any]]:
    """Each of the JSON values that follow one another in a file, and the line that it starts on."""
    numbers, lines = zip(*read_lines(path), strict=True)
    text = "\n".join(lines)
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats, strict=False)
    at = row = 0
    while at < len(text):
        try:
            value, end = decoder.raw_decode(text, at)
        except json.JSONDecodeError as error:
            raise InputError(f"bad JSON: {error.msg}.", path, numbers[error.lineno - 1]) from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"bad JSON: {error}.", path, numbers[row]) from None
        yield numbers[row], value
        end += len(_BLANKS.match(text, end)[0])  # type: ignore[index]
        row += text.count("\n", at, end)
        at = end


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A repeated key would silently replace an utterance."""
    record: dict[str, Any] = {}
    for key, value in pairs:
        if key in record:
            raise ValueError(f"the key {key[:80]!r} is repeated")
        record[key] = value
    return record


def _lists(value: Any, path: str, line: int) -> Iterator[_Listed]:
    is_array_of_records = isinstance(value, list) and _entries(value) is None
    for record in value if is_array_of_records else [value]:
        name = _id_of(record)
        if (entries := _entries(record)) is not None:
            yield name, entries
        elif name is not None and _is_entry(record):
            yield name, [record]
        else:
            yield from _keyed_lists(record, path, line)


def _keyed_lists(record: Any, path: str, line: int) -> Iterator[_Listed]:
    for name, value in record.items() if isinstance(record, dict) else [("", None)]:
        if (entries := _entries(value)) is None:
            raise InputError(f"expected an N-best list, {_EXPECTED}.", path, line)
        yield name, entries


def _entries(value: Any) -> list[Any] | None:
    """The entries of one list, or None if `value` is something else."""
    if isinstance(value, dict):
        listed = (value[key] for key in _LIST_KEYS if isinstance(value.get(key), list))
        numbered = [entry for key, entry in value.items() if _NUMBERED_ENTRY(key)]
        return next(listed, numbered or None)
    if isinstance(value, list) and all(map(_is_entry, value)):
        # Entries that name their utterances are rows of several lists.
        return None if any(map(_id_of, value)) else value
    return None


def _is_entry(value: Any) -> bool:
    if isinstance(value, list):
        return len(value) == 2 and isinstance(value[0], str)
    return isinstance(value, dict) and "text" in value and _entries(value) is None


def _id_of(record: Any) -> str | None:
    if not isinstance(record, dict):
        return None
    names = (record[key] for key in _ID_KEYS if isinstance(record.get(key), str | int))
    return next(map(str, names), None)


def _hypothesis(name: str, entry: Any, path: str, line: int) -> Hypothesis:
    if isinstance(entry, list) and len(entry) == 2:
        entry = {"text": entry[0], "score": entry[1]}
    if not isinstance(entry, dict) or not isinstance(entry.get("text"), str):
        raise InputError(f"expected entries with a text and a score, {_EXPECTED}.", path, line)
    if "confidence" in entry and "score" not in entry:  # Vosk's name for a log likelihood
        entry = entry | {"score": entry["confidence"]}
    values = list(entry.values())
    costs = {
        column: sign * finite_number(str(values[place]), path, line)
        for column, (place, sign) in score_columns(tuple(entry), path, line).items()
    }
    name, text = (each.encode(errors="replace").decode() for each in (name, entry["text"]))
    return Hypothesis(name, text, costs)
