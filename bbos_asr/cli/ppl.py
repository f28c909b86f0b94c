import json

import click

from bbos_asr.cli._options import INPUT_FILE, INPUT_TEXT, normalize_option
from bbos_asr.text.normalizer import Normalize


@click.command("ppl")
@click.argument("model", type=INPUT_FILE)
@click.argument("text", type=INPUT_TEXT)
@click.option("--words", type=INPUT_FILE, help="The words.txt of a MODEL that is a G.fst.")
@click.option(
    "--detail",
    type=click.Choice(["sentence", "word"]),
    help="First print the log10 probability of each sentence, or of each word.",
)
@click.option(
    "--oovs-as-unk",
    is_flag=True,
    help="With --detail, give an OOV word all of <unk>'s probability, as KenLM does.",
)
@normalize_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(
    model: str,
    text: str,
    words: str | None,
    detail: str | None,
    oovs_as_unk: bool,
    normalize: Normalize,
    as_json: bool,
) -> None:
    """Measure a model's perplexity on a text.

    Each </s> counts as a token. A word outside the vocabulary is scored as the unknown word.

    \b
    Example:
      bbos-asr ppl lm.arpa test.txt --json
    """
    if oovs_as_unk and not detail:
        raise click.UsageError("--oovs-as-unk goes with --detail. A perplexity always counts so.")
    from bbos_asr.lm import load_model, perplexity, read_symbols, score_words
    from bbos_asr.lm.corpus import normalized, normalizer_for, read_corpus

    loaded = load_model(model, read_symbols(words) if words else None)
    corpus = normalized(read_corpus(text), normalizer_for(normalize, loaded.vocabulary))
    result = perplexity(loaded, corpus)
    sentences = score_words(loaded, corpus, oovs_as_unk=oovs_as_unk) if detail else ()
    if as_json:
        details = [sentence.as_dict(by_word=detail == "word") for sentence in sentences]
        click.echo(json.dumps(result.as_dict() | ({"detail": details} if detail else {})))
        return
    for sentence in sentences:
        click.echo(sentence.by_word() if detail == "word" else sentence)
    click.echo(result)
