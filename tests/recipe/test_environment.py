"""Diagnosing an installation, and fetching its data. Stand-ins take the network's place."""

import importlib.metadata
import os
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from bbos_asr import download, resources
from bbos_asr.errors import BbosError
from tests.recipe.running import CHECKOUT, run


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


def test_set_up_keeps_the_users_own_torch_and_k2(tmp_path):
    shutil.copytree(CHECKOUT / "local", tmp_path / "local")
    shutil.copy(CHECKOUT / "pyproject.toml", tmp_path)
    for name, version in (("torch", "2.9.0+cu128"), ("k2", "1.24.4")):
        (record := tmp_path / f"site/{name}-{version}.dist-info").mkdir(parents=True)
        (record / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
    # A Python that sees only those two, with a pip that records what it is asked to install.
    (python := tmp_path / ".venv/bin/python").parent.mkdir(parents=True)
    python.write_text(
        f'#!/bin/bash\n[[ $1 == -m ]] || PYTHONPATH=site exec "{sys.executable}" -S "$@"\n'
        'case $3 in install) echo "$*" >>asked ;; list) echo torch==2.9.0+cu128 ;; esac\n'
    )
    python.chmod(0o755)
    run(script=tmp_path / "local/setup_env.sh")
    [asked] = (tmp_path / "asked").read_text().splitlines()
    pins = tmp_path / asked.split("--constraint ")[1].split()[0]
    assert pins.read_text() == "torch==2.9.0+cu128\n" and "k2" not in asked


@pytest.fixture
def empty_cache(tmp_path, monkeypatch, library):
    monkeypatch.setenv("BBOS_ASR_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(library("nltk").data, "path", [])
    monkeypatch.setattr(library("nltk"), "download", unreachable)
    monkeypatch.setenv("MAMBA_EXE", "false")
    return tmp_path / "cache"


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
