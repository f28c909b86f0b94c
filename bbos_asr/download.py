"""Fetching the language data, from its makers or else from conda-forge."""

from __future__ import annotations

import logging
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from bbos_asr import resources
from bbos_asr.errors import BbosError, MissingDependencyError, require
from bbos_asr.io.files import cache_dir
from bbos_asr.io.scratch import scratch_folder

log = logging.getLogger(__name__)

MEGABYTES = {"parser": 13, "wordnet": 11, "reuters": 6, "voices": 127}
ITEMS = tuple(MEGABYTES)
SOURCES = ("makers", "conda-forge")


def is_present(item: str) -> bool:
    """Whether one of `ITEMS` can be found."""
    try:
        if item == "parser":
            resources.spacy_folder()
        elif item == "voices":
            list(map(resources.voice_path, resources.VOICES))
        else:
            resources.find_nltk_corpus(item)
    except MissingDependencyError:
        return False
    return True


def download(items: Sequence[str] = ITEMS, sources: Sequence[str] = SOURCES) -> None:
    """Fetch those of `items` that are missing, trying `sources` in order."""
    missing = [item for item in items if not is_present(item)]
    if missing:
        sizes = ", ".join(f"{item} ({MEGABYTES[item]} MB)" for item in missing)
        log.info("To download: %s. The cache is %s", sizes, cache_dir())
    corpora = [item for item in missing if item in resources.NLTK_CORPORA]
    if "parser" in missing:
        require("spacy", "annotate")
        _fetch("spaCy's English model", sources, _parser_from_makers, _parser_from_conda)
    if corpora:
        require("nltk", "ontology")
        _fetch(
            f"NLTK's {', '.join(corpora)}",
            sources,
            lambda: _corpora_from_makers(corpora),
            lambda: _corpora_from_conda(corpora),
        )
    if "voices" in missing:
        _voices()


def _fetch(what: str, sources: Sequence[str], *routes: Callable[[], None]) -> None:
    faults = []
    for source in sources:
        log.info("Fetching %s (source: %s)", what, source)
        try:
            routes[SOURCES.index(source)]()
        except BbosError as error:
            faults.append(f"\n  {source}: {error}")
        else:
            return
    raise BbosError(f"cannot fetch {what}. Check the network and try again.{''.join(faults)}")


def _run(*command: str | Path) -> None:
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        raise BbosError((done.stdout.strip() or f"{command[0]} failed").splitlines()[-1])


@contextmanager
def _scratch() -> Iterator[str]:
    with scratch_folder(cache_dir(), "download", cache_dir()) as folder:
        yield str(folder)


def _keep(source: Path, target: Path) -> None:
    """Move fetched data into place in one step. NLTK refuses what others may write to."""
    for path in [source, *source.rglob("*")]:
        path.chmod(path.stat().st_mode & ~0o022)
    for folder in (target.parent.parent, target.parent):
        folder.mkdir(0o755, exist_ok=True)
    if not target.exists():
        source.rename(target)


def _parser_from_makers() -> None:
    _run(sys.executable, "-m", "spacy", "download", resources.DEFAULT_PARSER)


def _corpora_from_makers(corpora: list[str]) -> None:
    nltk = require("nltk", "ontology")
    with _scratch() as scratch:
        try:
            nltk.download(corpora, scratch, quiet=True, raise_on_error=True)
        except ValueError as error:
            raise BbosError(" ".join(str(error).split())) from error
        for archive in Path(scratch, "corpora").glob("*.zip"):
            _keep(archive, resources.nltk_folder() / "corpora" / archive.name)


def _unpack_conda(package: str, scratch: str) -> Path:
    micromamba = os.environ.get("MAMBA_EXE") or shutil.which("micromamba")
    if micromamba is None:
        raise BbosError("micromamba is not on PATH")
    prefix = Path(scratch, "prefix")
    options = ["--yes", "--quiet", "--no-deps", "--always-copy", "--override-channels"]
    places = ["--root-prefix", f"{scratch}/root", "--prefix", str(prefix)]
    _run(micromamba, "create", *options, *places, "--channel", "conda-forge", package)
    return prefix


def _parser_from_conda() -> None:
    name = resources.DEFAULT_PARSER
    # A model is made for one minor release of spaCy.
    release = ".".join(require("spacy", "annotate").__version__.split(".")[:2])
    with _scratch() as scratch:
        settings = next(_unpack_conda(f"spacy-model-{name}={release}", scratch).rglob("config.cfg"))
        _keep(settings.parent, cache_dir() / "spacy" / name)


def _corpora_from_conda(corpora: list[str]) -> None:
    log.info("That package holds all of NLTK's data (500 MB) and takes minutes to unpack")
    with _scratch() as scratch:
        unpacked = _unpack_conda("nltk_data", scratch) / "lib" / "nltk_data" / "corpora"
        for name in corpora:
            _keep(unpacked / name, resources.nltk_folder() / "corpora" / name)


def _voices() -> None:
    hub = require("huggingface_hub", "demo")
    for name in resources.VOICES:
        log.info("Fetching the Piper voice %s", name)
        for suffix in ("", ".json"):
            file = resources.voice_file(name) + suffix
            try:
                hub.hf_hub_download(
                    resources.VOICE_REPOSITORY, file, local_dir=resources.voices_folder()
                )
            except Exception as error:  # the hub's client passes on its HTTP library's errors
                raise BbosError(f"cannot fetch {file} ({error}). Check the network.") from error
