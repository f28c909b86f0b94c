"""Imports run one way, and every command explains itself."""

import ast
import importlib
from pathlib import Path

import click
import pytest

import bbos_asr
from bbos_asr.cli import cli

PACKAGE = Path(bbos_asr.__file__).parent

# Each list runs from the bottom up: a name may import those on the lines before its own.
# "." stands for the loose modules of a package that are not named.
LAYERS = {
    "": [
        ["."],
        ["arrays"],
        ["io"],
        ["text"],
        ["annotate", "data", "score"],
        ["lm"],
        ["decode"],
        ["sweep"],
        ["cli"],
        ["__main__"],
    ],
    "lm": [
        ["."],
        ["estimation", "store"],
        ["ngram"],
        ["arpa", "classes", "fst", "spelling"],
        ["compile", "bbos", "superarv"],
        ["best", "model_files"],
    ],
    "decode": [
        ["lattice", "pretrained"],
        ["search"],
        ["formats"],
        ["tuning"],
        ["rescoring"],
        ["combination", "first_pass"],
    ],
}
# These serve commands from the top of the package, and so may use its folders.
TOP_LEVEL_FEATURES = {"diagnosis", "download", "recipe", "resources", "tables"}


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (name.split(".")[1:] for name in names if name.startswith("bbos_asr."))


def layer_of(package, name):
    layers = {each: level for level, names in enumerate(LAYERS[package]) for each in names}
    if name in layers:
        return layers[name]
    if not package and name in TOP_LEVEL_FEATURES:
        return layers["text"]
    assert not (PACKAGE / package / name).is_dir(), f"give {name} a layer"
    if (PACKAGE / package / f"{name}.py").exists() or name == "__version__":
        return layers["."]
    return len(layers)  # a name from the package's own __init__, which imports everything


@pytest.mark.parametrize("package", LAYERS)
def test_imports_run_one_way(package):
    wrong, depth = [], len(Path(package).parts)
    for path in (PACKAGE / package).rglob("*.py"):
        own = path.relative_to(PACKAGE).with_suffix("").parts[depth]
        for imported in imported_modules(path):
            if own == "__init__" or imported[:depth] != list(Path(package).parts):
                continue
            other = imported[depth]
            is_folder = (PACKAGE / package / other).is_dir()
            gap = layer_of(package, own) - layer_of(package, other)
            if other != own and (gap < 0 or (gap == 0 and is_folder)):
                wrong.append(f"{path.relative_to(PACKAGE)} imports {'.'.join(imported)}")
    assert wrong == []


def commands(group=cli, path=()):
    yield path
    if isinstance(group, click.Group):
        context = click.Context(group)
        for name in group.list_commands(context):
            yield from commands(group.get_command(context, name), (*path, name))


@pytest.mark.parametrize("command", list(commands()), ids=" ".join)
def test_help_has_an_example(command, bbos):
    example = bbos(*command, "--help").stdout.partition("Example")[2]
    assert " ".join(["bbos-asr", *command]) in example


@pytest.mark.parametrize("command", list(commands()), ids=" ".join)
def test_every_command_can_be_held_to_some_cores(command, bbos):
    shown = bbos(*command, "--help").stdout
    assert "--nj" in shown or "Commands:" in shown


@pytest.mark.parametrize("package", ["bbos_asr.decode", "bbos_asr.lm"])
def test_a_package_offers_the_names_that_its_stub_lists(package):
    module = importlib.import_module(package)
    listed = ast.parse(Path(module.__file__).with_suffix(".pyi").read_text()).body[-1].value
    assert module.__all__ == dir(module) == sorted(ast.literal_eval(listed))
    assert [getattr(module, name).__name__ for name in module.__all__] == module.__all__
    assert not hasattr(module, "no_such_name")
