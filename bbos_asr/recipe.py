"""A copy of the recipe, for the user to edit and run."""

from __future__ import annotations

import shlex
import sys
from pathlib import Path

from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath, write_bytes

_IN_WHEEL = Path(__file__).parent / "recipe_files"
_IN_CHECKOUT = Path(__file__).parents[1] / "recipes" / "wsj"


def init_recipe(folder: StrPath) -> Path:
    """Copy the recipe into `folder`, bound to this Python, and return its `run.sh`."""
    source, target = _IN_WHEEL if _IN_WHEEL.is_dir() else _IN_CHECKOUT, Path(folder)
    found = [*source.glob("*.sh"), *source.glob("conf/*.conf")]
    files = {path.relative_to(source): path.read_bytes() for path in found}
    files[Path("path.sh")] = (
        "# The installation that run.sh uses.\n"
        f"bbos_asr=({shlex.quote(sys.executable)} -P -m bbos_asr)\n"
    ).encode()
    for name, content in files.items():
        if (target / name).exists() and (target / name).read_bytes() != content:
            raise InputError("this file would be overwritten. Name a new folder.", target / name)
    for name, content in files.items():
        with write_bytes(target / name) as stream:
            stream.write(content)
    (target / "run.sh").chmod(0o755)
    return target / "run.sh"
