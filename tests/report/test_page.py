"""The HTML page, in a real browser."""

import json
import shutil
from random import Random

import pytest
from playwright.sync_api import sync_playwright

from tests.support.clusters import busy, saved, snapshot
from tests.support.disks import on_disks, with_dir

pytestmark = [pytest.mark.slow, pytest.mark.needs("chromium")]
ODD = "<script>alert(1)</script>"
SPILT = """[...document.querySelectorAll('section :is(h1, p, dd, code, .bar > span, svg, .scroll)')].filter(each => {
    const own = each.getBoundingClientRect(), card = each.closest('section').getBoundingClientRect()
    return own.width && !each.closest('table') && (own.right > card.right - 8 || each.scrollWidth > own.width + 1
        && each.matches('.bar > span'))
}).map(each => each.outerHTML.slice(0, 200))"""


def grown(brokers, topics, width):
    rng, racks = Random(1), {b: ("a", "b", ODD)[b % 3] for b in range(1, brokers + 1)}
    old = [[b for b in range(1, max(3, brokers * 9 // 10 // 3 * 3) + 1) if b % 3 == k] for k in range(3)]
    rows = {
        f"topic.number-{n}": busy([rng.sample([rng.choice(rack) for rack in old], 3) for _ in range(width)], 10**6)
        for n in range(topics)
    }
    return snapshot(racks, rows | {"thin": busy([(1,)], 10**6)}, size=10**9, disk=10**9 * topics * width * 9 // brokers)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--no-sandbox"])


@pytest.mark.parametrize(("brokers", "topics", "width"), [(6, 4, 12), (300, 60, 400)])
def test_the_page_loads_nothing_fits_and_reads_in_every_medium(browser, rackwise, tmp_path, brokers, topics, width):
    source = "--snapshot", saved(tmp_path / "s.json", grown(brokers, topics, width))
    rackwise("plan", *source, "--out", "p.json")
    rackwise("report", *source, "--plan", "p.json", "--out", "r.html")
    assert (tmp_path / "r.html").stat().st_size < 1_000_000  # and it grows no further with partitions
    page, requested, colours = browser.new_page(viewport={"width": 1200, "height": 900}), [], set()
    page.on("request", lambda request: requested.append(request.url))
    page.goto((tmp_path / "r.html").as_uri())
    assert len(requested) == 1 and page.locator("script").count() == 0 and f"Rack {ODD}" in page.inner_text("body")
    titles = [title.partition(",")[0] for title in page.locator("h2").all_inner_texts()]
    assert titles == [
        "What is wrong",
        "What the plan costs",
        "Replicas",
        "Leaders",
        "Disks",
        "Bytes in",
        "Bytes out",
        "Traffic now",
        "What is copied",
        "Topics by broker",
        "Health now",
        "Violations",
        "Restart batches",
    ]
    for measure in ("Replicas", "Disks", "Bytes in", "Bytes out"):
        assert page.locator(f"figure[aria-label^='{measure}:'] .band").count() == brokers
    for media, scheme in (("screen", "light"), ("screen", "dark"), ("print", "dark")):
        page.emulate_media(media=media, color_scheme=scheme)
        colours.add(
            (media == "print" or scheme == "light", page.evaluate("getComputedStyle(document.body).backgroundColor"))
        )
        page.screenshot(path=tmp_path / f"{media}-{scheme}.png")
    assert colours == {(True, "rgb(244, 246, 248)"), (True, "rgb(255, 255, 255)"), (False, "rgb(15, 19, 23)")}
    page.emulate_media(media="screen")
    for across in (1440, 1024, 390):
        page.set_viewport_size({"width": across, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= across and page.evaluate(SPILT) == []
        verdict = page.locator("#verdict").bounding_box()
        assert verdict["width"] > 0.9 * across and verdict["y"] + verdict["height"] < 800


def test_log_dirs_are_shown_as_text_before_and_after_a_plan(browser, rackwise, tmp_path):
    cluster = on_disks([{1: "/d1"}] * 97 + [{1: ODD}] * 3, ("/d1", ODD), "ab")
    changes = [{"topic": "t", "partition": n, "replicas": [1], "log_dirs": [ODD]} for n in range(47)]
    changes.append({"topic": "t", "partition": 47, "replicas": [2]})
    (tmp_path / "p.json").write_text(json.dumps({"version": 1, "partitions": changes}))
    rackwise("report", "--snapshot", saved(tmp_path / "s.json", cluster), "--plan", "p.json", "--out", "r.html")
    page = browser.new_page(viewport={"width": 1024, "height": 800})
    page.goto((tmp_path / "r.html").as_uri())
    rows = [row.locator("td").all_inner_texts() for row in page.locator(".dirs tr").all()[1:]]
    assert [[cell for cell in row if cell] for row in rows[:3]] == [
        ["1", "/d1", "100.0 GiB", "97% → 49%", "97 → 49", "97.0 GiB → 49.0 GiB"],
        [ODD, "100.0 GiB", "3% → 50%", "3 → 50", "3.0 GiB → 50.0 GiB"],
        ["2", "/d1", "100.0 GiB", "0% → ?", "0 → ?", "0 B → ?"],
    ]
    assert "1 move (1.0 GiB) and 47 copies between log dirs (47.0 GiB), in 48 partitions." in page.inner_text("#cost")
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.locator("script").count() == 0 and page.evaluate("document.documentElement.scrollWidth") <= 400


def test_of_very_many_log_dirs_the_page_keeps_those_in_trouble(rackwise, tmp_path):
    cluster = with_dir(on_disks([{1: "/d1"}], racks="a" * 300), 299, "/d2", failed=True)
    html = rackwise("report", "--snapshot", saved(tmp_path / "s.json", cluster), "--out", "-").out
    assert "These are 400 of 600 log dirs" in html and "<td>299</td>" in html and "<td>300</td>" not in html
