"""Finding a model's files, in a folder or on the Hugging Face hub. Nothing here imports torch."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bbos_asr.errors import InputError, require
from bbos_asr.io.cache import digest
from bbos_asr.io.files import StrPath

CONFIG = "config.json"
SAFE_WEIGHTS, PICKLED_WEIGHTS = "model*.safetensors", "pytorch_model*.bin"
_SETTINGS_AND_TOKENS = ["*.json", "*.txt", "*.model"]


@dataclass(frozen=True)
class Checkpoint:
    """One version of a model."""

    name: str
    """What the user called it."""
    folder: Path
    version: str
    """Changes whenever the model does, so that results may be cached under it."""
    repository: str | None = None

    @classmethod
    def find(cls, name_or_dir: StrPath) -> Checkpoint:
        """A folder, or else `OWNER/NAME` or `OWNER/NAME@REVISION` on the hub.

        Of a model on the hub, only the configuration is fetched until `fetch` is called.
        """
        name = os.fspath(name_or_dir)
        if Path(name).exists():
            return cls(name, Path(name).absolute(), _version_of_folder(Path(name)))
        repository, _, revision = name.partition("@")
        hub = require("huggingface_hub", "neural")
        with _fetching(name):
            config = hub.hf_hub_download(repository, CONFIG, revision=revision or None)
        snapshot = Path(config).parent  # named after its commit
        return cls(name, snapshot, snapshot.name, repository)

    def fetch(self, may_unpickle: bool) -> None:
        """See that the folder holds the weights and the tokenizer. No code is downloaded."""
        for weights in (SAFE_WEIGHTS, PICKLED_WEIGHTS) if may_unpickle else (SAFE_WEIGHTS,):
            if self.repository is not None:
                with _fetching(self.name):
                    require("huggingface_hub", "neural").snapshot_download(
                        self.repository,
                        revision=self.version,
                        allow_patterns=[*_SETTINGS_AND_TOKENS, weights],
                        ignore_patterns="*/*",
                    )
            if any(self.folder.glob(weights)):
                return
        raise InputError(
            "the model has no model.safetensors. A pytorch_model.bin is a pickle, which only torch "
            "2.6 or later reads without running its code: save it as safetensors there.",
            self.name,
        )


def _version_of_folder(folder: Path) -> str:
    """Files are known by their sizes and times, since gigabytes take long to read."""
    if not (folder / CONFIG).is_file():
        remedy = "Name a folder that transformers' save_pretrained wrote"
        raise InputError(f"there is no {CONFIG}. {remedy}.", folder)
    files = {path.name: path.stat() for path in sorted(folder.iterdir()) if path.is_file()}
    marks = [(name, file.st_size, file.st_mtime_ns) for name, file in files.items()]
    return digest(str(folder.resolve()), marks)


@contextmanager
def _fetching(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub's client passes on its HTTP library's errors
        reason = str(error).strip().partition("\n")[0]
        raise InputError(
            f"this is no folder, and Hugging Face does not give such a model ({reason}). "
            "Check the name and the network. A gated model needs HF_TOKEN.",
            name,
        ) from error
