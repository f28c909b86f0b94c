from typing import Any

import click

from bbos_asr.cli import _ontology_options as shared
from bbos_asr.cli._options import INPUT_TEXT


@click.command("explain")
@shared.ontology_options()
@click.argument("words", nargs=-1, required=True)
@click.option("--dev", type=INPUT_TEXT, help="Held-out text, to show each bin's weight too.")
@shared.metric_option
@shared.max_distance_option
@shared.shuffle_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with every relative.")
def command(text: str, words: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Show a word's relatives, and what each BBOS bin gives it.

    WORDS is a word, or an n-gram whose last word is explained. TEXT and the options are those of
    `train bbos`.

    \b
    Example:
      bbos-asr explain train.txt THE OLD HOUND --dev dev.txt
    """
    from bbos_asr.io.files import split_words
    from bbos_asr.lm.bbos import explain, link, load_ontology
    from bbos_asr.lm.corpus import normalizer_for
    from bbos_asr.lm.treebank_corpus import training_treebank

    ontology, vocabulary = load_ontology(options.pop("ontology")), options.pop("vocabulary")
    normalizer = normalizer_for(options.pop("normalize"), vocabulary)
    treebank = training_treebank(text, normalizer, options["workers"])
    lexicon = link(treebank, vocabulary, ontology, options.pop("shuffle_seed"))
    table = explain(lexicon, split_words(" ".join(words)), **options)
    click.echo(table.render("json" if as_json else "text"), nl=False)
