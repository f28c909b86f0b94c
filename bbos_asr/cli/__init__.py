"""The `bbos-asr` command. Each module here is one subcommand, named as the module is.

A module defines `command` and imports the library inside it, so `--help` stays quick.
"""

from __future__ import annotations

import gc
import logging
import os
import signal
import sys
from typing import Any

import click

from bbos_asr import __version__
from bbos_asr.cli._group import PackageGroup
from bbos_asr.errors import BbosError, is_out_of_memory


class _Root(PackageGroup):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except BrokenPipeError:
            raise  # click ends quietly
        except Exception as error:
            if is_out_of_memory(error):
                message = "out of memory. Allow more, or use less input or fewer jobs (--nj)."
            elif isinstance(error, BbosError):
                message = str(error)
            elif isinstance(error, OSError):
                place = f"{error.filename}: " if error.filename else ""
                message = f"{place}{error.strerror or error}."
            else:
                raise
            raise click.ClickException(message) from error


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        click.echo(prefix + record.getMessage(), err=True)


@click.group(cls=_Root, package=__name__, context_settings={"show_default": True})
@click.version_option(__version__, prog_name="bbos-asr")
@click.option("--quiet", "-q", is_flag=True, help="Print warnings, but no progress.")
def cli(quiet: bool) -> None:
    """Train language models, decode or rescore with them, and score the result.

    \b
    Example:
      bbos-asr train kn train.txt -o lm.arpa
      bbos-asr ppl lm.arpa test.txt
    """
    logger = logging.getLogger("bbos_asr")
    logger.setLevel(logging.WARNING if quiet else logging.INFO)
    logger.handlers = [_Stderr()]
    # Once glibc has freed a block this large, it keeps smaller ones for reuse, which is faster
    # than mapping fresh pages. Training must give memory back, to stay under --memory.
    if click.get_current_context().invoked_subcommand != "train":
        bytes(31 << 20)


def main() -> None:
    # Data lives in arrays, so collections would only walk the libraries' own objects.
    gc.set_threshold(1_000_000)
    # Commands run their own threads, and those of OpenBLAS would spin on the same cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A queue ends jobs with SIGTERM; unwinding removes their partial files.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) != signal.SIG_IGN:  # as under nohup
            signal.signal(ending, lambda number, _: sys.exit(128 + number))
    try:
        cli(prog_name="bbos-asr")
    finally:
        gc.freeze()
