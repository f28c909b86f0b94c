"""The core, installed as users install it, runs the recipe outside the checkout."""

import os
import sys

import pytest

from tests.conftest import lacking
from tests.recipe.running import CHECKOUT, lattice_settings, run, table

# NumPy 1 has no wheels for Python 3.13 and later.
OLDEST_NUMPY = "numpy==1.26.*" if sys.version_info < (3, 13) else "numpy>=2"


def wheel(folder):
    run("-m", "build", "--outdir", folder, CHECKOUT, script=sys.executable)  # by way of the sdist
    return next(folder.glob("*.whl"))


def git_url(folder):
    if not (CHECKOUT / ".git").exists():
        lacking("the git repository")
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.parametrize(("source", "numpy"), [(wheel, "numpy>=2"), (git_url, OLDEST_NUMPY)])
def test_an_install_runs_the_recipe(demo_data, tmp_path, source, numpy):
    run("-m", "venv", tmp_path / "env", script=sys.executable)
    programs, work = tmp_path / "env/bin", tmp_path / "my recipe"
    run("install", "--no-compile", source(tmp_path / "dist"), numpy, script=programs / "pip")
    outside = {"cwd": tmp_path, "env": os.environ | {"PATH": os.defpath, "PYTHONPATH": ""}}

    assert "torch" not in run("list", script=programs / "pip").stdout
    report = run("doctor", script=programs / "bbos-asr", **outside).stdout
    assert "pip install '.[annotate]'" in report and "only --engine k2 needs it" in report

    run("init", work, script=programs / "bbos-asr", **outside)
    (work / "conf/mine.conf").write_text(lattice_settings(demo_data))
    done = run("--config", "conf/mine.conf", script=work / "run.sh", **outside)
    assert "the native engine" in done.stderr
    rows = table(work)
    references = (demo_data / "lattices/librispeech/test/ref.txt").read_text().splitlines()
    assert rows["Kneser-Ney"]["words"] == sum(len(line.split()) - 1 for line in references)
    assert rows["Oracle"]["wer"] <= rows["Kneser-Ney"]["wer"] < rows["First pass"]["wer"] < 35

    demo = run("--work-dir", tmp_path, script=work / "run.sh", fails=True, **outside)
    assert demo.stderr.count("Error: ") == 1 and "pip install '.[" in demo.stderr
