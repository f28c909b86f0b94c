"""The manual's `sh` and `python` blocks give right results, and its links lead somewhere."""

import gzip
import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from bbos_asr.lm import load_model
from tests.decode.toys import read_hypotheses
from tests.lm.references import assert_sums_to_one

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
OUTPUT = re.compile(r"\s-o (\w[\w./-]*)")
# Folders of the examples, before and after an LM that has seen the spoken sentences.
GAINS = [
    ("greedy", "adapted"),
    ("greedy", "tuned"),
    ("before", "after"),
    ("first_pass", "rescored"),
]
WORST_WER = 0.4


@pytest.fixture(scope="module")
def inputs(demo_data, tmp_path_factory):
    """The files that the examples name."""
    folder = tmp_path_factory.mktemp("inputs")
    lines = gzip.decompress((demo_data / "novels/small.txt.gz").read_bytes()).splitlines(True)
    (folder / "train.txt").write_bytes(b"".join(lines[-1200:]))
    lattices, calls = demo_data / "lattices/librispeech", demo_data / "earnings"
    for path in (
        demo_data / "novels/vocab.txt",
        lattices / "words.txt",
        lattices / "first-pass.arpa.gz",
        calls / "tokens.txt",
    ):
        shutil.copy(path, folder)
    prose = gzip.decompress((calls / "text/train-raw.txt.gz").read_bytes())
    (folder / "calls.txt").write_bytes(prose[: prose.index(b"\n", 200_000)])
    (folder / "names.txt").write_text("TeamViewer\nMercedes\n")
    for part in ("dev", "test"):
        held_out = (demo_data / f"novels/{part}.txt").read_bytes().splitlines(True)
        (folder / f"{part}.txt").write_bytes(b"".join(held_out[:200]))
        (folder / f"decode_{part}").mkdir()
        shutil.copy(lattices / part / "lat.1.gz", folder / f"decode_{part}")
        for name in (f"{part}.ref", f"espnet_{part}.ref"):
            shutil.copy(lattices / part / "ref.txt", folder / name)
        (folder / f"espnet_{part}").symlink_to(demo_data / f"nbest/{part}_other")
        (folder / f"calls_{part}").symlink_to(calls / part)
        shutil.copy(calls / part / "posteriors.npz", folder / f"{part}.npz")
    return folder


def examples_of(page):
    """Each block's language and code. Some Pythons have no k2, and there its blocks stay out."""
    has_k2 = find_spec("k2") is not None
    blocks = BLOCK.findall(page.read_text())
    return [(language, code) for language, code in blocks if has_k2 or "--engine k2" not in code]


def run_examples(page, folder):
    """Run a page's blocks, and return what they print. Its Python blocks are one session."""
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    python, programs, printed = "", [], ""
    for language, code in examples_of(page):
        if language == "python":
            python += code
        else:
            programs.append(["bash", "-euo", "pipefail", "-c", code])
    for program in [*programs, [sys.executable, "-c", python]]:
        done = subprocess.run(program, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, f"{program[-1]}\n{done.stderr}"
        printed += done.stdout
    return printed


def outputs_of(page):
    blocks = (code for language, code in examples_of(page) if language == "sh")
    return OUTPUT.findall("".join(blocks))


def error_rates(folder, jiwer):
    """By jiwer, of each result folder that is about the dev or the test speech."""
    rates = {}
    for part in ("dev", "test"):
        said = read_hypotheses(folder / f"{part}.ref")
        for path in folder.glob("*/hyp.txt"):
            heard = read_hypotheses(path)
            if heard.keys() & said.keys():
                assert heard.keys() == said.keys(), path
                sides = ([" ".join(side[key]).upper() for key in said] for side in (said, heard))
                rates[path.parent.name] = jiwer.wer(*sides)
    return rates


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=lambda p: p.name
)
def test_examples_give_their_results(page, inputs, library, tmp_path):
    folder = shutil.copytree(inputs, tmp_path / "work", symlinks=True)
    printed = run_examples(page, folder)
    assert not re.search(r"\bnan\b", printed), printed

    for name in outputs_of(page):
        output = folder / name
        assert any(output.iterdir()) if output.is_dir() else output.stat().st_size, name
        if name.endswith((".lm", ".arpa", ".arpa.gz")):
            assert_sums_to_one(load_model(output), ["THE"], tolerance=1e-3)

    rates = error_rates(folder, library("jiwer"))
    assert all(rate < WORST_WER for rate in rates.values()), rates
    for before, after in GAINS:
        if {before, after} <= rates.keys():
            assert rates[after] < rates[before], rates
            assert all(f"{100 * rates[name]:.2f}" in printed for name in (before, after)), printed


def test_the_gains_that_are_checked_are_in_the_manual():
    for pair in GAINS:
        assert any(set(pair) <= set(outputs_of(page)) for page in PAGES), pair


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)", page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
