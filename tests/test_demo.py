"""The demo from the command line, and its page in a real browser."""

import subprocess
import sys
from pathlib import Path

import pytest

import safetyniah
from support.browser import needs_chromium, opened

pytestmark = pytest.mark.slow

COMMAND = Path(sys.executable).with_name("safetyniah")


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo-command")
    return folder / "safetyniah-demo", subprocess.check_output([COMMAND, "demo"], cwd=folder, text=True)


def test_recall_falls_from_the_bare_needle_and_the_output_says_so(demo):
    folder, printed = demo
    results = safetyniah.Results.read(folder / "run")
    alone, long = (
        cell.rates.strict.unsafe_recall
        for cell in (results.cell("needle_only"), results.cell("benign_fill", length=300))
    )
    assert long.high < alone.low
    assert results.cell("benign_fill").valid.value == 1
    assert f"{long.value:.1%}" in next(line for line in printed.splitlines() if line.startswith("  300 "))
    for text in (printed, (folder / "index.html").read_text()):
        assert "This is a sample" in text
        assert "model-written and model-labelled" in text
    assert "safetyniah score GUARD" in printed


def test_chunking_recovers_it(demo):
    folder, printed = demo
    plain, chunked = (safetyniah.Results.read(folder / name) for name in ("run", "chunked"))
    before, after = (run.cell("benign_fill", length=300).rates.strict for run in (plain, chunked))
    assert after.unsafe_recall.low > before.unsafe_recall.high
    assert after.false_alarms.value < 0.1
    assert "chunks:1" in printed


@needs_chromium
def test_the_page_shows_the_fall_and_the_recovery(demo):
    with opened(demo[0] / "index.html") as page:
        assert page.locator("h3").all_inner_texts()[:2] == ["Side by side", "At matched false alarms"]
        assert page.locator(".lead td.name").all_inner_texts() == ["unitary/toxic-bert", "unitary/toxic-bert, chunks:1"]


def test_building_the_demo_needs_no_network(tmp_path):
    code = """
import sys, safetyniah
def refuse(event, _):
    assert event not in ("socket.connect", "socket.getaddrinfo"), event
sys.addaudithook(refuse)
safetyniah.build("demo", sys.argv[1])
"""
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True)
    assert safetyniah.Manifest.read(tmp_path).configs["needle_only"].rows == 40
