"""The old LM that decoded the lattices passes, and its near relatives do not."""

import pytest

from tests.decode.toys import unigram


@pytest.fixture
def rescore(bbos, speech, tmp_path):
    def run(old, *options, source=speech / "dev", fails=False):
        models = "--words", speech / "words.txt", "--old-lm", old, *options
        arguments = source, *models, "--no-lattices", "-o", tmp_path / "out"
        return bbos("rescore", *arguments, fails=fails).stderr

    return run


@pytest.mark.parametrize(("to", "size"), [("kaldi", 150_000), ("slf", 50_000), ("nbest", 50_000)])
@pytest.mark.usefixtures("shared")  # the sizes suit its LM, and the demo has too few lattices
def test_a_pruned_copy_is_refused_unless_it_is_trusted(
    bbos, rescore, speech, trigram, tmp_path, to, size
):
    right, pruned, source = speech / "first-pass.arpa.gz", tmp_path / "pruned", tmp_path / "in"
    bbos("prune", right, "--max-ngrams", size, "-o", pruned)
    bbos("convert", speech / "dev", "--words", speech / "words.txt", "--to", to, "-o", source)
    rescore(right, "--lm", trigram, source=source)
    assert "not these lattices'" in rescore(pruned, "--lm", trigram, source=source, fails=True)
    rescore(pruned, "--trust-old-lm", source=source)


def test_the_new_lm_is_not_taken_for_the_old_one(rescore, trigram):
    assert "not these lattices'" in rescore(trigram, "--lm", trigram, fails=True)
    assert "not these lattices'" in rescore(trigram, fails=True)


def test_an_lm_that_lacks_a_word_of_the_lattices_is_refused(bbos, here):
    here({"ark": "".join(f"u{i}\n0 1 A 1,1,\n0 1 X 9,9,\n1\n\n" for i in range(100))})
    here({"old": unigram(A=-1)})
    assert "lacks X" in bbos("rescore", "ark", "--old-lm", "old", "-o", "out", fails=True).stderr
