"""Manifests and other transcripts serve as text, with nothing but their words."""

import gzip
import json

import pytest

from bbos_asr.lm.corpus import read_corpus

SENTENCES = ["we sail at noon", "the tide is low", "we sail at noon"]


def each(template, header=""):
    return header + "".join(template.format(n=n, text=s) + "\n" for n, s in enumerate(SENTENCES))


FORMATS = {
    "nemo.json": each('{{"audio_filepath": "{n}.wav", "text": "{text}", "pred_text": "no"}}'),
    "cuts.jsonl": each('{{"id": "c{n}", "supervisions": [{{"id": "s{n}", "text": "{text}"}}]}}'),
    "train.csv": each("{n}.wav,80,{text}", "wav_filename,wav_filesize,transcript\n"),
    "train.tsv": each("ab{n}\t{n}.mp3\t{text}\t2", "client_id\tpath\tsentence\tup_votes\n"),
    "ref": each("{text} (spk-{n})"),
    "segments": each("call A spk {n}.0 {n}.9 <o,f0,male> {text}"),
}


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(
    "save",
    [str.encode, lambda text: gzip.compress(("\ufeff" + text.replace("\n", "\r\n")).encode())],
)
def test_only_the_words_are_read(name, save, tmp_path):
    (tmp_path / name).write_bytes(save(FORMATS[name]))
    assert list(read_corpus(tmp_path / name).sentences()) == SENTENCES


@pytest.mark.parametrize("text", [each("utt{n} {text}"), FORMATS["nemo.json"]])
def test_prepare_text(text, bbos):
    assert bbos("prepare", "text", "-", "-o", "-", input=text).stdout.splitlines() == SENTENCES


def test_a_formatted_manifest_on_standard_input(bbos):
    manifest = json.dumps({"audio_filepath": "0.wav", "text": "We sail, at 12."}) + "\n"
    model = bbos("train", "wb", "-", "--order", 1, "-o", "-", input=manifest).stdout
    words = {line.split("\t")[1] for line in model.splitlines() if "\t" in line}
    assert words == {"<unk>", "<s>", "</s>", "WE", "SAIL", "AT", "TWELVE"}


def test_folders(bbos, tmp_path):
    (tmp_path / "a.txt").write_text("We sail. At 12.\n")
    (tmp_path / "b.txt").write_text("Low\ntide.")
    assert bbos("normalize", tmp_path, "-o", "-").stdout == "WE SAIL\nAT TWELVE\n\nLOW\nTIDE\n"
    (tmp_path / "text").write_text(each("utt{n} {text}"))
    assert list(read_corpus(tmp_path).sentences()) == SENTENCES


def test_a_vocabulary_finds_prose_at_the_end_of_a_plain_text(bbos):
    text = "YES NO\n" * 50_000 + "Yes, no.\n" * 10_000
    assert bbos("prepare", "vocab", "-", "-o", "-", input=text).stdout == "NO\nYES\n"


def test_the_recipes_text_and_vocabulary(bbos, tmp_path):
    (prose := tmp_path / "prose").write_text("We sail, we 2.\n")
    (plain := tmp_path / "plain").write_text("the u. s. sails\n")
    assert bbos("prepare", "vocab", prose, "-o", "-").stdout == "SAIL\nTWO\nWE\n"
    for text, expected in [(prose, "we sail we two\n"), (plain, plain.read_text())]:
        assert bbos("prepare", "train-text", text, "--dev", plain, "-o", "-").stdout == expected
