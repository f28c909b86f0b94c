"""Written text becomes the words that are said."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from whisper_normalizer.english import EnglishNumberNormalizer

from bbos_asr.errors import InputError
from bbos_asr.text.phrases import spoken_phrases
from bbos_asr.text.spoken import SpokenForm

say = SpokenForm("lower")

SAID = {
    "Up 6.25% to 1,200.": "up six point two five percent to one thousand two hundred",
    "105, 0.5, .5, 5.00": "one hundred and five zero point five point five five",
    "-5 (-0.7%)": "minus five minus zero point seven percent",
    "1987, 2005 and 2021": "nineteen eighty seven two thousand and five and twenty twenty one",
    "the 1970s, '90s and 2019's": "the nineteen seventies nineties and twenty nineteen's",
    "$329.3 million": "three hundred and twenty nine point three million dollars",
    "$1, $2.50, $0.45": "one dollar two dollars and fifty cents forty five cents",
    "£1.01 or 5 € or ¥2020": "one pound and one penny or five euros or two thousand and twenty yen",
    "$5-10M, $2 to $3bn": "five to ten million dollars two to three billion dollars",
    "the 21st, 3rd-quarter": "the twenty first third quarter",
    "Feb. 20, 1987": "february twentieth nineteen eighty seven",
    "2020-03-05, March 2020": "march fifth twenty twenty march twenty twenty",
    "6:00, 6:00 p.m., 4:05am": "six o'clock six p m four oh five a m",
    "7-3/4, 1½, 1/8, 24/7": "seven and three quarters one and a half one eighth twenty four seven",
    "10-15%, 2.5x": "ten to fifteen percent two point five times",
    "No. 5, #3, 007": "number five number three zero zero seven",
    "555-0142": "five five five zero one four two",
    "1 km, 20mg, 30 °C": "one kilometer twenty milligrams thirty degrees celsius",
    "Q3, 5G, COVID-19, 10-K": "q three five g covid nineteen ten k",
    "Mr. and Dr. Lee, etc.": "mister and doctor lee et cetera",
    "an MR scan, gen two": "an mr scan gen two",
    "St. Louis, Main St.": "saint louis main street",
    "the U.S.'s J. P. Lee": "the u s's j p lee",
    "Q&A at AT&amp;T": "q and a at at and t",
    "jo@acme.com": "jo at acme dot com",
    "“Don’t,” the dogs' 'owner' said—": "don't the dogs owner said",
    "a naïve ﬁnal co\u00adop": "a naive final coop",
    'so <laugh>, [noise] <unk>.[3] <a href="x">here</a>': "so <unk> here",
    "ok 👩\u200d🔬 ❤\ufe0f": "ok",
    "<s> yes </s>": "yes",
}


@pytest.mark.parametrize("written", SAID)
def test_what_is_said(written):
    assert say(written) == SAID[written]


@given(st.integers(2, 10**13))
def test_whisper_reads_numbers_back(number):
    assert EnglishNumberNormalizer()(say(f"{number:,}")) == str(number)


@given(st.integers(2, 999_999), st.integers(2, 99))
def test_whisper_reads_money_back(dollars, cents):
    assert EnglishNumberNormalizer()(say(f"${dollars:,}.{cents:02}")) == f"${dollars}.{cents:02}"


PIECES = [*"0159,.:-/$€%'&<>[]() ", "00", "st", "s", "m", "May ", "U.", "½", "é", "٣", "\0"]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_only_words_remain_and_they_are_stable(written):
    spoken = say(written)
    assert re.fullmatch(r"([a-z]+('[a-z]+)*( |$))*", spoken)
    assert say(spoken) == spoken


@given(st.text())
def test_any_text_has_a_spoken_form(written):
    for sentence in say.sentences(written):
        assert sentence == " ".join(sentence.split())


def test_a_very_long_number_is_read_by_its_digits():
    assert say("7" * 5000 + "th $" + "7" * 5000).count("seven") == 10_000


def test_a_known_word_keeps_its_spelling():
    form = SpokenForm(known={"MR.", "U.", "S.", "A.", "COVID-19", "<NOISE>", "CAFÉ"})
    written = "Mr. Lee's U.S. Covid-19 café, <noise> <laugh> a 5G deal."
    assert form(written) == "MR. LEE'S U. S. COVID-19 CAFÉ <NOISE> A FIVE G DEAL"
    mixed = SpokenForm("mixed", english=False, known={"der", "Hund"})
    assert mixed("Der HUND, Bello.") == "der Hund Bello"


@pytest.mark.parametrize(
    "sentences",
    [
        ["It rose.", "Why?", "Nobody knows!", "2020 was odd."],
        ["Mr. J. Lee met U.S. Officials at Acme Inc. Headquarters.", "They left."],
        ["We sell in the U.S.", "We like it."],
        ['"Why?" he asked... Nobody knew.', '"Stop."', "(It did.)", "See No. 5 on Feb. 3."],
        ["it rose 2.5 points.", "then it fell."],
    ],
)
def test_sentences(sentences):
    assert say.sentences(" ".join(sentences)) == [say(sentence) for sentence in sentences]


def test_phrases_follow_the_words_of_the_model():
    phrases = ["Covid-19", "José's Café, Ltd.", "wi-fi", "Wi-Fi", "TEAMVIEWER"]
    spoken = ["covid nineteen", "jose's cafe limited", "wi-fi", "teamviewer"]
    assert spoken_phrases(phrases, {"twenty", "wi-fi"}) == spoken
    assert spoken_phrases(phrases, {"Yes,", "no."}) == phrases
    with pytest.raises(InputError, match="has no words"):
        spoken_phrases(["---"], {"A"})
