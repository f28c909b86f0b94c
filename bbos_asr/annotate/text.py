"""From plain text to a treebank, shard by shard."""

from __future__ import annotations

import functools
import hashlib
import importlib.metadata
import logging
import shutil
import tempfile
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from bbos_asr.annotate.conllu import looks_like_conllu, read_conllu, write_conllu
from bbos_asr.annotate.parser import Parser
from bbos_asr.annotate.treebank import Treebank, concatenate
from bbos_asr.errors import BbosError, InputError
from bbos_asr.io.files import StrPath, cache_dir, open_bytes, split_words
from bbos_asr.io.inputs import Inputs
from bbos_asr.kernel import Ints
from bbos_asr.parallel import Workers
from bbos_asr.progress import track
from bbos_asr.resources import DEFAULT_PARSER, spacy_folder
from bbos_asr.text.normalizer import Normalize, Normalizer
from bbos_asr.text.reading import text_lines

log = logging.getLogger(__name__)

SHARD_WORDS = 25_000
MAX_SENTENCE_WORDS = 10_000
_REVISION = 2  # of how text is presented to the parser: a change outdates cached annotations

_load_parser = functools.cache(Parser)
_parser_lock = threading.Lock()  # a Dask worker may run shards on several threads


def annotate(
    sentences: Iterable[str], workers: Workers | None = None, parser: str = DEFAULT_PARSER
) -> Treebank:
    """Annotate sentences, each a string of words. Blank ones are skipped."""
    shards = list(_shards(sentences, None))
    return concatenate(_parse_shards(shards, len(shards), workers, parser))


def annotate_file(
    text: StrPath,
    output: StrPath,
    workers: Workers | None = None,
    parser: str = DEFAULT_PARSER,
    normalize: Normalize = "auto",
) -> None:
    """Write CoNLL-U for a text of one sentence a line, holding only a few shards in memory.

    Formatted prose is put into spoken form first, unless `normalize` is `none`.
    """
    Inputs([text]).protect(output)
    with rereadable(text) as path:
        if is_conllu(path):
            raise InputError("this is CoNLL-U already. Give one sentence a line.", text)
        with tempfile.TemporaryFile("w+", encoding="utf-8", newline="\n") as lines:
            lines.writelines(
                f"{line}\n" for line in Normalizer(normalize).apply(text_lines(path), text)
            )
            lines.seek(0)
            count = sum(1 for _ in _shards(lines, text))  # a bad line fails early
            lines.seek(0)
            write_conllu(_parse_shards(_shards(lines, text), count, workers, parser), output)


def load_treebank(
    path: StrPath,
    workers: Workers | None = None,
    parser: str = DEFAULT_PARSER,
    normalizer: Normalizer | None = None,
) -> Treebank:
    """Read CoNLL-U, or annotate text. Annotations are kept in the cache for the next call.

    Formatted prose is put into spoken form first, or as `normalizer` says.
    """
    with rereadable(path) as source:
        if is_conllu(source):
            return read_conllu(source)
        lines = list((normalizer or Normalizer()).apply(text_lines(source), path))
    return cached_annotation(lines, path, workers, parser)


def cached_annotation(
    lines: Sequence[str],
    path: StrPath,
    workers: Workers | None = None,
    parser: str = DEFAULT_PARSER,
) -> Treebank:
    """Annotate the lines of the text at `path`, unless the cache has them from an earlier call."""
    cached = cache_dir() / "annotations" / f"{_digest(lines, parser)}.conllu.gz"
    document_starts = _document_starts(lines)
    if cached.is_file():
        return replace(read_conllu(cached), document_starts=document_starts)
    log.info("Annotating %s", path)
    shards = list(_shards(lines, path))
    treebank = concatenate(_parse_shards(shards, len(shards), workers, parser))
    try:
        write_conllu(treebank, cached)
    except (OSError, BbosError) as error:
        log.warning("the annotations are not kept for next time (%s)", error)
    return replace(treebank, document_starts=document_starts)


def _document_starts(lines: Iterable[str]) -> Ints:
    """The sentences, but for the first, that follow a line without words."""
    has_words = np.array([line.strip() not in ("", "<s> </s>") for line in lines], np.bool_)
    follows_blank = np.append(False, ~has_words[:-1])
    return np.flatnonzero(follows_blank[has_words][1:]) + 1


@contextmanager
def rereadable(path: StrPath) -> Iterator[StrPath]:
    """`path` itself, or a scratch copy of standard input or a pipe."""
    if str(path) != "-" and (Path(path).is_file() or Path(path).is_dir()):
        yield path
        return
    with open_bytes(path) as stream, tempfile.NamedTemporaryFile(prefix="piped-input-") as copy:
        shutil.copyfileobj(stream, copy)
        copy.flush()
        yield copy.name


def is_conllu(path: StrPath) -> bool:
    if Path(path).is_dir():
        return False
    with open_bytes(path) as stream:
        return ".conllu" in Path(path).suffixes or looks_like_conllu(stream.read(1 << 16))


def _digest(lines: Iterable[str], parser: str) -> str:
    digest = hashlib.sha256((spacy_folder(parser) / "meta.json").read_bytes())
    versions = [found.version for found in importlib.metadata.distributions(name="spacy")]
    digest.update(f"{_REVISION} {versions}\n".encode())
    for line in lines:
        digest.update(f"{line}\n".encode())
    return digest.hexdigest()[:32]


def _shards(lines: Iterable[str], path: StrPath | None) -> Iterator[list[str]]:
    """Cut the same shards for any number of workers, since batching can tip a close decision."""
    shard: list[str] = []
    size = 0
    for number, line in enumerate(lines, 1):
        words = split_words(line)
        words = words[words[:1] == ["<s>"] : len(words) - (words[-1:] == ["</s>"])]
        if len(words) > MAX_SENTENCE_WORDS:
            limit = f"the parser takes {MAX_SENTENCE_WORDS:,} words a line at most"
            raise InputError(f"{limit}. Put each sentence on its own line.", path, number)
        if words:
            if size >= SHARD_WORDS:
                yield shard
                shard, size = [], 0
            shard.append(" ".join(words))
            size += len(words)
    if not shard:
        raise InputError("there are no words. Give one sentence a line.", path)
    yield shard


def _parse_shards(
    shards: Iterable[list[str]], count: int, workers: Workers | None, parser: str
) -> Iterator[Treebank]:
    workers = workers or Workers()
    workers = Workers(min(workers.jobs, count), workers.scheduler)
    return track(workers.map(functools.partial(_parse, parser), shards), "Annotating", count)


def _parse(parser: str, shard: list[str]) -> Treebank:
    with _parser_lock:
        return _load_parser(parser).parse([sentence.split(" ") for sentence in shard])
