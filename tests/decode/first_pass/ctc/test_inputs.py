"""Tokens and posteriors as people have them, and what is wrong with them."""

import json

import kaldiio
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax, softmax

from bbos_asr.decode.first_pass.ctc import Decoder, Tokens, read_posteriors
from bbos_asr.decode.first_pass.ctc.token_files import read_token_names
from bbos_asr.errors import InputError
from tests.decode.first_pass.ctc.toys import LETTERS, TEXT, spoken, toy_lm

SAID = "THE CAT SAT"
LOGITS = spoken(SAID, certainty=8.0, rivals=[(5, "U", 1.0)])
LOG_PROBS = log_softmax(LOGITS, axis=1)


@pytest.fixture(scope="module")
def decoder():
    return Decoder(LETTERS, toy_lm())


@pytest.mark.parametrize(
    "matrix",
    [
        LOGITS + 100,
        LOGITS - np.arange(len(LOGITS))[:, None],
        softmax(LOGITS, axis=1),
        softmax(LOGITS, axis=1).astype(np.float16),
        LOG_PROBS.astype(np.float16),
        LOG_PROBS.T,
        LOG_PROBS[None],
        LOG_PROBS[:, None],
        LOG_PROBS.tolist(),
    ],
    ids=lambda _: "",
)
def test_logits_probabilities_and_their_logs_give_one_result(matrix, decoder):
    result, expected = decoder.decode(matrix), decoder.decode(LOG_PROBS)
    assert (result, result.text) == (expected, SAID)
    least = [each.lattice.arcs.costs["acoustic"].max() for each in (result, expected)]
    assert least[0] == pytest.approx(least[1], abs=0.05)


def test_a_token_of_no_probability_is_only_very_unlikely(decoder):
    assert decoder.decode(np.where(LOGITS > 1, 0.0, -np.inf)).text == SAID


def test_a_torch_tensor_is_taken_as_it_is(decoder, library):
    assert decoder.decode(library("torch").tensor(LOGITS, requires_grad=True)).text == SAID


@pytest.mark.parametrize("matrix", [np.zeros((0, 29)), np.zeros(0), spoken("A")[[1] * 200]])
def test_an_empty_or_silent_utterance_has_no_words(matrix, decoder):
    assert decoder.decode(matrix).text == Decoder(LETTERS).decode(matrix).text == ""


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [
        (np.where(LOGITS == 9, np.nan, LOGITS), "frame 10 of utterance holds NaN"),
        (np.where(LOGITS == 9, np.inf, LOGITS), "frame 10 of utterance holds NaN or infinity"),
        (LOGITS[:, :-2], "has 27 columns, but there are 29 tokens"),
        (LOGITS.T, "transposed"),
        (LOGITS[0], "frames × tokens"),
        (np.stack([LOGITS] * 2), "frames × tokens"),
        (np.array([["a"]]), "posteriors are numbers"),
        (np.roll(np.vstack([LOGITS] * 6), -1, axis=1), "seldom the likeliest"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_matrix_gets_its_cause(matrix, cause, decoder):
    with pytest.raises(InputError, match=cause):
        decoder.decode(matrix)


def test_an_unnamed_blank_is_the_last_column_or_is_asked_for():
    names = [" ", *LETTERS[2:]]
    assert Decoder(names, toy_lm()).decode(np.roll(LOGITS, -1, axis=1)).text == SAID
    with pytest.raises(InputError, match="Say which it is with --blank"):
        Decoder(["*", *names], toy_lm()).decode(LOGITS)
    for blank in ("*", 0, "0"):
        assert Decoder(["*", *names], toy_lm(), blank=blank).decode(LOGITS).text == SAID
    with pytest.raises(InputError, match="neither a token nor"):
        Decoder(names, blank="<nothing>")


def test_an_lm_in_another_case_works_and_one_in_another_alphabet_is_refused():
    assert (
        Decoder(LETTERS, toy_lm(3, [s.lower() for s in TEXT])).decode(LOGITS).text == SAID.lower()
    )
    assert Decoder([t.lower() for t in LETTERS], toy_lm()).decode(LOGITS).text == SAID
    with pytest.raises(InputError, match="cannot spell 3 of the LM's 3 words"):
        Decoder(LETTERS, toy_lm(2, ["КОТ СИДИТ ТУТ"]))


def test_punctuation_that_the_lm_never_has_is_passed_over():
    tokens = [*LETTERS, ",", "t"]
    assert Decoder(tokens, toy_lm()).decode(spoken("tHE CAT, SAT", tokens)).text == SAID


def test_an_lm_of_pieces_is_refused_by_name():
    pieces = toy_lm(2, ["▁THE ▁C AT ▁S AT", " ".join(f"▁{a} {a}A" for a in LETTERS[2:])])
    with pytest.raises(InputError, match="SentencePiece"):
        Decoder(["<blk>", "▁THE", "▁C", "AT", "▁S"], pieces)
    with pytest.raises(InputError, match="single characters"):
        Decoder(LETTERS, toy_lm(2, [" ".join(LETTERS[1:])]))


NAMES = ["<pad>", "<s>", "|", "A", "1", "'"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("tokens.txt", "\n".join(NAMES)),
        ("tokens.txt", "\ufeff" + "\r\n".join(NAMES) + "\r\n\r\n"),
        ("tokens.txt", "".join(f"{name}\t{i} \n\n" for i, name in list(enumerate(NAMES))[::-1])),
        ("tokens.txt", "\n \t \n".join(NAMES) + "\n  \n"),
        ("spm.vocab", "".join(f"{name}\t-{i}.5\n" for i, name in enumerate(NAMES))),
        ("vocab.json", json.dumps({name: i for i, name in list(enumerate(NAMES))[::-1]})),
        ("labels.json", json.dumps(NAMES)),
        ("vocab.json", json.dumps({"tur": {name: i for i, name in enumerate(NAMES)}})),
    ],
)
def test_token_files_are_read_as_they_are(name, content, tmp_path):
    (tmp_path / name).write_bytes(content.encode())
    assert read_token_names(tmp_path / name) == NAMES


def test_the_log_says_which_token_was_taken_for_what(tmp_path):
    (tmp_path / "vocab.json").write_text(json.dumps({"|": 0, "A": 1, "[UNK]": 2, "[PAD]": 3}))
    (tmp_path / "added_tokens.json").write_text(json.dumps({"<s>": 4, "</s>": 5}))
    tokens = Tokens.of(read_token_names(tmp_path / "vocab.json"))
    assert tokens.description == "6 tokens; the blank is '[PAD]' (3); '|' separates words"
    assert tokens.letters == ("", "A", "", "", "", "")


def test_added_tokens_are_those_of_transformers_with_or_without_columns(tmp_path, library):
    names = [*LETTERS[1:], "[UNK]", "[PAD]"]
    (tmp_path / "vocab.json").write_text(json.dumps({name: i for i, name in enumerate(names)}))
    tokenizer = library("transformers").Wav2Vec2CTCTokenizer(
        str(tmp_path / "vocab.json"), unk_token="[UNK]", pad_token="[PAD]"
    )
    tokenizer.save_pretrained(tmp_path)
    (tmp_path / "added_tokens.json").unlink(missing_ok=True)
    listed = read_token_names(tmp_path / "vocab.json")
    assert listed == tokenizer.convert_ids_to_tokens(list(range(len(tokenizer))))
    for added in (0, len(listed) - len(names)):
        logits = np.hstack([LOGITS[:, 1:], np.zeros((len(LOGITS), 1)), LOGITS[:, :1]])
        logits = np.pad(logits, ((0, 0), (0, added)))
        assert Decoder(listed, toy_lm()).decode(logits).text == SAID


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"eng": {"a": 0}, "fra": {"b": 0}}', "tokens of 2 languages"),
        ('{"<pad>": 0, "\\ud800": 1}', "not JSON"),
        ('["<pad>", 1]', "expected tokens and their ids"),
        ('["<pad>", "THE▁", "CAT▁", "▁", "S"]', "mark at the end"),
        ('["<pad>", "TH@@", "C@@", "E", "AT"]', "mark at the end"),
    ],
)
def test_tokens_that_cannot_be_used_get_their_cause(content, cause, tmp_path):
    (tmp_path / "vocab.json").write_text(content)
    with pytest.raises(InputError, match=cause):
        Decoder(tmp_path / "vocab.json")


def test_nemos_blank_is_not_its_tokenizers_padding():
    names, logits = ["<pad>", *LETTERS[1:]], np.hstack([0 * LOGITS[:, :1], np.roll(LOGITS, -1, 1)])
    with pytest.raises(InputError, match="add --blank 29"):
        Decoder(names).decode(logits)
    assert Decoder(names, toy_lm(), blank=29).decode(logits).text == SAID


def test_pieces_may_begin_with_a_space():
    pieces = ["<blk>", " THE", " C", "AT"]
    assert Decoder(pieces).decode(9 * np.eye(4)[1:]).text == "THE CAT"


def test_a_blank_may_be_a_token_and_icefalls_extra_symbols_are_none(tmp_path):
    (tmp_path / "tokens.txt").write_text("<blk> 0\n  1\nA 2\n#0 3\n#1 4\n")
    assert Tokens.of(read_token_names(tmp_path / "tokens.txt")).names == ("<blk>", " ", "A")
    (tmp_path / "tokens.txt").write_text("<blk> 0\nA 2\n")
    with pytest.raises(InputError, match="ids 0 to 1"):
        read_token_names(tmp_path / "tokens.txt")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder, matrices = tmp_path_factory.mktemp("saved"), {"a": LOG_PROBS, "b.1": LOG_PROBS[:4]}
    np.savez_compressed(folder / "all.npz", **matrices)
    (folder / "each").mkdir()
    for name, matrix in matrices.items():
        np.save(folder / "each" / f"{name}.npy", matrix)
    kaldiio.save_ark(str(folder / "binary.ark"), matrices, scp=str(folder / "binary.scp"))
    kaldiio.save_ark(str(folder / "text.ark"), matrices, text=True)
    return folder, matrices


@pytest.mark.parametrize(
    "source", ["{}/all.npz", "{}/each", "ark:{}/binary.ark", "scp:{}/binary.scp", "{}/text.ark"]
)
def test_every_container_gives_the_same_matrices(source, saved):
    folder, matrices = saved
    found = dict(read_posteriors(source.format(folder)))
    assert list(found) == list(matrices)
    assert all(np.allclose(found[name], matrices[name], atol=1e-4) for name in found)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", " \t\n\n"])
def test_a_text_archive_may_begin_with_a_whole_number(line_end, tmp_path):
    lines = ["a  [", "  0 -1.5", "\t-2e-1 -inf ]", "empty  [ ]", "b [ 1 2.5 ]", ""]
    (tmp_path / "text.ark").write_bytes(line_end.join(lines).encode())
    found = {name: matrix.tolist() for name, matrix in read_posteriors(tmp_path / "text.ark")}
    assert found == {"a": [[0, -1.5], [np.float32(-0.2), -np.inf]], "empty": [], "b": [[1, 2.5]]}


def test_kaldis_own_archives_are_read(saved, oracle, tmp_path):
    folder, matrices = saved
    for option in ("--compress=true", "--binary=false"):
        oracle("copy-feats", option, f"ark:{folder}/binary.ark", f"ark:{tmp_path}/copy")
        assert np.allclose(
            dict(read_posteriors(f"ark:{tmp_path}/copy"))["a"], matrices["a"], atol=0.1
        )


def test_pickles_and_commands_are_refused(tmp_path):
    ragged = np.array([LOGITS, LOGITS[:2]], object)
    np.savez(tmp_path / "all.npz", u=ragged)
    np.save(tmp_path / "one.npy", ragged)
    kaldiio.save_ark(str(tmp_path / "all.ark"), {"u": LOGITS}, write_function="pickle")
    (tmp_path / "all.scp").write_text("u cat all.ark |\n")
    causes = {"all.npz": "pickled", "one.npy": "pickled", "all.ark": "not a matrix"}
    for name, cause in (causes | {"all.scp": "FILE:OFFSET"}).items():
        with pytest.raises(InputError, match=cause):
            list(read_posteriors(tmp_path / name))


@pytest.mark.parametrize("name", ["all.npz", "each/a.npy", "binary.ark", "text.ark"])
@given(place=st.integers(0, 140), byte=st.integers(0, 255), length=st.integers(0, 20_000))
def test_damaged_files_are_read_or_fail_cleanly(name, saved, decoder, place, byte, length):
    folder, _ = saved
    content = bytearray((folder / name).read_bytes())
    content[place] = byte
    (damaged := folder / f"damaged{(folder / name).suffix}").write_bytes(content[:length])
    try:
        results = [decoder.decode(matrix).text for _, matrix in read_posteriors(damaged)]
    except InputError as error:
        assert str(error).endswith(".")
    else:
        assert len(results) <= 2
