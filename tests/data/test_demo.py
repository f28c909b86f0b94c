import re

import pytest

from bbos_asr.data.demo import demo_text, prepare_demo
from bbos_asr.data.newswire import spoken_form, story_sentences
from bbos_asr.data.text import unseen


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        (
            "Up 4.25 pct to 1,200 mln dlrs",
            "UP FOUR POINT TWO FIVE PERCENT TO ONE THOUSAND TWO HUNDRED MILLION DOLLARS",
        ),
        ("On Feb. 20, 1987", "ON FEBRUARY TWENTIETH NINETEEN EIGHTY SEVEN"),
        ("the U.S. and the EC's OPEC talks", "THE U. S. AND THE E. C.'S OPEC TALKS"),
        ("at 7-3/4, off 1/8", "AT SEVEN AND THREE QUARTERS OFF ONE EIGHTH"),
        (
            "Acme Corp's 3rd-quarter 10-15 cts",
            "ACME CORPORATION'S THIRD QUARTER TEN TO FIFTEEN CENTS",
        ),
        ("O'Neill's 105 tonnes", "O'NEILL'S ONE HUNDRED FIVE TONS"),
        ("A deal I made in the 1970s", "A DEAL I MADE IN THE NINETEEN SEVENTIES"),
    ],
)
def test_spoken_form(written, spoken):
    assert spoken_form(written) == spoken


def test_headlines_tickers_and_tables_are_left_out():
    story = (
        "ACME &lt;ACM> BUYS A RIVAL\n  Acme &lt;ACM> said that Mr. Lee met\n  U.S. Officials. "
        "He would not comment.\n      Net 10 cts vs 12 cts in all.\n  \n\n"
    )
    assert list(story_sentences(story)) == [
        "ACME SAID THAT MISTER LEE MET U. S. OFFICIALS",
        "HE WOULD NOT COMMENT",
    ]


def test_reissued_sentences_are_not_held_out():
    story = "A B C D E F G H I J K L"
    held_out = ["X Y", story.replace("L", "Z"), "A B C D E F G H Z Z Z Z", "NEW"]
    assert unseen(held_out, [story, "X Y"]) == held_out[2:]


def test_the_text_is_split_without_repeats(library):
    library("nltk")
    parts = demo_text(1500)
    sentences = [sentence for part in parts.values() for sentence in part]
    assert len(set(sentences)) == len(sentences) > 5000
    assert sum(" U S " in sentence for sentence in sentences) > 100
    assert all(re.fullmatch(r"[A-Z' ]+", sentence) for sentence in sentences)


def test_speech_is_the_same_for_any_number_of_jobs(library, tmp_path):
    library("piper")
    for jobs in (1, 2):
        sets = prepare_demo(tmp_path / str(jobs), stories=200, spoken_words=31, num_jobs=jobs)
    assert {segment.speaker for segment in sets["dev"]["supervisions"]} == {"john", "ljspeech"}
    held_out = (tmp_path / "2/lm/test.txt").read_text().splitlines()
    assert all(segment.text in held_out for segment in sets["test"]["supervisions"])
    once, again = ([p.read_bytes() for p in sorted(tmp_path.glob(f"{n}/*/audio/*"))] for n in "12")
    assert once == again and len(once) >= 4
