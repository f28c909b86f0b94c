"""What is installed, what is missing or broken, and the remedy for each."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from bbos_asr import download

EXTRAS = ("annotate", "ontology", "audio", "neural", "demo", "cluster")
PARTS = (*EXTRAS, "k2", *download.ITEMS)
OK, MISSING, BROKEN = "ok", "missing", "broken"

_K2_GUIDE = "https://k2-fsa.github.io/k2/installation/from_wheels.html"
_K2_CHECK = "import k2; assert k2.linear_fsa([1]).num_arcs == 2"


class Finding(NamedTuple):
    part: str
    state: str
    detail: str
    """The versions that were found, or the fault and its remedy."""


def diagnose(parts: Sequence[str] = PARTS) -> list[Finding]:
    """Examine extras, k2 and language data. Nothing is installed or changed."""
    return [
        _k2() if part == "k2" else _extra(part) if part in EXTRAS else _data(part) for part in parts
    ]


def _version(distribution: str) -> str | None:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return None


def _extra(extra: str) -> Finding:
    wanted = re.compile(rf"([\w.-]+).*extra == .{extra}.")
    matches = map(wanted.fullmatch, importlib.metadata.requires("bbos-asr") or ())
    versions = {match[1]: _version(match[1]) for match in matches if match}
    if absent := [name for name, version in versions.items() if version is None]:
        remedy = f"In the bbos-asr source folder, run: pip install '.[{extra}]'"
        return Finding(extra, MISSING, f"lacks {', '.join(absent)}. {remedy}")
    return Finding(extra, OK, ", ".join(f"{name} {version}" for name, version in versions.items()))


def _data(item: str) -> Finding:
    if download.is_present(item):
        return Finding(item, OK, "")
    return Finding(item, MISSING, f"Run: bbos-asr download {item}")


def _k2() -> Finding:
    package, torch = importlib.util.find_spec("k2"), _version("torch")
    remedy = f"Install the k2 wheel for {f'torch {torch}' if torch else 'your torch'}: {_K2_GUIDE}"
    if package is None or package.origin is None:
        return Finding("k2", MISSING, f"only --engine k2 needs it. {remedy}")
    built_for = _torch_of_k2(Path(package.origin).parent)
    if built_for and built_for != (torch or "").partition("+")[0]:
        found = f"torch {torch} is" if torch else "no torch is"
        return Finding(
            "k2", BROKEN, f"built for torch {built_for}, but {found} installed. {remedy}"
        )
    # A mismatch in compiled code can crash the interpreter, so the import is tried in another.
    done = subprocess.run([sys.executable, "-c", _K2_CHECK], capture_output=True, text=True)
    if done.returncode:
        reason = done.stderr.strip().rpartition("\n")[2] or f"status {done.returncode}"
        return Finding("k2", BROKEN, f"it does not load ({reason}). {remedy}")
    if built_for.startswith("1.") and not (_version("numpy") or "").startswith("1."):
        return Finding("k2", BROKEN, f"torch {torch} needs NumPy 1. Run: pip install 'numpy<2'")
    return Finding("k2", OK, f"k2 {_version('k2')}, torch {torch}")


def _torch_of_k2(folder: Path) -> str:
    record = folder / "torch_version.py"
    text = record.read_text("utf-8") if record.is_file() else ""
    match = re.search(r"""^k2_torch_version = ["']([^"'+]+)""", text, re.MULTILINE)
    return match[1] if match else ""
