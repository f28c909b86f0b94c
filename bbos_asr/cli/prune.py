import click

from bbos_asr.cli._options import INPUT_FILE
from bbos_asr.cli.train._options import model_output


@click.command("prune")
@click.argument("model", type=INPUT_FILE)
@click.option(
    "--threshold",
    type=float,
    help="Drop each n-gram whose loss raises perplexity by less than this fraction, such as 1e-7.",
)
@click.option(
    "--max-ngrams", type=click.IntRange(min=1), help="Keep this many n-grams, counting all orders."
)
@model_output
def command(model: str, threshold: float | None, max_ngrams: int | None, output: str) -> None:
    """Shrink a model by relative entropy.

    \b
    Example:
      bbos-asr prune lm.arpa --max-ngrams 500000 -o small.arpa
    """
    from bbos_asr.lm import compile_ngrams, load_model, prune, save_model

    if (threshold is None) == (max_ngrams is None):
        raise click.UsageError("give either --threshold or --max-ngrams.")
    whole = compile_ngrams(load_model(model))
    pruned = prune(whole, threshold, max_ngrams)
    save_model(pruned, output)
    counts = zip(pruned.ngram_counts, whole.ngram_counts, strict=True)
    for order, (kept, listed) in enumerate(counts, 1):
        click.echo(f"{order}-grams: kept {kept} of {listed}", err=output == "-")
