"""Fixtures for the data, the oracles and the command line."""

import importlib
import logging
import os
import subprocess

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from bbos_asr.cli import cli
from tests.demo_data import SHARED_DATA, DemoData
from tests.oracles import find_program

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# What a command prints must not depend on which test is the first to need a kernel.
logging.getLogger("bbos_asr.kernel_cache").disabled = True


def pytest_configure(config):
    config.addinivalue_line("markers", "self_contained: needs no optional library, peer or data")


def pytest_itemcollected(item):
    if {"library", "oracle", "shared", "demo_data"}.isdisjoint(item.fixturenames):
        item.add_marker("self_contained")


def pytest_make_parametrize_id(val, argname):
    """Archives hold the time of their making, and each worker must give a test the same name."""
    return argname if isinstance(val, bytes) else None


def lacking(what):
    """Skip a test that lacks something, except in CI, which must have everything."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is missing")


@pytest.fixture(scope="session")
def shared():
    """The public data. A bare clone lacks it, so .ci/run allows a skip for this reason alone."""
    if not SHARED_DATA.is_dir():
        pytest.skip("this compares on the public data in ../shared/data")
    return SHARED_DATA


@pytest.fixture(scope="session")
def demo_data():
    """Small inputs from the demo's text and voices, under the paths that `shared` has."""
    return DemoData()


@pytest.fixture(scope="session")
def any_data(demo_data):
    """For checks that hold on any input: the public data if it is there, or else the demo's."""
    return SHARED_DATA if SHARED_DATA.is_dir() else demo_data


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    """An empty cache for one test, which leaves the user's cache alone."""
    monkeypatch.setenv("BBOS_ASR_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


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
