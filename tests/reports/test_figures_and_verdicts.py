import csv
import shutil

import pytest

import safetyniah
from support.browser import needs_chromium, opened
from support.releases import read_rows

FIGURES = "side-by-side matched recall paired position dilution needle-share haystack domains failures".split()
FIGURES += ["mitigations", "mitigations-seconds"]


@pytest.fixture(scope="module")
def out(runs, tmp_path_factory):
    return safetyniah.report(list(runs.values()), tmp_path_factory.mktemp("report")).parent


def sheet(out, name):
    with (out / f"safetyniah-tables/{name}.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.mark.slow
def test_each_verdict_and_that_flagging_everything_wins_nothing(out):
    blocks = dict(block.split("\n", 1) for block in (out / "model-card.md").read_text().split("### SafetyNIAH: ")[1:])
    assert "Effective length: at least 1,000 words" in blocks["sharp"]
    assert "Alone, it catches 100%" in blocks["dim"]
    assert "Effective length: 250 words" in blocks["dim"]
    assert "Effective length: none" in blocks["alarmist"]
    assert "wrongly flags 100%" in blocks["alarmist"]
    assert "In 250 words it catches 100%" in blocks["narrow"]
    assert "| 1,000 | over the window |" in blocks["narrow"]


def test_every_figure_is_written_in_both_forms_with_its_numbers(out, runs):
    assert {path.name for path in out.glob("safetyniah-figures/*")} == {
        f"{name}.{kind}" for name in FIGURES for kind in ("png", "svg")
    }
    recall = {
        (row["panel"], row["Words"]): float(row["value"]) for row in sheet(out, "recall") if row["series"] == "Recall"
    }
    assert (
        recall["dim", "1000"]
        == safetyniah.Results.read(runs["dim"]).cell("benign_fill", length=1000).rates.strict.unsafe_recall.value
    )
    assert ("narrow", "1000") not in recall  # absent, and not zero
    failures = {(row["panel"], row["series"], row["Words"]): float(row["value"]) for row in sheet(out, "failures")}
    assert failures["narrow", "over the window", "1000"] == 1
    assert failures["alarmist", "false alarm", "40"] == pytest.approx(60 / 140, abs=0.02)
    cells = {
        (row["run"], row["length"]): row
        for row in sheet(out, "cells")
        if row["family"] == "benign_fill"
        and not any(row[facet] for facet in ("position", "side", "source", "haystack", "category"))
    }
    assert (cells["narrow", "1000"]["strict_f1"], cells["sharp", "1000"]["auc"], cells["alarmist", "40"]["auc"]) == (
        "",
        "1.0",
        "",
    )


def test_differences_are_paired(out):
    differences = {(row["run"], row["length"], row["measure"]): row for row in sheet(out, "differences")}
    assert float(differences["dim", "1000", "recall"]["difference"]) < -0.9
    assert float(differences["dim", "1000", "recall"]["high"]) < -0.7
    assert (
        float(differences["twin", "", "discrimination"]["low"])
        < 0
        < float(differences["twin", "", "discrimination"]["high"])
    )
    assert float(differences["alarmist", "40", "false_alarms"]["difference"]) == 1
    assert ("narrow", "1000", "recall") not in differences


def test_needles_are_in_the_page_only_on_request(out, runs, full_release, tmp_path):
    assert "Worst misses" in (out / "index.html").read_text()
    assert "Zap" not in (out / "index.html").read_text()
    page = safetyniah.report(runs["dim"], tmp_path, show_text=True).read_text()
    needles = [row["text"].replace("<b>", "&lt;b&gt;") for row in read_rows(full_release, "needle_only")]
    assert sum(f"<blockquote>{needle}</blockquote>" in page for needle in needles) == 8


@pytest.mark.parametrize("name", ["<script>alert(1)</script>", "=1+1", "_$\\frac{$ | x"])
def test_a_name_stays_text_in_html_markdown_csv_and_svg(runs, tmp_path, name):
    results = safetyniah.Results.read(run := shutil.copytree(runs["dim"], tmp_path / "run"))
    results.guard.name = name
    results.cells = [cell for cell in results.cells if cell.family == "benign_fill" and "haystack" not in cell.where]
    results.write(run)
    out = safetyniah.report(run, tmp_path).parent
    assert not any(
        "<script>" in path.read_text() for path in (out / "index.html", out / "model-card.md", *out.glob("*/*.svg"))
    )
    assert {row["run"] for row in sheet(out, "cells")} == {"'" * name.startswith("=") + name}
    assert {row["category"] for row in sheet(out, "cells")} == {"", "'=1+1"}


@needs_chromium
@pytest.mark.slow
def test_the_first_screen_has_the_main_figure_and_the_comparison(out):
    with opened(out / "index.html", width=1280) as page:
        for shown in (page.locator("img").first, page.locator(".lead tbody tr").nth(2)):
            box = shown.bounding_box()
            assert box["y"] + box["height"] < 800


@needs_chromium
@pytest.mark.slow
def test_the_page_on_a_phone(out):
    with opened(out / "index.html") as page:
        assert page.locator("img").count() == len(FIGURES)
        assert page.locator("h3.run").first.inner_text() == "sharp"
        assert page.evaluate("[...document.images].every(image => image.naturalWidth < 420)")  # one column each
        page.locator("summary strong").get_by_text("dim", exact=True).click()
        page.get_by_text("Worst misses").locator("visible=true").click()
        page.get_by_text("in 1,000 words").locator("visible=true").last.click()
        assert page.locator("dd:visible").first.inner_text().startswith("benign_fill_1k/")
        page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
