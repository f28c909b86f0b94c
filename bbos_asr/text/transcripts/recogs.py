"""icefall's `recogs-*.txt`: `id: ref=['THE', 'CAT']`, and then `id: hyp=[...]`."""

from __future__ import annotations

import ast
import re

from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath
from bbos_asr.text.transcripts.utterance import Utterance

LINE = re.compile(r"(?:(?P<id>\S+):\s+)?(?P<key>ref|hyp|timestamp_\w+)=(?P<value>.*)")


def parse_recogs(text: str, path: StrPath) -> list[Utterance]:
    utterances: list[Utterance] = []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if not line:
            continue
        if not (found := LINE.fullmatch(line)):
            raise InputError("expected `id: ref=[...]` or `id: hyp=[...]`.", path, number)
        if found["key"].startswith("timestamp"):
            continue
        name, words = found["id"] or "", _words(found["value"], path, number)
        if found["key"] == "ref":
            utterances.append(Utterance(name, number, words))
        elif utterances and utterances[-1].id == name and utterances[-1].predicted is None:
            utterances[-1] = utterances[-1]._replace(predicted=words)
        else:
            raise InputError("this hyp= line does not follow its ref= line.", path, number)
    return utterances


def _words(value: str, path: StrPath, number: int) -> str:
    if not value.startswith("["):
        return value
    try:
        return " ".join(ast.literal_eval(value))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError) as error:
        raise InputError("expected a list of quoted words.", path, number) from error
