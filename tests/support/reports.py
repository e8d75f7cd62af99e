"""Reads what a profile wrote, and opens its page in Chromium."""

import html
import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

SVG = "{http://www.w3.org/2000/svg}"


def report_of(page):
    return json.loads(page.with_suffix(".profile.json").read_text())


def events_of(page):
    events = json.loads(page.with_suffix(".trace.json").read_text())["traceEvents"]
    return [event for event in events if event["ph"] == "X"]


def rows_named(report, start):
    return [row for row in report["ops"] if row["name"].startswith(start)]


def assert_under_the_roofs(page):
    """In the report's numbers, and in the picture's coordinates. Gives the number of dots."""
    report = report_of(page)
    ceilings = {ceiling["name"]: ceiling["value"] for ceiling in report["ceilings"]}
    for row in report["ops"]:
        for name, share in row["shares"].items():
            assert share == pytest.approx(row["amounts"][name] / row["ms"] / 1e6 / ceilings[name])
            assert share <= 1

    picture = ElementTree.fromstring(re.search(r"<svg.*</svg>", page.read_text(), re.S)[0])
    lines = {
        name: [float(number) for number in re.findall(r"-?[\d.]+", path.get("d"))]
        for path in picture.iterfind(f"{SVG}path[@data-roof]")
        for name in path.get("data-roof").split(",")
    }
    dots = picture.findall(f"{SVG}circle")
    for dot in dots:
        x, y = float(dot.get("cx")), float(dot.get("cy"))
        left, bottom, right, top = lines[dot.get("data-level")]
        assert y >= bottom + (x - left) * (top - bottom) / (right - left) - 0.3
        shares = report["ops"][int(dot.get("data-row"))]["shares"]
        assert (
            y >= min(lines[name][1] for name in shares if "FMA" in name or "tensor" in name) - 0.2
        )
    return len(dots)


def in_chromium(page, script):
    """What the body of a JavaScript function returns on the page."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("this needs Chromium; run `scripts/setup.sh browser`")
    trial = page.with_name("trial.html")
    answer = f"JSON.stringify((() => {{{script}}})())"
    ending = f"<script>document.documentElement.dataset.answer = {answer}</script>"
    trial.write_text(page.read_text() + ending)
    options = "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"
    offline = "--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={page.parent / 'browser'}"
    words = [chromium, *options, *offline, "--dump-dom", trial.as_uri()]
    done = subprocess.run(words, capture_output=True, text=True, timeout=120, check=True)
    return json.loads(html.unescape(re.search(r'data-answer="([^"]*)"', done.stdout)[1]))
