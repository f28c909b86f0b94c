"""Models that spell rare characters in bytes, as byte fallback and byte-level BPE do."""

import numpy as np
import pytest

from bbos_asr.decode.first_pass.ctc import Decoder
from tests.decode.first_pass.ctc.toys import TEXT, toy_lm

PIECES = ["<blk>", *(f"<0x{byte:02X}>" for byte in range(256)), *"▁abcdefghilmnostw"]


def spoken(text):
    """Logits with a frame for each piece of the text, and a blank after it."""
    names = [
        name
        for char in f" {text}".replace(" ", "▁")
        for name in ([char] if char in PIECES else [f"<0x{byte:02X}>" for byte in char.encode()])
    ]
    logits = np.zeros((2 * len(names), len(PIECES)), np.float32)
    logits[1::2, 0] = 25
    logits[2 * np.arange(len(names)), [PIECES.index(name) for name in names]] = 25
    return logits


@pytest.fixture(scope="module")
def lm():
    return toy_lm(2, [*TEXT, "THE CAFÉ", "東京 大阪"])


def test_greedy_decoding_joins_the_bytes():
    assert Decoder(PIECES).decode(spoken("the café Q3 東京")).text == "the café Q3 東京"


@pytest.mark.parametrize("said", ["the café", "the naïve dog", "a q3 cat"])
def test_known_and_unknown_words_come_in_the_lms_case(lm, said):
    assert Decoder(PIECES, lm).decode(spoken(said)).text == said.upper()


def test_the_lm_corrects_a_byte_and_separates_unspaced_words(lm):
    logits = spoken("the café")
    logits[-2, PIECES.index("<0xA8>")] = 26
    assert Decoder(PIECES).decode(logits).text == "the cafè"
    assert Decoder(PIECES, lm).decode(logits).text == "THE CAFÉ"
    assert Decoder(PIECES, lm).decode(spoken("東京大阪")).text == "東京 大阪"


def test_half_a_character_is_a_replacement_character(lm):
    stream = Decoder(PIECES, lm).stream()
    stream.feed(half := spoken("the café")[:-2])
    assert stream.partial == "THE CAF\ufffd"
    assert Decoder(PIECES).decode(half).text == "the caf\ufffd"


def test_k2_agrees(lm, library):
    library("k2")
    assert Decoder(PIECES, lm, engine="k2").decode(spoken("the café ï")).text == "THE CAFÉ Ï"


@pytest.mark.parametrize("said", ["the café", "the naïve dog", "the 東京"])
def test_byte_level_pieces_spell_what_their_own_tokenizer_read(lm, library, said):
    tokenizers = library("tokenizers")
    tokenizer = tokenizers.ByteLevelBPETokenizer(add_prefix_space=True)
    tokenizer.train_from_iterator(3 * ["the café", "the dog 東"], 300, special_tokens=["<pad>"])
    names = [tokenizer.id_to_token(column) for column in range(tokenizer.get_vocab_size())]
    columns = tokenizer.encode(said).ids
    logits = np.zeros((2 * len(columns), len(names)), np.float32)
    logits[1::2, 0] = logits[2 * np.arange(len(columns)), columns] = 25
    assert Decoder(names).decode(logits).text == said
    assert Decoder(names, lm).decode(logits).text == said.upper()
