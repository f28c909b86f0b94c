"""`normalize`: whole files, their languages and their layouts."""

import textwrap

import pytest

from bbos_asr.errors import InputError
from bbos_asr.lm import perplexity, read_vocabulary, train_ngram
from bbos_asr.text.normalizing import normalize

PROSE = "Sales rose 5%. Costs fell.\nWhy?\n\n\n***\nA new report, for 2021.\n"
SPOKEN = "SALES ROSE FIVE PERCENT\nCOSTS FELL\nWHY\n\nA NEW REPORT FOR TWENTY TWENTY ONE\n"


@pytest.fixture
def normalized(bbos):
    def run(text, *options):
        return bbos("normalize", "-", *options, "-o", "-", input=text.encode()).stdout

    return run


@pytest.mark.parametrize(
    "text",
    [PROSE, "\ufeff\n" + PROSE.replace("\n", " \r\n"), PROSE.replace(" ", "\u00a0\t").strip()],
)
def test_documents_stay_apart(text, normalized):
    assert normalized(text) == SPOKEN
    assert normalized(text, "--case", "lower") == SPOKEN.lower()


def test_spoken_form_is_left_as_it_is(normalized):
    assert normalized(SPOKEN) == SPOKEN


def test_lower_case_text_stays_so(normalized):
    assert normalized("we sail\nat noon\nOr at 1.\n") == "we sail\nat noon\nor at one\n"


def test_wrapped_paragraphs_are_joined(normalized):
    paragraph = "The old boat left the harbour at dawn, and Captain Lee steered it north. " * 9
    text = f"A heading\n{textwrap.fill(paragraph, 60)}\n\n{textwrap.fill(paragraph, 60)}\n"
    assert normalized(text) == normalized(f"A heading\n{paragraph}\n\n{paragraph}\n")


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        (
            "Am 3. Mai ist die Straße 3,5 km lang. Und dann?",
            "am 3 mai ist die straße 3,5 km lang\nund dann",
        ),
        ("L’été est là, à 20 %.", "l'été est là à 20"),
        ("बिक्री बढ़ी। लागत घटी।", "बिक्री बढ़ी\nलागत घटी"),
        ("销售上升了，GDP也上升了。很好！", "销 售 上 升 了 gdp 也 上 升 了\n很 好"),
        ("销售 上升 了 ， 很 好 。", "销售 上升 了 很 好"),
    ],
)
def test_other_languages_lose_only_case_and_punctuation(written, spoken, normalized):
    assert normalized(written) == spoken + "\n"


def test_the_language_can_be_stated(normalized):
    assert normalized("Las Vegas, 7.", "--language", "english") == "LAS VEGAS SEVEN\n"
    assert normalized("Hej, 7.", "--language", "other", "--case", "upper") == "HEJ 7\n"


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"\n...\n", "no words"), (b"Fine.\ncaf\xe9.\n", ":2: this is not UTF-8")],
)
def test_bad_text_writes_nothing(data, message, tmp_path):
    (tmp_path / "text").write_bytes(data)
    with pytest.raises(InputError, match=message):
        normalize(tmp_path / "text", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_earnings_calls_train_a_good_trigram(shared, tmp_path):
    folder = shared / "earnings/text"
    normalize(folder / "train-raw.txt.gz", tmp_path / "train.txt")
    model = train_ngram(tmp_path / "train.txt", vocabulary=read_vocabulary(folder / "vocab.txt"))
    assert perplexity(model, folder / "test.txt").ppl < 112
