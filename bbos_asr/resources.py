"""Finding the language data: spaCy's model, NLTK's corpora and the demo's voices.

Each is looked for where its own library keeps it, then in `cache_dir()`. Nothing here uses the
network: `bbos_asr.download` does.
"""

from __future__ import annotations

import functools
import importlib.util
import os
from pathlib import Path
from typing import Any

from bbos_asr.errors import MissingDependencyError, require
from bbos_asr.io.files import cache_dir

DEFAULT_PARSER = "en_core_web_sm"
NLTK_CORPORA = ("wordnet", "reuters")
VOICE_REPOSITORY = "rhasspy/piper-voices"
VOICES = ("en_US-ljspeech-medium", "en_US-john-medium")


def _missing(what: str, item: str) -> MissingDependencyError:
    return MissingDependencyError(f"{what} is not installed. Run: bbos-asr download {item}")


def spacy_folder(name: str = DEFAULT_PARSER) -> Path:
    """The folder with the `meta.json` of a spaCy pipeline, given as a path or a package name."""
    package = importlib.util.find_spec(name) if name.isidentifier() else None
    installed = package.submodule_search_locations if package else None
    for folder in map(Path, [*(installed or ()), name, cache_dir() / "spacy" / name]):
        if (folder / "meta.json").is_file():
            return folder
    if name == DEFAULT_PARSER:
        raise _missing(f"spaCy's {name}", "parser")
    raise MissingDependencyError(
        f"no spaCy pipeline is called {name}. Name its folder, or run: spacy download {name}"
    )


def load_spacy(name: str = DEFAULT_PARSER, exclude: tuple[str, ...] = ()) -> Any:
    """Load a spaCy pipeline, without the components in `exclude`."""
    spacy = require("spacy", "annotate")
    folder = spacy_folder(name)
    return spacy.load(folder if (folder / "config.cfg").is_file() else name, exclude=exclude)


def nltk_folder() -> Path:
    return cache_dir() / "nltk_data"


def find_nltk_corpus(name: str) -> None:
    """Put `wordnet` or `reuters` within NLTK's reach, without loading it."""
    data = require("nltk.data", "ontology")
    if str(nltk_folder()) not in data.path:
        data.path.append(str(nltk_folder()))
    places = (Path(root, "corpora", name + end) for root in data.path for end in ("", ".zip"))
    if not any(map(os.path.exists, places)):
        raise _missing(f"NLTK's {name}", name)


@functools.cache
def nltk_corpus(name: str) -> Any:
    """NLTK's reader for `wordnet` or `reuters`."""
    find_nltk_corpus(name)
    reader = getattr(require("nltk.corpus", "ontology"), name)
    reader.ensure_loaded()
    return reader


def voices_folder() -> Path:
    return cache_dir() / "voices"


def voice_file(name: str) -> str:
    """Where a Piper voice lies within its repository, and within `voices_folder()`."""
    language, speaker, quality = name.split("-")
    return f"{language[:2]}/{language}/{speaker}/{quality}/{name}.onnx"


def voice_path(name: str) -> Path:
    """The ONNX file of a Piper voice; its settings lie beside it, with `.json` appended."""
    path = voices_folder() / voice_file(name)
    if not (path.is_file() and Path(f"{path}.json").is_file()):
        raise _missing(f"the Piper voice {name}", "voices")
    return path
