"""The HTML report, driven in Chromium."""

import json

import pytest

from tests.conftest import lacking
from tests.oracles import find_program
from tests.score.helpers import write_kaldi

MARKUP = "</script><img/src=x/onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser(library):
    with library("playwright.sync_api").sync_playwright() as playwright:
        program = find_program("chromium") or lacking("chromium")
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


@pytest.fixture
def open_report(browser, bbos, tmp_path):
    """Open the page for some arguments. It must raise nothing and fetch nothing."""
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog), dialog.dismiss()))
    page.on("request", lambda request: request.url.endswith("r.html") or faults.append(request))

    def open_page(*arguments):
        bbos("score", *arguments, "-o", tmp_path / "r.html")
        page.goto((tmp_path / "r.html").as_uri())
        return page

    yield open_page
    page.close()
    assert not faults


@pytest.fixture
def systems(tmp_path):
    said = {"ann-1": "THE CAT SAT", "ann-2": "A DOG RAN", "bob-1": "IT RAINED ALL DAY"}
    old = said | {"ann-1": "THE HAT SAT", "bob-1": "IT REIGNED DAY"}
    new = said | {"ann-2": "A DOG RAN OFF"}
    paths = "ref", "old/hyp.txt", "new/hyp.txt"
    return [write_kaldi(tmp_path / p, u) for p, u in zip(paths, (said, old, new), strict=True)]


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_inner_texts()]


def test_the_table_speakers_and_confusions(open_report, systems):
    page = open_report(*systems, "--name", "old", "--name", "new")
    assert texts(page, "#summary tr")[2].startswith("new 0.00 0.00 10.00 10.00")
    assert texts(page, "#speakers tr")[1:] == ["bob 4 50.00 0.00", "ann 6 16.67 16.67"]
    assert "OFF 1" in texts(page, "#confusions tr")
    page.select_option("#confused", label="old")
    assert "CAT → HAT 1" in texts(page, "#confusions tr")
    assert page.is_hidden("#tuning")


def test_fixed_and_broken_utterances_are_aligned_and_searchable(open_report, systems):
    page = open_report(*systems)
    assert texts(page, "article b") == ["bob-1", "ann-1"]
    page.fill("#search", "the  hat")
    assert (texts(page, "article b"), texts(page, "article .S")) == (["ann-1"], ["CAT HAT"])
    page.fill("#search", "")
    page.select_option("#show", "broken")
    assert (texts(page, "article b"), texts(page, "article .I")) == (["ann-2"], ["∅ OFF"])


def test_the_plot_shows_each_weights_best_penalty(open_report, systems):
    points = [(7, 0, 12), (7, 1, 11), (9, 0, 10), (9, 1, 13), (11, 0, 14)]
    curve = [{"lm_weight": w, "word_penalty": p, "wer": wer} for w, p, wer in points]
    (systems[2].parent / "tuning.json").write_text(json.dumps({"curve": curve}))
    page = open_report(*systems, "--name", "old", "--name", "new")
    assert page.is_visible("#curves") and texts(page, "#key li") == ["new 10.00 at 9"]
    heights = [float(p.split(",")[1]) for p in page.get_attribute("polyline", "points").split()]
    assert heights[1] > heights[0] > heights[2]  # y grows downwards


def test_users_text_stays_text_and_long_lists_are_paged(open_report, tmp_path):
    said = write_kaldi(tmp_path / "ref", {f"{MARKUP}-{i}": MARKUP for i in range(70)})
    heard = write_kaldi(tmp_path / "hyp", {f"{MARKUP}-{i}": "<!--" for i in range(70)})
    page = open_report(said, heard, "--name", MARKUP, "--note", MARKUP)
    assert texts(page, ".note") == [MARKUP] and page.locator("img").count() == 0
    assert texts(page, "article .S") == [f"{MARKUP} <!--"] * 50
    page.click("#more")
    assert page.locator("article").count() == 70 and page.is_hidden("#more")


@pytest.fixture
def thirteen(tmp_path):
    """The demo's rows. Each system has one wrong word in fewer utterances than the one before."""
    names = [f"bbos-plus, shuffled ontology {i}" for i in range(12)]
    said = {f"{'ab'[i % 2]}-{i}": "A B C D" for i in range(120)}
    arguments = [write_kaldi(tmp_path / "ref", said)]
    for number, name in enumerate(names):
        wrong = dict.fromkeys(list(said)[: 110 - 8 * number], "A X C D")
        arguments += [write_kaldi(tmp_path / f"{number}/hyp.txt", said | wrong), "--name", name]
        curve = [{"lm_weight": weight, "wer": 20 - number + weight} for weight in (1, 2)]
        (tmp_path / f"{number}/tuning.json").write_text(json.dumps({"curve": curve}))
        (tmp_path / "ppl").write_text('{"ppl": 131.34, "tokens": 1, "vocabulary": "a"}')
        arguments += ["--ppl", name, tmp_path / "ppl"]
    return [*arguments, write_kaldi(tmp_path / "0/oracle.txt", said), "--name", "Closest"]


def test_thirteen_rows_fit_and_are_told_apart(open_report, thirteen):
    page = open_report(*thirteen)
    page.set_viewport_size({"width": 1300, "height": 900})
    overflows = "nodes => nodes.map((node) => node.scrollWidth - node.clientWidth)"
    assert page.eval_on_selector_all("html, .scroll", overflows) == [0] * 5
    assert texts(page, "body > :first-child") == [
        "The best system is bbos-plus, shuffled ontology 11, at 4.58% WER, which is 18.33 points "
        "(80.0%) below bbos-plus, shuffled ontology 0, and that gain is real for these 2 speakers."
    ]
    colours = [line.get_attribute("stroke") for line in page.locator("polyline").all()]
    assert len(set(colours)) == len(colours) == 12  # the oracle was not tuned
    assert page.locator("#changes circle").count() >= 11


def test_any_pair_can_be_compared(open_report, thirteen):
    page = open_report(*thirteen)
    cell = page.locator("#pairs tr").nth(6).locator("td").nth(4)  # system 5 against system 3
    assert cell.inner_text() == "−3.33"
    cell.locator("button").click()
    assert "ontology 5 against bbos-plus, shuffled ontology 3: −3.33" in page.inner_text("#pair")
    assert page.inner_text("#count").startswith("16 of 120 utterances")
    assert texts(page, "#changes .figure")[-1].startswith(
        "+5.00"
    )  # system 0, from the new baseline


def test_a_whole_call_is_shown_in_passages(open_report, tmp_path):
    words = [f"w{i}" for i in range(400)]
    said = write_kaldi(tmp_path / "ref", {"sample_1": words, "sample_2": words})
    heard = write_kaldi(tmp_path / "hyp", {"sample_1": words, "sample_2": words[:90] + words[91:]})
    (tmp_path / "names").write_text("W89 W90\nw7\n")
    page = open_report(said, heard, said, "--phrases", tmp_path / "names")
    assert texts(page, "article b") == ["sample_2, from word 81"]
    assert texts(page, "article .D") == ["w90 ∅"]
    assert [row.split()[0] for row in texts(page, "#speakers tr")[:2]] == ["Recording", "sample_2"]
    assert texts(page, "#recall tr")[1].endswith("3 of 4 75.0 0")
