"""N-best lists with an entry on each line and no header: those of Moses, SRILM and NeMo."""

from __future__ import annotations

import logging
import math
import re
from collections.abc import Iterator

from bbos_asr.decode.formats.lists.building import Hypothesis, finite_number, id_of_file
from bbos_asr.decode.lattice.lattices import ACOUSTIC, LM
from bbos_asr.errors import InputError
from bbos_asr.io.files import read_lines, split_words

log = logging.getLogger(__name__)

SRILM_LM_WEIGHT = 8.0  # the default of its -rescore-lmw and -decipher-lmw
_NATS_IN_A_BYTELOG = 1024 * math.log(1.0001)
_PAUSE = "-pau-"

_NUMBER = r"[-+]?\d[\d.]*+(?:[eE][-+]?\d++)?"
_NO_COUNT = r"(?!\d+(?:\s|$))"  # whole numbers above zero are counts or ids, and not scores
FIRST_LINES = {
    "moses": re.compile(r"\S+\s+\|\|\|.*\|\|\|"),
    "srilm": re.compile(rf"NBestList[12]\.0$|{_NO_COUNT}{_NUMBER}\s+{_NUMBER}\s+\d+(?:\s|$)"),
    "nemo": re.compile(rf"(?:[^\t]*\t)?{_NO_COUNT}{_NUMBER}$"),
}
_DECIPHER_ENTRY = re.compile(r"\(\s*([^\s)]+)\s*\)(.*)")
_FIELDS_OF_A_TIMED_WORD = 11  # w ( st: 0.1 et: 0.2 g: -3 a: -4 )


def read_moses(path: str) -> Iterator[Hypothesis]:
    """Lines of `id ||| text ||| features ||| total`. The total is the one score."""
    for number, line in read_lines(path):
        fields = [field.strip() for field in line.split("|||")]
        if len(fields) < 4:
            raise InputError("expected `id ||| text ||| features ||| total`.", path, number)
        yield Hypothesis(fields[0], fields[1], {ACOUSTIC: -finite_number(fields[3], path, number)})


def read_nemo_beams(path: str) -> Iterator[Hypothesis]:
    """Lines of a text, a tab and a score. Each utterance has as many, with the best first."""
    texts, scores = [], []
    for number, line in read_lines(path):
        text, _, last_field = line.rpartition("\t")
        texts.append(text)
        scores.append(finite_number(last_field, path, number))
    rises = [row for row in range(1, len(scores)) if scores[row] > scores[row - 1]]
    size = math.gcd(len(scores), *rises)
    if size == 1 and rises:
        raise InputError(
            "nothing here says where one utterance's entries end, as they are not equally many "
            "with the best first. Make it a table with the header `utterance text score`.",
            path,
        )
    log.info("%s has no ids. Its scores fall in runs of %d, so each is a list.", path, size)
    for row, (text, score) in enumerate(zip(texts, scores, strict=True)):
        name = str(1 + row // size) if rises else id_of_file(path)
        yield Hypothesis(name, text, {ACOUSTIC: -score})


def read_srilm(path: str) -> Iterator[Hypothesis]:
    """The list of one utterance, which is named after the file, in any of SRILM's three forms."""
    name, header, is_empty = id_of_file(path), None, True
    for number, line in read_lines(path):
        if is_empty and line in ("NBestList1.0", "NBestList2.0"):
            header = line
            continue
        words, costs = (
            _decipher_entry(line, header, path, number) if header else _entry(line, path, number)
        )
        yield Hypothesis(name, " ".join(word for word in words if word != _PAUSE), costs)
        is_empty = False
    if is_empty:
        yield Hypothesis(name, "", {})


def _entry(line: str, path: str, number: int) -> tuple[list[str], dict[str, float]]:
    fields = split_words(line)
    if len(fields) < 3 or not fields[2].isdecimal():
        raise InputError("expected two scores, the number of words, and the words.", path, number)
    acoustic, lm = (-math.log(10) * finite_number(field, path, number) for field in fields[:2])
    return fields[3:], {ACOUSTIC: acoustic, LM: lm}


def _decipher_entry(
    line: str, header: str, path: str, number: int
) -> tuple[list[str], dict[str, float]]:
    """Version 1 has one total. Version 2 also has each word's times and weighted LM score."""
    found = _DECIPHER_ENTRY.fullmatch(line)
    fields = split_words(found[2]) if found else []
    has_times = header == "NBestList2.0"
    if found is None or (has_times and len(fields) % _FIELDS_OF_A_TIMED_WORD):
        raise InputError(f"expected `(score) words`, as {header} has them.", path, number)
    total = -_NATS_IN_A_BYTELOG * finite_number(found[1], path, number)
    if not has_times:
        return fields, {ACOUSTIC: total}
    words, lm, last_end = [], 0.0, -math.inf
    for at in range(0, len(fields), _FIELDS_OF_A_TIMED_WORD):
        start, end, score = (finite_number(fields[at + i], path, number) for i in (3, 5, 7))
        if start >= last_end and end > last_end:  # or it is a phone or a state of the word before
            words.append(fields[at])
            lm -= _NATS_IN_A_BYTELOG * score
            last_end = end
    return words, {ACOUSTIC: total - lm, LM: lm / SRILM_LM_WEIGHT}
