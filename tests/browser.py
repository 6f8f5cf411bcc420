"""Opening a page in headless Chromium."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
_PROBE = """<script>
addEventListener("load", () => {
  const all = (selector, root = document) => [...root.querySelectorAll(selector)];
  const box = (element) => element.getBoundingClientRect();
  const cutOff = (svg) => all("text", svg).filter((text) => {
    const [inner, outer] = [box(text), box(svg)];
    return Math.max(outer.left - inner.left, inner.right - outer.right, outer.top - inner.top) > 2;
  });
  document.body.dataset.seen = JSON.stringify({
    title: document.title,
    text: document.body.innerText,
    scripts: all("script").length - 1,
    links: all("[src], [*|href]").map((one) => one.src || one.href.baseVal || one.href)
      .filter((to) => !/^(#|data:)/.test(to)),
    answer_ends_at: box(all("h1")[0]).bottom,
    too_wide: document.documentElement.scrollWidth > innerWidth,
    plots: all("svg").map((svg) => box(svg).height),
    cut_off: all("svg").flatMap(cutOff).map((text) => text.textContent),
    cells: all("td").map((cell) => cell.textContent),
  });
});
</script>"""


def seen_in_chromium(page, folder, width=1000):
    """What the browser makes of a copy of the page, alone in an empty folder."""
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    folder.mkdir()
    (folder / "page.html").write_text(page.read_text() + _PROBE)
    flags = [*_FLAGS, f"--user-data-dir={folder / 'profile'}", f"--window-size={width},800", "--dump-dom"]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []  # root cannot start it otherwise
    command = [program, *flags, (folder / "page.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    return json.loads(html.unescape(re.search(r'data-seen="(.*?)"', dom, re.DOTALL)[1]))


def assert_reads_well(seen):
    assert (seen["scripts"], seen["links"], seen["cut_off"], seen["too_wide"]) == (0, [], [], False)
    assert seen["answer_ends_at"] < 300
    assert all(height > 60 for height in seen["plots"])
