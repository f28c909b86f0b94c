import click

from bbos_asr.cli._options import INPUT_FILE, INPUT_TEXT, output_option


@click.command("compile")
@click.argument("model", type=INPUT_FILE)
@click.option(
    "--words",
    type=INPUT_FILE,
    help="The recogniser's words.txt.  [default: write one beside the grammar]",
)
@click.option(
    "--max-ngrams",
    type=click.IntRange(min=1),
    help="The most n-grams to keep, or arcs for a grammar that backs off to classes.  "
    "[default: all of an n-gram model's, or three times a trigram's]",
)
@click.option("--order", type=click.IntRange(min=1), help="The longest n-gram to write.")
@click.option(
    "--dev", type=INPUT_TEXT, help="Print this text's perplexity before and after compiling."
)
@click.option(
    "--keep-backoff-symbol",
    is_flag=True,
    help="Write OUT.pt with #0 on its back-off arcs, for building HLG.  "
    "[default: with epsilons, for rescoring]",
)
@output_option("OUT", "OUT.arpa[.gz], OUT.fst (OpenFst), OUT.pt (k2), or else the native format.")
def command(
    model: str,
    words: str | None,
    max_ngrams: int | None,
    order: int | None,
    dev: str | None,
    keep_backoff_symbol: bool,
    output: str,
) -> None:
    """Compile any model to an ARPA file, a G.fst or a k2 FSA.

    A model that is not an n-gram is approximated. Its grammar backs off from words to classes.

    \b
    Example:
      bbos-asr compile lm.arpa --words data/lang/words.txt -o G.fst
      bbos-asr compile best.lm --max-ngrams 5000000 --dev dev.txt -o best.arpa.gz
    """
    from bbos_asr.lm import (
        LanguageModel,
        compile_grammar,
        compile_ngrams,
        load_model,
        perplexity,
        read_symbols,
        save_model,
    )
    from bbos_asr.lm.corpus import read_corpus
    from bbos_asr.lm.model_files import output_format

    is_grammar = output_format(output) in ("fst", "pt")
    if not is_grammar and (words or keep_backoff_symbol):
        option = "--words" if words else "--keep-backoff-symbol"
        raise click.UsageError(f"{option} applies to a grammar. End -o in .fst or .pt, or drop it.")
    symbols = read_symbols(words) if words else None
    held_out = read_corpus(dev) if dev else None
    source = load_model(model, symbols)
    compiled: LanguageModel
    if is_grammar:
        compiled = compile_grammar(source, symbols, order, max_ngrams)
    else:
        compiled = compile_ngrams(source, order, max_ngrams)
    save_model(compiled, output, symbols, keep_backoff_symbol=keep_backoff_symbol)
    if held_out:
        before, after = (perplexity(each, held_out).ppl for each in (source, compiled))
        click.echo(f"perplexity: {before:.2f} before, {after:.2f} compiled", err=output == "-")
