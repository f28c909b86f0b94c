"""A click group whose commands are the modules of a package."""

from __future__ import annotations

import importlib
import os
import pkgutil
from typing import Any

import click

from bbos_asr.parallel import library_threads, limit_cores


class PackageGroup(click.Group):
    """Module `bbos_plus` gives the command `bbos-plus`; private modules give none."""

    def __init__(self, *args: Any, package: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._package = package

    def list_commands(self, context: click.Context) -> list[str]:
        modules = pkgutil.iter_modules(importlib.import_module(self._package).__path__)
        return sorted(m.name.replace("_", "-") for m in modules if not m.name.startswith("_"))

    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        if name not in self.list_commands(context):
            return None
        command = importlib.import_module(f"{self._package}.{name.replace('-', '_')}").command
        _offer_jobs_option(command)
        return command


def _limit_cores(context: click.Context, _: click.Parameter, cores: int | None) -> None:
    if cores is not None:
        context.with_resource(limit_cores(cores))
        # Libraries read these when they are first imported, which commands put off until now.
        os.environ.update(library_threads(cores) | {"OPENBLAS_NUM_THREADS": "1"})


_JOBS_OPTION = click.Option(
    ["--nj"],
    type=click.IntRange(min=1),
    envvar="BBOS_ASR_NJ",
    callback=_limit_cores,
    expose_value=False,
    help="Use at most this many cores.  [default: all]",
)


def _offer_jobs_option(command: click.Command) -> None:
    """Every command takes `--nj`, since a cluster's scheduler holds each job to its share."""
    if isinstance(command, click.Group):
        for subcommand in command.commands.values():
            _offer_jobs_option(subcommand)
    elif _JOBS_OPTION not in command.params:
        command.params.append(_JOBS_OPTION)
