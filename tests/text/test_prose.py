"""Formatted prose is told from plain transcripts, and English from other languages."""

import pytest

from bbos_asr.text.leaderboard import leaderboard_form
from bbos_asr.text.prose import is_english, is_formatted

FORMATTED = [
    "Sales rose, and costs fell.",
    "sales rose, and costs fell",
    "SALES ROSE AND COSTS FELL.",
    'He said "stop."',
    "Did sales rise?",
    "Turn on the light",
    "sales rose , and costs fell .",
    "It was 2020.",
    "销售上升了，成本下降了。",
    "बिक्री बढ़ी।",
]
PLAIN = [
    "",
    "SALES ROSE AND COSTS FELL",
    "sales rose and costs fell",
    "MR. JONES OF ACME CORP. LEFT THE U. S.",
    "mr. jones of acme corp. left the u.s.",
    'HE SAID ,COMMA "DOUBLE-QUOTE STOP .PERIOD ?QUESTION-MARK <NOISE> !SIL',
    "[noise] i work at i._b._m. on the 401k",
    "1 2 3 4",
    "der Hund und die Katze",
    "销售 上升 了",
    "▁The ▁bo at , ▁at ▁dawn .",
    "the bo@@ at .",
]


@pytest.mark.parametrize("line", FORMATTED)
def test_formatted(line):
    assert is_formatted([line])


@pytest.mark.parametrize("line", PLAIN)
def test_plain(line):
    assert not is_formatted([line])


def test_a_stray_mark_is_not_formatting_but_a_late_stretch_of_prose_is():
    plain = ["SALES ROSE AND COSTS FELL"] * 4000
    assert not is_formatted(["WELL, SALES ROSE", *plain])
    assert is_formatted(plain + ["Sales rose, and costs fell."] * 1000)


@pytest.mark.parametrize(
    ("line", "english"),
    [
        ("Hello, world.", True),
        ("Um, er, yes: 5%.", True),
        ("We met at the café in Los Angeles, and it was shut.", True),
        ("El barco salió del puerto a las 6.", False),
        ("Das Boot ist um 6 Uhr in den Hafen gefahren.", False),
        ("Лодка вышла в 6 утра.", False),
        ("Kapal itu berangkat pukul 6.", False),
    ],
)
def test_language(line, english):
    assert is_english([line]) == english


def test_leaderboard_form_leaves_only_differences_in_words():
    written = leaderboard_form("Um, Mr. Lee’s colour TV cost $20 (he says)...")
    assert written == leaderboard_form("MISTER LEE'S COLOR TV COST TWENTY DOLLARS")
    assert written == "mister lee is color tv cost $20"
    assert leaderboard_form("¿Dónde está? बिक्री बढ़ी।", english=False) == "dónde está बिक्री बढ़ी"
