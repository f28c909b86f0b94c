"""Imports run one way, and every command explains itself."""

import ast
from pathlib import Path

import click
import pytest

import bbos_asr
from bbos_asr.cli import cli

PACKAGE = Path(bbos_asr.__file__).parent

# The packages that each may import. Modules at the top are plumbing, and import none of them.
MAY_IMPORT = {
    "annotate": set(),
    "data": set(),
    "score": set(),
    "lm": {"annotate"},
    "decode": {"data", "lm", "score"},
    "sweep": {"annotate", "decode", "lm", "score"},
    "cli": {"annotate", "data", "decode", "lm", "score", "sweep"},
    "__main__.py": {"cli"},
}


def imported_packages(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (name.split(".")[1] for name in names if name.startswith("bbos_asr."))


def test_imports_run_one_way():
    packages = {path.parent.name for path in PACKAGE.glob("*/__init__.py")}
    assert packages <= set(MAY_IMPORT)
    for path in PACKAGE.rglob("*.py"):
        own = path.relative_to(PACKAGE).parts[0]
        used = set(imported_packages(path)) & packages
        assert used <= {own, *MAY_IMPORT.get(own, ())}, path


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
