"""The HTML report, as a browser renders it."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from daskvid.results import report as reporting
from daskvid.results.dataset import to_tree
from daskvid.results.events import find_events
from daskvid.results.files import FileReport
from daskvid.results.timelines import Timelines

#: The report runs no script, so a page around it does the measuring.
HARNESS = """<!doctype html><meta charset="utf-8"><iframe width="1000" srcdoc="{page}" onload="
const page = this.contentDocument, all = selector => [...page.querySelectorAll(selector)];
document.body.textContent = JSON.stringify({{
  text: page.body.innerText,
  images: all('img').map(image => image.naturalWidth),
  overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
  broken_links: all('a').filter(link => !page.querySelector(link.getAttribute('href'))).length,
  spans: Object.fromEntries(all('svg').map(svg => {{
    const box = svg.firstChild.getBBox(), width = svg.viewBox.baseVal.width;
    return [svg.ariaLabel, [box.x / width, (box.x + box.width) / width]];
  }})),
}});"></iframe>"""


@pytest.fixture
def render(tmp_path):
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on PATH")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update", "--dump-dom"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)

    def render(path):
        harness = tmp_path / "harness.html"
        harness.write_text(HARNESS.format(page=html.escape(Path(path).read_text("utf-8"))), "utf-8")
        command = [chromium, *flags, f"--user-data-dir={tmp_path}/profile", harness.as_uri()]
        dom = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
        return json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))

    return render


def recording(frames, source):
    """Return a result at 30 frames a second that flickers as much as any could."""
    random, numbers = np.random.default_rng(0), np.arange(frames)
    coords = {"time": ("frame", numbers / 30), "duration": ("frame", np.full(frames, 1 / 30))}
    variables = {
        "damaged": ("frame", numbers == frames // 2),
        "noise_level": ("frame", random.random(frames)),
        "noise_loud": ("frame", random.random(frames) > 0.9),
    }
    attrs = {"source": str(source), "analyzers": "noise", "daskvid_version": "0"}
    return xr.Dataset(variables, {"frame": numbers, **coords}, attrs)


def test_timelines_thumbnails_and_events_render(run, render, faulty_clip):
    shutil.copy(faulty_clip, name := "<h1>" + "long" * 50 + ".mp4")
    run("analyze", name, "-a", "quality", "-a", "probes:sign", "-o", "a.html")
    page = render("a.html")
    assert page["spans"]["quality_black: 1 event"] == pytest.approx([0.2, 0.4])
    assert page["images"] == [320] * 12
    assert "quality_black\t\t0:00:01.000\t0:00:02.000\t1.00\t25\u201349" in page["text"]
    assert "<img src=x onerror=alert(1)>" in page["text"]
    assert name in page["text"]
    assert not page["overflows"]
    assert not re.search(r"https?://|<script", Path("a.html").read_text("utf-8"))


def test_an_archive_links_to_each_file_with_trouble_first(run, render, faulty_clip):
    Path("empty.mp4").touch()
    files = ("clip.mp4", faulty_clip, "empty.mp4")
    run("check", *files, "--min-duration", "1s", "-o", "a.html", status=1)
    page = render("a.html")
    assert re.findall(r"(\w+)\.mp4", page["text"])[:4] == ["empty", "empty", "faulty", "clip"]
    assert "faulty.mp4\tfaulty\t125" in page["text"]
    assert "blurred" not in page["text"]
    assert page["broken_links"] == 0
    assert len(page["images"]) == 24


def test_twelve_hours_stay_small_and_show_one_bad_frame(tmp_path):
    page = reporting.report(recording(12 * 3600 * 30, tmp_path / "moved.mp4"))
    assert len(page) < 100_000
    assert '<path class="extent" d="M300 0V0h1V40h-1z"/>' in page
    assert "of which the longest of each kind are listed: 201 in all" in page
    assert "moved.mp4 does not exist" in page


def test_a_timeline_shows_the_share_of_time_that_events_take(tmp_path):
    ds = recording(2400, tmp_path / "a.mp4")
    ds["noise_loud"] = (ds.frame % 4 == 0) | (ds.frame >= 1200)
    row = Timelines(ds, find_events(ds)).by_analyzer()["noise"][0]
    assert (row.extent, row.core) == ("M0 0V0h600V40h-600z", "M0 30V30h300V0h300V40h-600z")


def test_a_large_archive_has_details_for_only_some_files(tmp_path, monkeypatch):
    monkeypatch.setattr(reporting, "MAX_DETAILED_FILES", 2)
    monkeypatch.setattr(reporting, "MAX_LISTED_FILES", 3)
    datasets = {f"{n}.mp4": recording(30, tmp_path / f"{n}.mp4") for n in range(5)}
    files = [FileReport(ds.source, node, "ok", "", 30, 30, 0) for node, ds in datasets.items()]
    page = reporting.report(to_tree(datasets, files, {"analyzers": "", "daskvid_version": ""}))
    assert page.count("<section") == 2
    assert "The first 3 are listed." in page
    assert "Only the first 2 have timelines." in page
