"""The manual's `sh` and `python` blocks run, a page at a time, and its links lead somewhere."""

import gzip
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def inputs(shared, tmp_path_factory):
    """The files that the examples name."""
    folder = tmp_path_factory.mktemp("inputs")
    lines = gzip.decompress((shared / "novels/small.txt.gz").read_bytes()).splitlines(True)
    for name, part in [
        ("train", lines[:1500]),
        ("dev", lines[1500:1700]),
        ("test", lines[1700:1900]),
    ]:
        (folder / f"{name}.txt").write_bytes(b"".join(part))
    lattices = shared / "lattices/librispeech"
    for path in (
        shared / "novels/vocab.txt",
        lattices / "words.txt",
        lattices / "first-pass.arpa.gz",
    ):
        shutil.copyfile(path, folder / path.name)
    for name in ("dev", "test"):
        (folder / f"decode_{name}").mkdir()
        shutil.copyfile(lattices / name / "lat.1.gz", folder / f"decode_{name}/lat.1.gz")
        shutil.copyfile(lattices / name / "ref.txt", folder / f"{name}.ref")
        (folder / f"espnet_{name}").symlink_to(shared / f"nbest/{name}_other")
        shutil.copyfile(shared / f"nbest/{name}_other/ref.txt", folder / f"espnet_{name}.ref")
    earnings = shared / "earnings"
    prose = gzip.decompress((earnings / "text/train-raw.txt.gz").read_bytes())
    (folder / "calls.txt").write_bytes(prose[: prose.index(b"\n", 400_000)])
    shutil.copyfile(earnings / "tokens.txt", folder / "tokens.txt")
    (folder / "names.txt").write_text("TeamViewer\nMercedes\n")
    for name in ("dev", "test"):
        (speech := folder / f"calls_{name}").mkdir()
        (speech / "audio").symlink_to(earnings / name / "audio")
        for table in ("wav.scp", "text"):
            rows = (earnings / name / table).read_text().splitlines(True)[:5]
            (speech / table).write_text("".join(rows))
        posteriors = np.load(earnings / name / "posteriors.npz")
        np.savez(folder / name, **{row.split()[0]: posteriors[row.split()[0]] for row in rows})
    return folder


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=lambda p: p.name
)
def test_examples_run(page, inputs, library, tmp_path):
    library("k2")
    folder = shutil.copytree(inputs, tmp_path / "work", symlinks=True)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    python = ""  # a page's Python blocks are one session
    programs = []
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            python += code
        else:
            programs.append(["bash", "-euo", "pipefail", "-c", code])
    for program in [*programs, [sys.executable, "-c", python]]:
        done = subprocess.run(program, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, f"{program[-1]}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
