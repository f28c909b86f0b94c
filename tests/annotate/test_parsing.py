import numpy as np
import pytest

from bbos_asr.annotate import ROOT, annotate, load_treebank, read_conllu, text
from bbos_asr.errors import InputError, MissingDependencyError
from bbos_asr.parallel import Workers
from bbos_asr.resources import load_spacy

ONE = Workers(1)


@pytest.fixture(autouse=True)
def _own_annotation_cache(library, tmp_path, monkeypatch):
    library("spacy")
    monkeypatch.setattr(text, "cache_dir", lambda: tmp_path / "cache")


def test_a_question_is_parsed():
    treebank = annotate(["WHAT DID YOU LEARN"], ONE)
    assert treebank.xpos.strings() == ["WP", "VBD", "PRP", "VB"]
    assert treebank.lemma.strings() == ["what", "do", "you", "learn"]
    assert treebank.deprel.strings() == ["dobj", "aux", "nsubj", "root"]
    assert treebank.head.tolist() == [3, 3, 3, ROOT]


def test_contractions_stay_whole_and_keep_both_tags():
    treebank = annotate(["I DON'T LIKE MY FATHER'S HORSE"], ONE)
    assert treebank.xpos.strings() == ["PRP", "VBP+RB", "VB", "PRP$", "NN+POS", "NN"]
    assert treebank.head.tolist() == [2, 2, ROOT, 4, 5, 2]


def test_the_added_full_stop_leaves_no_trace():
    treebank = annotate(["THE CAT SAT ON THE MAT"], ONE)
    assert (treebank.deprel.strings()[-1], treebank.xpos.strings()[-1]) == ("pobj", "NN")
    assert treebank.head[-1] == 3


def test_forms_are_the_texts_own_tokens(bbos, tmp_path):
    lines = [
        "# _ <unk> 50%_& $(x) ../x <script> =1+1",
        "NAÏVE 東京 NO\u00a0BREAK 'S X-RAY",
        ".",
        "<>",
    ]
    saved = "\ufeff<s> " + " </s>\r\n\r\n".join(lines).replace(" _ ", "\t_  ") + "\n<s> </s>"
    (tmp_path / "a b.txt").write_bytes(saved.encode())
    bbos("annotate", tmp_path / "a b.txt", "-o", tmp_path / "a.conllu")
    treebank = read_conllu(tmp_path / "a.conllu")
    assert treebank.form.strings() == " ".join(lines).split(" ")
    assert treebank.offsets.tolist() == [0, 8, 13, 14, 15]


def test_tags_on_a_treebank_stripped_of_case_and_punctuation(shared):
    gold = read_conllu(shared / "treebank/en_ewt-ud-test.conllu.gz").select(slice(700))
    spoken = np.array(gold.upos.strings()) != "PUNCT"
    words = np.array([form.upper() for form in gold.form.strings()], object)
    words[~spoken] = ""
    found = annotate(map(" ".join, np.split(words, gold.offsets[1:-1])), ONE)
    right = np.array(found.xpos.strings()) == np.array(gold.xpos.strings())[spoken]
    assert right.mean() > 0.89  # the same text shown in upper case gets about 0.76


def test_plain_text_is_annotated_once(tmp_path, monkeypatch):
    path = tmp_path / "a.txt"
    path.write_text("THE CAT SAT\n")
    first = load_treebank(path, ONE)
    monkeypatch.setattr(text, "_parse", lambda *_: pytest.fail("parsed again"))
    assert load_treebank(path, ONE).xpos.strings() == first.xpos.strings() == ["DT", "NN", "VBD"]
    path.write_text("THE DOG SAT\n")
    with pytest.raises(pytest.fail.Exception):
        load_treebank(path, ONE)


def test_conllu_is_recognised_under_any_name(tmp_path):
    (tmp_path / "a.txt").write_text("# note\n1\tHI\thi\tINTJ\tMINE\t_\t0\troot\t_\t_\n")
    assert load_treebank(tmp_path / "a.txt", ONE).xpos.strings() == ["MINE"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\n \n", "no words"),
        (b"\\data\\\nngram 1=3\n", ":1: this is an ARPA model"),
        (b"1\tHI\thi\tINTJ\tUH\t_\t0\troot\t_\t_\n", "CoNLL-U already"),
        (b"FINE\n" + b"A " * 10_001, ":2: the parser takes 10,000 words"),
        ("CAFÉ".encode("latin-1"), "not UTF-8"),
    ],
    ids=["empty", "arpa", "conllu", "long-line", "latin-1"],
)
def test_bad_text_is_refused(bbos, tmp_path, content, message):
    (tmp_path / "a.txt").write_bytes(content)
    result = bbos("annotate", tmp_path / "a.txt", "-o", tmp_path / "out", fails=True)
    assert message in result.stderr
    assert not (tmp_path / "out").exists()


def test_a_lemmatiser_that_is_a_network_and_components_that_are_none(tmp_path, library):
    nlp = load_spacy(exclude=("ner", "senter", "lemmatizer"))
    nlp.add_pipe("sentencizer", first=True)
    nlp.add_pipe("doc_cleaner")
    # As in spaCy's German pipelines, it listens to the shared tok2vec.
    listener = {"@architectures": "spacy.Tok2VecListener.v1", "width": 96}
    settings = {"min_tree_freq": 1, "model": {"tok2vec": listener}}
    lemmatiser = nlp.add_pipe("trainable_lemmatizer", "lemmatizer", after="parser", config=settings)
    example = library("spacy.training").Example.from_dict(nlp.make_doc("cats"), {"lemmas": ["cat"]})
    lemmatiser.initialize(lambda: [example])
    nlp.to_disk(tmp_path / "mine")
    treebank = annotate(["CATS LIKE DOGS"], ONE, parser=str(tmp_path / "mine"))
    assert treebank.lemma.strings() == ["cat", "like", "dog"]

    nlp.add_pipe("merge_noun_chunks")
    nlp.to_disk(tmp_path / "merging")
    with pytest.raises(InputError, match="merges or splits words"):
        annotate(["THE OLD CAT SAT"], ONE, parser=str(tmp_path / "merging"))


def test_a_missing_pipeline_is_named():
    with pytest.raises(MissingDependencyError, match="spacy download xx_absent"):
        annotate(["A WORD"], ONE, parser="xx_absent")
