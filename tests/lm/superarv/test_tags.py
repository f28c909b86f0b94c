"""SuperARVs from parses, and several parses of one text."""

import numpy as np
import pytest

from bbos_asr.errors import InputError
from bbos_asr.lm.superarv.parses import combine_parses
from bbos_asr.lm.superarv.tags import PARTS, choose_parts, describe, extract_tags
from tests.lm.superarv.toys import WHAT_DID_YOU_LEARN, clauses, treebank


def described(bank, parts, min_count=1):
    ids, tags = extract_tags(bank, choose_parts(parts), min_count)
    return [describe(tags[tag]).split("\t") for tag in ids]


@pytest.mark.parametrize("universal", [False, True])
def test_the_papers_sentence_under_either_set_of_labels(universal):
    what, did, you, learn = described(treebank(WHAT_DID_YOU_LEARN, universal=universal), "all")
    assert what == ["WP", "type=int", "G=obj→(verb)", "word<G"]
    assert did == [
        "VBD",
        "verb-type=fin-past voice=active inversion=yes gap=yes mood=whquestion",
        "G=aux→(verb)",
        "word<G",
    ]
    assert you == ["PRP", "agreement=2 case=nom type=prs", "G=subj→(verb)", "word<G"]
    assert learn == [
        "VB",
        "verb-type=inf voice=active gap=yes mood=whquestion",
        "G=root·(verb) Need1=obj←(pron) Need2=subj←(pron)",
        "Need1<Need2<word=G",
    ]


@pytest.mark.parametrize("universal", [False, True])
def test_passives_relatives_and_commands(universal):
    bank = treebank(
        """
        FISH NOUN NN _ 5 nsubjpass nsubj:pass
        WE PRON PRP _ 3 nsubj nsubj
        CAUGHT VERB VBD _ 1 relcl acl:relcl
        WAS AUX VBD _ 5 auxpass aux:pass
        EATEN VERB VBN _ 0 root root
        """,
        "GO VERB VB VerbForm=Inf 0 root",
        universal=universal,
    )
    assert [tag[1] for tag in described(bank, "voice,gap,mood")] == [
        "",
        "",
        "voice=active gap=yes mood=relative",
        "voice=passive",
        "voice=passive",
        "voice=active mood=imperative",
    ]


def test_a_noun_that_stands_bare_is_a_mass_noun():
    mass = "DRINK VERB VB _ 0 root\nWATER NOUN NN _ 1 dobj"
    count = "TAKE VERB VB _ 0 root\nA DET DT _ 3 det\nCUP NOUN NN _ 1 dobj"
    tags = described(treebank(mass, count), "behaviour")
    assert [tag[1] for tag in tags] == ["", "behaviour=mass", "", "", "behaviour=count"]


@pytest.mark.parametrize("universal", [False, True])
def test_the_corpus_tells_a_complement_from_an_adjunct(universal):
    def phrase(verb, preposition):
        links = ("3 case", "1 obl") if universal else ("1 prep", "2 pobj")
        rows = f"{verb} VERB VB _ 0 root", f"{preposition} ADP IN _ {links[0]}"
        return "\n".join([*rows, f"IT PRON PRP _ {links[1]}"])

    bank = treebank(*[phrase("DEPEND", "ON")] * 6, phrase("SLEEP", "ON"), *clauses(30))
    depend, *_, sleep = described(bank, "right-needs,need-labels,selected-phrases")[:19]
    assert (depend[2], sleep[2]) == ("Need1=prep→", "")
    assert described(bank, "right-needs,need-labels")[0][2] == ""


def test_no_parts_leave_the_part_of_speech():
    bank = treebank(*clauses(20))
    assert described(bank, "none") == [[tag, "", "", ""] for tag in bank.xpos.strings()]


@pytest.mark.parametrize("part", PARTS)
def test_a_part_switched_off_only_merges_tags(part):
    bank = treebank(WHAT_DID_YOU_LEARN, *clauses(40))
    whole, less = (extract_tags(bank, choose_parts(p)).ids for p in ("all", f"all,no-{part}"))
    assert len(set(zip(whole, less, strict=True))) == len(set(whole))


def test_a_rare_tag_backs_off_to_a_coarser_one():
    bank = treebank(WHAT_DID_YOU_LEARN, *clauses(60))
    ids, tags = extract_tags(bank, choose_parts("all"), 10)
    fine_ids, fine_tags = extract_tags(bank, choose_parts("all"))
    for coarse, fine in set(zip(ids, fine_ids, strict=True)):
        assert fine_tags[fine][: len(tags[coarse])] == tags[coarse]
        assert (tags[coarse] == fine_tags[fine]) == (np.count_nonzero(fine_ids == fine) >= 10)
    assert tags[ids[0]] == (("category", "WP"),)


def test_parts_are_read_from_left_to_right():
    assert choose_parts("features, no-mood,order") == choose_parts(["order", "features"]) - {"mood"}
    with pytest.raises(InputError, match="no part called 'moood'"):
        choose_parts("default,moood")


def test_parses_combine_by_priority():
    def parse(words, tag, heads=(2, 0)):
        return "\n".join(f"{w} X {tag} _ {h} dep" for w, h in zip(words, heads, strict=True))

    first = [parse("AB", "one"), parse("CD", "one", (0, 0)), parse("GH", "one", (0, 0))]
    second = [parse(words, "two") for words in ("EF", "CD", "AB", "AB", "BA")]
    combined = combine_parses([treebank(*first), treebank(*second, parse("GH", "two", (0, 0)))])
    starts = zip(combined.form.strings()[::2], combined.xpos.strings()[::2], strict=True)
    assert sorted(map("-".join, starts)) == ["A-one", "A-two", "B-two", "C-two", "E-two", "G-one"]
    with pytest.raises(InputError, match="no sentence in common"):
        combine_parses([treebank(*first), treebank(parse("XY", "two"))])
