"""Arguments and options that several commands share."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import Any

import click

from bbos_asr.errors import InputError
from bbos_asr.io.inputs import Inputs
from bbos_asr.parallel import Workers

Command = Callable[..., Any]

INPUT_FILE = click.Path(exists=True, dir_okay=False, allow_dash=True)
INPUT_TEXT = click.Path(exists=True, allow_dash=True)  # a folder of transcripts serves too

normalize_option = click.option(
    "--normalize",
    type=click.Choice(["auto", "none"]),
    default="auto",
    help="`auto` converts formatted prose to spoken form. `none` keeps it as it is written.",
)


class Numbers(click.ParamType):
    """A comma-separated list of finite numbers."""

    name = "N,N,..."

    def __init__(self, kind: type = float) -> None:
        self._kind = kind

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not isinstance(value, str):
            return value
        try:
            numbers = tuple(self._kind(part) for part in value.split(","))
        except ValueError:
            numbers = ()
        if not numbers or not all(map(math.isfinite, numbers)):
            self.fail(f"{value!r} is not a list of numbers with commas between them.", param, ctx)
        return numbers


def output_option(metavar: str, help: str, folder: bool = False) -> Callable[[Command], Command]:
    """Add `-o`, which may not name a file that the command reads, nor a folder unless `folder`."""

    def add(command: Command) -> Command:
        @click.option("-o", "--output", required=True, metavar=metavar, help=help)
        @functools.wraps(command)
        def with_output(*args: Any, **kwargs: Any) -> Any:
            given = dict(click.get_current_context().params)
            output = given.pop("output")
            if not folder and Path(output).is_dir():  # said now, and not after the long work
                raise InputError("this is a folder. Name a file to write.", output)
            values = chain(*(v if isinstance(v, tuple) else [v] for v in given.values()))
            if Path(output).is_file():  # a folder's files are protected as they are written
                Inputs(values).protect(output)
            return command(*args, **kwargs)

        return with_output

    return add


def workers_options(command: Command) -> Command:
    """Add `--scheduler`, which with `--nj` reaches the command as one `workers` argument."""

    @click.option("--scheduler", metavar="ADDRESS", help="Run the jobs on this Dask scheduler.")
    @functools.wraps(command)
    def with_workers(*args: Any, scheduler: str | None, **kwargs: Any) -> Any:
        return command(*args, workers=Workers(scheduler=scheduler), **kwargs)

    return with_workers
