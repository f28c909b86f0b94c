"""Diagnosing an installation, and fetching its data. Stand-ins take the network's place."""

import importlib.metadata
import os
import sys
import zipfile
from pathlib import Path

import pytest

from bbos_asr import download, resources
from bbos_asr.errors import BbosError
from tests.recipe.running import run


def doctor(*parts, path, fails):
    environment = os.environ | {"PYTHONPATH": str(path)}
    arguments = ["-m", "bbos_asr", "doctor", *parts]
    return run(*arguments, script=sys.executable, env=environment, fails=fails).stdout


def test_the_recipes_environment_has_a_working_k2(library, bbos):
    library("k2")
    assert bbos("doctor", "k2", "audio").stdout.split("\n")[1].split()[:2] == ["k2", "ok"]


def test_k2_is_no_dependency_of_any_extra():
    names = [line.split(";")[0] for line in importlib.metadata.requires("bbos-asr")]
    assert not [name for name in names if name.startswith(("k2", "torch"))]


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("torch_version.py", 'k2_torch_version = "0.4.1+cpu"', "built for torch 0.4.1, but"),
        ("__init__.py", "raise ImportError('undefined symbol')", "undefined symbol"),
        ("__init__.py", "import os; os._exit(139)", "does not load (status 139)"),
    ],
)
def test_a_k2_that_does_not_match_is_diagnosed(tmp_path, file, content, message):
    (tmp_path / "k2").mkdir()
    (tmp_path / "k2/__init__.py").touch()
    (tmp_path / "k2" / file).write_text(content)
    report = doctor("k2", path=tmp_path, fails=True)
    assert message in report and "Install the k2 wheel for" in report


def test_only_a_first_run_says_that_it_is_compiling(tmp_path):
    (tmp_path / "loops.py").write_text(
        "import logging\nfrom bbos_asr.kernel import kernel\nlogging.basicConfig(level='INFO')\n"
        "@kernel\ndef double(x): return 2 * x\ndouble(1), double(0.5)\n"
    )
    runs = [run(tmp_path / "loops.py", script=sys.executable) for _ in range(2)]
    assert [done.stderr.count("Compiling code") for done in runs] == [1, 0]


@pytest.fixture
def empty_cache(own_cache, monkeypatch, library):
    monkeypatch.setattr(library("nltk").data, "path", [])
    monkeypatch.setattr(library("nltk"), "download", unreachable)
    monkeypatch.setenv("MAMBA_EXE", "false")
    return own_cache


def unreachable(*arguments, **options):
    raise ValueError("no route")


def test_missing_data_names_its_command(empty_cache, bbos):
    assert "bbos-asr download reuters" in bbos("doctor", "reuters", fails=True).stdout
    result = bbos("prepare", "demo", "-o", empty_cache / "data", fails=True)
    assert "Run: bbos-asr download voices" in result.stderr


def test_the_makers_download_is_tried_first(empty_cache, monkeypatch, library):
    def fetch(names, folder, **options):
        Path(folder, "corpora").mkdir()
        zipfile.ZipFile(Path(folder, "corpora", f"{names[0]}.zip"), "w").close()

    monkeypatch.setattr(library("nltk"), "download", fetch)
    download.download(["reuters"])
    assert download.is_present("reuters") and not download.is_present("wordnet")


def test_conda_forge_is_the_fallback(empty_cache, tmp_path, monkeypatch):
    (tmp_path / "micromamba").write_text(
        "#!/bin/bash\nuntil [[ $1 == --prefix ]]; do shift; done\n"
        'mkdir -p -m 777 "$2"/lib/nltk_data/corpora/{brown,reuters}\n'
    )
    (tmp_path / "micromamba").chmod(0o755)
    monkeypatch.setenv("MAMBA_EXE", str(tmp_path / "micromamba"))
    download.download(["reuters"])
    [kept] = (resources.nltk_folder() / "corpora").iterdir()
    assert kept.name == "reuters" and not kept.stat().st_mode & 0o022
    assert [path.name for path in empty_cache.iterdir()] == ["nltk_data"]


def test_each_failed_source_is_reported(empty_cache):
    with pytest.raises(BbosError, match=r"makers: no route\n  conda-forge: false failed"):
        download.download(["wordnet"])
    assert not list(empty_cache.iterdir())
