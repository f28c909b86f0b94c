"""Finding files in a copy of the WSJ corpus, whatever its layout and letter case.

The LDC ships WSJ0 as discs `11-N.1`, each holding `wsj0/`, and WSJ1 as `13-N.1`, each holding
`wsj1/`. Many labs merge them into one `wsj0/` and one `wsj1/`.
"""

from __future__ import annotations

import functools
import os
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath

_DISC = re.compile(r"(1[13])[-_](\d+)[._]1")
_SEARCH_DEPTH = 3  # as in LDC93S6B/csr_1/11-1.1/wsj0


class Place(NamedTuple):
    """A lower-case path that starts with `wsj0/` or `wsj1/`, and the disc said to hold it."""

    disc: str
    path: str


class _Tree(NamedTuple):
    disc: str | None
    corpus: str | None
    folder: Path


def disc_name(name: str) -> str | None:
    """`11-13.1` for any spelling of it."""
    match = _DISC.fullmatch(name)
    return match and f"{match[1]}-{int(match[2])}.1"


class Discs:
    def __init__(self, roots: Iterable[StrPath]) -> None:
        self._list = functools.cache(_list_folder)
        self._trees: list[_Tree] = []
        for root in roots:
            found = list(self._search(Path(root).absolute(), _SEARCH_DEPTH))
            if not found and "doc" in self._list(Path(root)):  # merged, under another name
                found = [_Tree(None, None, Path(root).absolute())]
            if not found:
                layouts = "disc folders such as 11-13.1 or 13-34.1, nor wsj0/ or wsj1/"
                raise InputError(f"found neither {layouts}. Name the folder above them.", root)
            self._trees += [tree for tree in found if tree not in self._trees]

    def _search(self, folder: Path, depth: int) -> Iterator[_Tree]:
        children = self._list(folder)
        corpus = folder.name.lower()
        wraps = any(re.match(r"wsj[01]$|csr", name) or disc_name(name) for name in children)
        if corpus in ("wsj0", "wsj1") and children and not wraps:
            yield _Tree(disc_name(folder.parent.name), corpus, folder)
        elif depth:
            for child in children.values():
                yield from self._search(child, depth - 1)

    def find(self, place: Place) -> Path | None:
        """Look on the named disc first, then on the others: some indices name the wrong one."""
        corpus, *names = place.path.split("/")
        for tree in sorted(self._trees, key=lambda tree: tree.disc != place.disc):
            path = tree.folder if tree.corpus in (corpus, None) else None
            for name in names:
                path = path and self._list(path).get(name)
            if path:
                return path
        return None

    def need(self, places: list[Place], purpose: str) -> list[Path]:
        """Find every place, or name the discs that are missing."""
        paths = list(map(self.find, places))
        if missing := [place for place, path in zip(places, paths, strict=True) if path is None]:
            discs = sorted({place.disc for place in missing}, key=lambda disc: (len(disc), disc))
            absent = [disc for disc in discs if all(tree.disc != disc for tree in self._trees)]
            raise InputError(
                f"{purpose} needs disc {', '.join(absent or discs)}, which is missing or "
                f"incomplete: {len(missing)} of its files cannot be found, such as "
                f"{missing[0].path}. Add the disc to the corpus folder."
            )
        return [path for path in paths if path]

    def children(self, place: Place, purpose: str) -> dict[str, Path]:
        """What a folder holds, by lower-case name."""
        return self._list(self.need([place], purpose)[0])

    @functools.cached_property
    def transcript_files(self) -> dict[str, list[Path]]:
        """Every `.dot` file, by the first six characters of its utterances' ids."""
        files = defaultdict(list)
        for tree in self._trees:
            for folder, _, names in sorted(os.walk(tree.folder, followlinks=True)):
                for name in names:
                    if name.lower().endswith(".dot"):
                        files[name[:6].lower()].append(Path(folder, name))
        return files


def _list_folder(folder: Path) -> dict[str, Path]:
    try:
        return {path.name.lower(): path for path in sorted(folder.iterdir())}
    except (NotADirectoryError, FileNotFoundError, PermissionError):
        return {}


def disc_lines(path: Path) -> list[str]:
    """The lines of a file from the discs, where `.z` is Unix compress, which only gzip reads."""
    if path.suffix.lower() != ".z":
        return path.read_text("latin-1").split("\n")
    done = subprocess.run(["gzip", "-cdf", "--", path], capture_output=True)
    if done.returncode == 1:
        raise InputError("the file is cut short or damaged. Copy it from the disc again.", path)
    return done.stdout.decode("latin-1").split("\n")
