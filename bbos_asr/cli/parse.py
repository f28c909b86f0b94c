import click

from bbos_asr.cli._options import INPUT_FILE


@click.command()
@click.argument("model", type=INPUT_FILE)
@click.argument("sentences", nargs=-1, metavar="[SENTENCE]...")
@click.option("--text", type=INPUT_FILE, help="Read the sentences from this file, one per line.")
def command(model: str, sentences: tuple[str, ...], text: str | None) -> None:
    """Print the SuperARV tags that a model gives a sentence.

    MODEL is a SuperARV model, or a mixture that holds one. Each word gets a line with its
    category, features and roles. An arrow points to the side where its governor (G) or a
    complement that it needs stands.

    \b
    Example:
      bbos-asr parse superarv.lm "WHAT DID YOU LEARN"
    """
    if bool(sentences) == bool(text):
        raise click.UsageError("Give either sentences, each in quotes, or --text.")
    from bbos_asr.lm import load_model
    from bbos_asr.lm.superarv.almost_parse import almost_parse

    for parse in almost_parse(load_model(model), text or sentences):
        click.echo(f"{parse}\n")
