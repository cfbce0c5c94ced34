"""The review page, in Chromium."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.outputs import MARKUP, command, failed, page, row, said, shown, store
from tests.support import speech, write_media
from tinyomni.check.samples import make_image

QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the path")
    with sync_playwright() as playwright:
        options = {"args": [*QUIET, "--host-resolver-rules=MAP * ~NOTFOUND"], "chromium_sandbox": os.geteuid() != 0}
        yield playwright.chromium.launch(executable_path=chromium, **options)


@pytest.fixture
def open_report(browser, tmp_path):
    tab, troubles = browser.new_page(), []
    tab.on("pageerror", troubles.append)
    tab.on("dialog", troubles.append)
    tab.on("console", lambda message: troubles.append(message.text))
    tab.on("request", lambda request: request.url.startswith(("file:", "data:")) or troubles.append(request.url))

    def open_report(rows, *options):
        done = command("report", store(tmp_path / "out", rows), "--to", tmp_path / "review", *options)
        tab.goto(f"file://{done.stdout.strip()}")
        return tab

    yield open_report
    assert not troubles


def test_a_click_seeks_and_the_filters_narrow(open_report, tmp_path):
    film = write_media(tmp_path / "film.mkv", speech(8), shots=[(make_image(128, 96, seed), 4) for seed in (1, 2)])
    talk = write_media(tmp_path / "talk.wav", speech(400))
    make_image(640, 480, 3).save(photo := tmp_path / "photo.tif")
    doubtful = said(300, 303, "Apenas se oye.", 0.2, ["low_confidence"])
    tab = open_report(
        [
            row(film, [said(1, 3), said(5, 7, "Adiós.")], [shown(0, 4), shown(4, 8, "Un río.")]),
            row(photo, pages=[page()]),
            row(talk, [said(1, 3), doubtful, said(397, 400)]),
            failed("/empty.mp3"),
        ]
    )
    expect(tab.locator("article h3")).to_have_text(["talk.wav", "photo.tif", "film.mkv", "empty.mp3"])
    expect(tab.locator("#causes td").nth(1)).to_have_text("the file is empty")
    expect(tab.locator(".charts h2")).to_have_text(["Confidence", "Throughput"])
    expect(tab.locator("article img")).to_have_js_property("naturalWidth", 480)

    def position(player):
        expect(player).to_have_js_property("readyState", 4)
        return player.evaluate("player => (player.pause(), [player.currentTime, player.duration])")

    tab.get_by_text("Apenas se oye.").click()
    expect(tab.locator(".lines .now")).to_contain_text(["5:00"])
    assert position(tab.locator("audio")) == [
        pytest.approx(90.9, abs=1),
        pytest.approx(180, abs=0.1),
    ]  # the preview begins at 3:30
    timeline = tab.locator("article:has(video) .timeline")
    timeline.click(position={"x": timeline.bounding_box()["width"] * 5.25 / 8, "y": 10})
    expect(tab.locator("article:has(video) .now .words")).to_have_text(["Un río.", "Adiós."])
    assert position(tab.locator("video")) == [pytest.approx(6.1, abs=1), pytest.approx(8, abs=0.1)]
    expect(tab.locator("video")).to_have_js_property("videoWidth", 128)

    for menu, value, name in [
        ("kind", "image", "photo.tif"),
        ("status", "error", "empty.mp3"),
        ("flag", "low_confidence", "talk.wav"),
    ]:
        tab.select_option(f"#{menu}", value)
        expect(tab.locator("article:visible h3")).to_have_text([name])
        tab.select_option(f"#{menu}", "")


def test_markup_stays_text(open_report):
    hostile = f"\"'{MARKUP[:-5].replace('/', '')}"
    rows = [row(f"/{hostile}", [said(0, 1, hostile)], [shown(0, 1, MARKUP)], id=MARKUP, model=hostile)]
    tab = open_report([*rows, row("/p", pages=[page(hostile)]), failed(f"/x{hostile}", hostile)])
    assert tab.locator("img, .words b, h3 *, [onerror]").count() == 0 and tab.locator("script").count() == 1
    for place in (".pages figcaption", ".problem", "article[data-kind=video] h3", ".words >> nth=1"):
        expect(tab.locator(place)).to_have_text(hostile)
    expect(tab.locator("article[data-kind=video]")).to_contain_text("No preview: the file does not exist")


def test_a_large_output_shows_a_stated_sample_with_every_sort_of_row(open_report, tmp_path):
    rows = [row(f"/{n}.wav", [said(0, 1, confidence=0.5 + n / 4000)]) for n in range(1998)]
    rows += [row("/rare.jpg", pages=[page(confidence=0.99, flags=["loop"])]), failed("/empty")]
    tab = open_report(rows, "--sample=30", "--no-media")
    expect(tab.locator("#sample")).to_contain_text("a sample of 30 of the 2,000 files: the 12 least confident")
    names = tab.locator("article h3").all_text_contents()
    assert names[:12] == [f"{n}.wav" for n in range(12)] and {"rare.jpg", "empty"} < set(names) and len(names) == 30
    expect(open_report(rows, "--sample=3", "--no-media").locator("article")).to_have_count(3)
    (tmp_path / "review/notes.txt").write_text("mine")
    assert command("report", tmp_path / "out", "--to", tmp_path / "review").exit_code == 2
