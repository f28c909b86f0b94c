"""A grammar is read through its own table or not at all, and no table that is needed is lost."""

import shutil
from pathlib import Path

import pytest

from bbos_asr.errors import InputError
from bbos_asr.io.symbols import write_symbols
from bbos_asr.lm import load_model, read_symbols, save_model, score_sentences, train_ngram
from tests.lm.references import TOY_ARPA

RELEASED = Path(__file__).parents[2] / "stored_models/v1/grammars"  # of TOY_ARPA, by 0.1.0
LINES, LOG10_PROBS = ["A ÉTÉ", "ÉTÉ"], [-0.2 - 0.15 - 0.05, -0.4 - 0.5 - 0.6]


def table(*words):
    return {word: label for label, word in enumerate(["<eps>", *words, "#0", "<s>", "</s>"])}


OWN = table("<unk>", "A", "ÉTÉ")
SWAPPED = table("<unk>", "ÉTÉ", "A")
SHIFTED = table("<unk>", "A", "B", "ÉTÉ")


def assert_right(path, symbols=None):
    assert score_sentences(load_model(path, symbols), LINES) == pytest.approx(LOG10_PROBS)


@pytest.fixture(params=["G.fst", "G.fst.gz", "G.pt"])
def path(request, tmp_path):
    return tmp_path / request.param


@pytest.fixture
def other_arpa(tmp_path):
    save_model(train_ngram(["X Y", "Y Z"]), tmp_path / "other.arpa")
    return tmp_path / "other.arpa"


@pytest.mark.parametrize("given", [None, OWN, SWAPPED, SHIFTED])
def test_the_table_beside_it_wins_over_another(given, path, toy_arpa):
    save_model(load_model(toy_arpa), path)
    assert_right(path, given)


@pytest.mark.parametrize("given", [SWAPPED, SHIFTED, table("<unk>", "A", "HIVER")])
def test_another_table_is_refused(given, path, toy_arpa):
    save_model(load_model(toy_arpa), path, OWN)
    with pytest.raises(InputError, match="table that it was compiled with"):
        load_model(path, given)


def test_a_table_may_gain_words(path, toy_arpa):
    save_model(load_model(toy_arpa), path, OWN)
    assert_right(path, OWN | {"NEW": 7})


def test_kaldis_unknown_word_beside_an_unused_one(path, toy_arpa):
    toy_arpa.write_text(TOY_ARPA.replace("1=5", "1=6").replace("-99", "-2\t<UNK>\n-99"))
    symbols = table("<UNK>", "A", "ÉTÉ")
    save_model(load_model(toy_arpa), path, symbols)
    assert_right(path, symbols)


def test_rescoring_reads_lattices_and_grammar_each_through_its_own_table(toy_arpa, bbos, tmp_path):
    write_symbols(SWAPPED, tmp_path / "lattice-words.txt")
    (tmp_path / "lat").write_text("u\n0 1 3 0,1,\n0 1 2 0,1,\n1 2 2 0,1,\n1 2 3 0,1,\n2\n\n")
    bbos("compile", toy_arpa, "-o", tmp_path / "G.fst")
    options = ["--words", tmp_path / "lattice-words.txt", "--graph-costs", "drop"]
    bbos("rescore", tmp_path / "lat", *options, "--lm", tmp_path / "G.fst", "-o", tmp_path / "out")
    assert (tmp_path / "out/hyp.txt").read_text() == "u A ÉTÉ\n"


def test_recompiling_with_a_table_takes_the_old_one_away(path, toy_arpa, tmp_path):
    save_model(load_model(toy_arpa), path)
    save_model(load_model(toy_arpa), path, SWAPPED)
    assert not (tmp_path / "G.words.txt").exists()
    assert_right(path, SWAPPED)


def test_recompiling_another_model_replaces_the_table(path, toy_arpa, other_arpa, tmp_path):
    save_model(load_model(other_arpa), path)
    save_model(load_model(toy_arpa), path)
    assert read_symbols(tmp_path / "G.words.txt") == OWN
    assert_right(path)


def test_a_table_that_another_grammar_needs_stays(toy_arpa, other_arpa, bbos, tmp_path):
    fst, fsa = tmp_path / "G.fst", tmp_path / "G.pt"
    bbos("compile", toy_arpa, "-o", fst)
    assert "G.fst needs it" in bbos("compile", other_arpa, "-o", fsa, fails=True).stderr
    assert not fsa.exists()
    bbos("compile", toy_arpa, "-o", fsa)
    save_model(load_model(toy_arpa), fsa, SWAPPED)
    assert_right(fst)
    with pytest.raises(InputError, match=r"other words than in .*G.words.txt"):
        load_model(fsa)


@pytest.mark.parametrize("content", ["notes\n", "<eps> 0\n<unk> 1\nA 2\nÉTÉ 3\n#0 4\nSIL 5\n"])
def test_a_users_own_file_stays(content, path, toy_arpa, bbos, tmp_path):
    (tmp_path / "G.words.txt").write_text(content)
    save_model(load_model(toy_arpa), path, OWN)
    assert "not written for" in bbos("compile", toy_arpa, "-o", path, fails=True).stderr
    assert (tmp_path / "G.words.txt").read_text() == content


@pytest.mark.parametrize("name", ["G.fst", "G.pt"])
def test_released_grammars_open_and_can_be_replaced(name, other_arpa, tmp_path):
    assert_right(RELEASED / name)
    assert_right(RELEASED / name, OWN)
    with pytest.raises(InputError, match="does not say which is its table"):
        load_model(RELEASED / name, SWAPPED)
    for each in (name, "G.words.txt"):
        shutil.copy(RELEASED / each, tmp_path)
    save_model(load_model(other_arpa), tmp_path / name)
    assert "X" in load_model(tmp_path / name).vocabulary


def test_a_foreign_grammar_is_known_by_its_back_off_label(toy_arpa, oracle, tmp_path):
    words, fst = tmp_path / "words.txt", tmp_path / "G.fst"
    write_symbols(OWN, words)
    oracle("arpa2fst", "--disambig-symbol=#0", f"--read-symbol-table={words}", toy_arpa, fst)
    assert_right(fst, SHIFTED)  # through the lang folder's table
    words.unlink()
    with pytest.raises(InputError, match="back-off label, 4, is not #0"):
        load_model(fst, SHIFTED)


@pytest.mark.parametrize(("source", "target"), [("a.fst", "b.pt"), ("a.pt", "b.fst")])
def test_a_grammar_compiles_to_another_table(source, target, toy_arpa, bbos, tmp_path):
    write_symbols(SHIFTED, tmp_path / "new.txt")
    bbos("compile", toy_arpa, "-o", tmp_path / source)
    bbos("compile", tmp_path / source, "--words", tmp_path / "new.txt", "-o", tmp_path / target)
    assert_right(tmp_path / target, SHIFTED)


@pytest.mark.parametrize("option", ["--words", "--keep-backoff-symbol"])
def test_a_grammars_options_need_a_grammar(option, toy_arpa, bbos, tmp_path):
    options = [option, RELEASED / "G.words.txt"] if option == "--words" else [option]
    result = bbos("compile", toy_arpa, *options, "-o", tmp_path / "out.arpa", fails=True)
    assert f"{option} applies to a grammar" in result.stderr
