"""Fixtures for the shared data, the oracles and the command line."""

import importlib
import os
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from bbos_asr.cli import cli
from tests.oracles import find_program

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def pytest_make_parametrize_id(val, argname):
    """Archives hold the time of their making, and each worker must give a test the same name."""
    return argname if isinstance(val, bytes) else None


def lacking(what):
    """Skip a test that lacks something, except in CI, which must have everything."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is missing")


@pytest.fixture(scope="session")
def shared():
    if not SHARED_DATA.is_dir():
        lacking(SHARED_DATA)
    return SHARED_DATA


@pytest.fixture(scope="session")
def library():
    """`library("k2")` imports an optional library."""

    def load(name):
        try:
            return importlib.import_module(name)
        except ImportError:
            lacking(name)

    return load


@pytest.fixture(scope="session")
def oracle():
    """`oracle("lmplz", "-o", 3, input=b"...")` runs a peer's program to its end."""

    def run(name, *arguments, check=True, **options):
        program = find_program(name) or lacking(name)
        done = subprocess.run([program, *map(str, arguments)], capture_output=True, **options)
        assert not check or done.returncode == 0, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def bbos():
    """`bbos("ppl", model, text)` runs a command; `fails=True` expects one clean error."""

    def run(*arguments, fails=False, input=None):
        arguments = [str(argument) for argument in arguments]
        result = CliRunner().invoke(cli, arguments, input=input, catch_exceptions=False)
        assert (result.exit_code != 0) == fails, result.output
        assert result.stderr.count("Error: ") == fails, result.stderr
        return result

    return run
