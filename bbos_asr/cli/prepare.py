from __future__ import annotations

from typing import Any

import click

from bbos_asr.cli._options import INPUT_FILE, INPUT_TEXT, output_option

FOLDER = click.Path(exists=True, file_okay=False)
COUNT = click.IntRange(min=1)


@click.group()
def command() -> None:
    """Turn a corpus into manifests, Kaldi data folders and text.

    \b
    Example:
      bbos-asr prepare kaldi my/data/test -o data/test
    """


@command.command()
@output_option("DIR", "The folder for lm/, dev/ and test/.", folder=True)
@click.option("--stories", type=COUNT, help="Use only this many stories.  [default: all]")
@click.option("--spoken-words", type=COUNT, default=2000, help="Words spoken in each set.")
@click.option("--dev-words", type=COUNT, help="Speak no more words than this in dev.")
@click.option("--vocab-size", type=COUNT, default=20_000, help="Words in the vocabulary.")
def demo(output: str, **sizes: Any) -> None:
    """Reuters newswire, with synthetic speech for dev and test.

    \b
    Example:
      bbos-asr prepare demo -o data
    """
    from bbos_asr.data.demo import prepare_demo

    prepare_demo(output, **sizes)


@command.command()
@click.argument("folders", nargs=-1, type=FOLDER)
@click.option("--wsj0", type=FOLDER, help="The folder of the WSJ0 discs (LDC93S6).")
@click.option("--wsj1", type=FOLDER, help="The folder of the WSJ1 discs (LDC94S13).")
@output_option("DIR", "The folder for lm/ and a subfolder per set.", folder=True)
@click.option("--sets", metavar="SET,...", help="The sets to prepare.  [default: Kaldi's eight]")
@click.option(
    "--text",
    type=click.Choice(["newspaper", "transcripts", "none"]),
    default="newspaper",
    help="The LM text: 37M words of newspaper, or the WSJ1 training transcripts.",
)
@click.option(
    "--word-list",
    default="wlist20o",
    help="The word list on the discs to use as the vocabulary, or `commonest` for the text's "
    "20,000 commonest words.",
)
@click.option(
    "--check-counts/--no-check-counts",
    default=True,
    help="Refuse a set whose size is not that of the LDC's discs.",
)
def wsj(
    folders: tuple[str, ...],
    wsj0: str | None,
    wsj1: str | None,
    output: str,
    sets: str | None,
    text: str,
    word_list: str,
    check_counts: bool,
) -> None:
    """The Wall Street Journal discs, as they came or merged into wsj0/ and wsj1/.

    The sets are train_si84, train_si284, test_dev93, test_eval92, test_eval93, the last three
    with _5k appended, and test_hub1_spokes.

    \b
    Example:
      bbos-asr prepare wsj --wsj0 LDC93S6B --wsj1 LDC94S13B -o data
    """
    from bbos_asr.data.wsj import KALDI_SETS, prepare_wsj

    roots = [folder for folder in (*folders, wsj0, wsj1) if folder]
    if not roots:
        raise click.UsageError("name the corpus with --wsj0 and --wsj1.")
    parts = sets.split(",") if sets else KALDI_SETS
    lm_text = None if text == "none" else text
    prepare_wsj(
        roots, output, parts, lm_text=lm_text, word_list=word_list, check_counts=check_counts
    )


@command.command()
@click.argument("folder", type=FOLDER)
@output_option(
    "DIR", "The folder for lhotse manifests and a checked copy of the Kaldi files.", folder=True
)
def kaldi(folder: str, output: str) -> None:
    """A Kaldi data folder. Commands in its wav.scp are run, as Kaldi would.

    \b
    Example:
      bbos-asr prepare kaldi my/data/test -o data/test
    """
    from bbos_asr.data.kaldi import prepare_kaldi

    prepare_kaldi(folder, output)


@command.command()
@click.argument("manifests", type=click.Path(exists=True))
@output_option("DIR", "The folder for the manifests and Kaldi's data files.", folder=True)
def lhotse(manifests: str, output: str) -> None:
    """Lhotse cuts, or recordings and supervisions: either file, or their folder.

    \b
    Example:
      bbos-asr prepare lhotse manifests/ami_supervisions_dev.jsonl.gz -o data/dev
    """
    from bbos_asr.data.kaldi import prepare_lhotse

    prepare_lhotse(manifests, output)


@command.command()
@click.argument("file", type=click.Path(exists=True))
@output_option("DIR", "The folder for lhotse manifests and Kaldi's data files.", folder=True)
def manifest(file: str, output: str) -> None:
    """A NeMo, CSV or TSV manifest of audio files, or what `prepare lhotse` reads.

    \b
    Example:
      bbos-asr prepare manifest calls.jsonl -o data/test
    """
    from bbos_asr.data.manifest import prepare_manifest

    prepare_manifest(file, output)


@command.command()
@click.argument("transcripts", type=INPUT_FILE)
@output_option("TEXT", "The text to write, one sentence per line.")
def text(transcripts: str, output: str) -> None:
    """The sentences of a Kaldi text file, or of other transcripts, without their ids.

    \b
    Example:
      bbos-asr prepare text data/dev/text -o dev.txt
    """
    from bbos_asr.data.kaldi import prepare_text

    prepare_text(transcripts, output)


@command.command("train-text")
@click.argument("text", type=INPUT_TEXT)
@click.option(
    "--vocab", type=INPUT_FILE, help="Convert prose to the case and spelling of these words."
)
@click.option(
    "--dev", type=INPUT_TEXT, help="Without --vocab, convert prose to the case of this text."
)
@output_option("TEXT", "The text to write, one sentence per line.")
def train_text(text: str, vocab: str | None, dev: str | None, output: str) -> None:
    """A text as `train` reads it: prose in spoken form, and plain text as it is.

    \b
    Example:
      bbos-asr prepare train-text reports.txt --vocab words.txt -o train.txt
    """
    from bbos_asr.data.text import write_lines
    from bbos_asr.lm import read_vocabulary
    from bbos_asr.lm.corpus import normalizer_for, read_corpus
    from bbos_asr.text.reading import text_lines

    vocabulary = read_vocabulary(vocab) if vocab else None
    normalizer = normalizer_for("auto", vocabulary, read_corpus(dev) if dev else None)
    write_lines(normalizer.apply(text_lines(text), text), output)


@command.command()
@click.argument("text", type=INPUT_TEXT)
@output_option("FILE", "The vocabulary to write, one word per line.")
@click.option("--size", type=COUNT, default=20_000, help="How many words to keep.")
def vocab(text: str, output: str, size: int) -> None:
    """The commonest words of a text.

    \b
    Example:
      bbos-asr prepare vocab train.txt --size 20000 -o vocab.txt
    """
    from bbos_asr.data.text import prepare_vocabulary

    prepare_vocabulary(text, size, output)
