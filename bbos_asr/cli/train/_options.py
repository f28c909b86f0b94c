"""Options that the training commands share."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any

import click
from click.core import ParameterSource

from bbos_asr.cli._options import (
    INPUT_FILE,
    INPUT_TEXT,
    Command,
    Numbers,
    normalize_option,
    output_option,
    workers_options,
)

model_output = output_option(
    "MODEL",
    "The model to write: .arpa or .arpa.gz for ARPA, .fst or .pt for a grammar, and any "
    "other name for the native format.",
)


dev_option = click.option(
    "--dev", type=INPUT_TEXT, help="Text to tune on.  [default: a part of TEXT is held out]"
)


def order_option(default: int = 3) -> Callable[[Command], Command]:
    return click.option("--order", type=int, default=default, help="Words in the longest n-gram.")


def vocabulary_option(command: Command) -> Command:
    """Add `--vocab`, which reaches the command as `vocabulary`: a `Vocabulary`, or None."""

    @click.option(
        "--vocab",
        type=INPUT_FILE,
        help="The words to model: a list, words.txt, lexicon or ARPA file.  "
        "[default: all the words of TEXT]",
    )
    @functools.wraps(command)
    def with_vocabulary(*args: Any, vocab: str | None, **kwargs: Any) -> Any:
        from bbos_asr.lm import read_vocabulary

        return command(*args, vocabulary=read_vocabulary(vocab) if vocab else None, **kwargs)

    return with_vocabulary


def size_in_bytes(
    context: click.Context, parameter: click.Parameter, value: str | None
) -> int | None:
    if value is None:
        return None
    found = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([KMGT]?)(?:I?B)?", value.strip().upper())
    if not found:
        raise click.BadParameter(f"{value!r} is not a size such as 500M or 2G.")
    return int(float(found[1]) * 1024 ** " KMGT".index(found[2] or " "))


def ngram_options(command: Command) -> Command:
    """The arguments of `train wb` and `train kn`, named as `train_ngram` names them."""
    for option in (
        model_output,
        workers_options,
        click.option(
            "--memory",
            "memory_bytes",
            default="2G",
            metavar="SIZE",
            callback=size_in_bytes,
            help="The most memory to use. What does not fit goes to files in TMPDIR.",
        ),
        click.option(
            "--counts", is_flag=True, help="TEXT holds n-gram counts, whole or fractional."
        ),
        click.option(
            "--min-counts",
            type=Numbers(),
            default=(),
            show_default=False,
            help="Drop n-grams that occur less often than this, with one number per "
            "order, as in 1,1,2.",
        ),
        click.option(
            "--vocab-size",
            "vocabulary_size",
            type=click.IntRange(min=1),
            help="Model only this many of the commonest words.",
        ),
        normalize_option,
        vocabulary_option,
        order_option(),
        click.argument("text", type=INPUT_TEXT),
    ):
        command = option(command)
    return command


def train_and_save(text: str, counts: bool, output: str, **options: Any) -> None:
    from bbos_asr.arrays.workspace import Workspace
    from bbos_asr.lm import save_model, train_ngram

    given_memory = click.get_current_context().get_parameter_source("memory_bytes")
    if counts and (given_memory != ParameterSource.DEFAULT or options["workers"].scheduler):
        raise click.UsageError(
            "a count file is read in memory, on this machine. Leave out --memory and --scheduler."
        )
    source: dict[str, Any] = {"count_file" if counts else "text": text}
    model = train_ngram(**source, **options)
    with Workspace(options["memory_bytes"]):  # saving reads the scratch files in again
        save_model(model, output)
