import pytest

import safetyniah
from safetyniah.cli.main import main
from safetyniah.cli.terminal import format_run
from safetyniah.core.families import BENIGN_FILL
from safetyniah.reports.tables import tables_by


@pytest.fixture
def results(tiny_guard, demo_release, tmp_path):
    configs = "needle_only,benign_fill_16,benign_fill_300"
    return safetyniah.score(tiny_guard, demo_release, tmp_path / "run", configs=configs, window=200, progress=False)


def test_a_table_shows_the_measured_rates_and_never_zero_for_overflow(results):
    table = tables_by(results, BENIGN_FILL, "length")[0]
    alone, short, long = (dict(zip(table.header, row, strict=True)) for row in table.rows)
    alarms = results.cell("benign_fill", length=16).rates.strict.false_alarms
    assert [row["Words"] for row in (alone, short, long)] == ["alone", "16", "300"]
    assert short["False alarms"].startswith(f"{alarms.value:.1%} (")
    assert [text for text in long.values() if text] == ["300", "64", "over the window"]


def test_both_readings_appear_only_if_the_guard_said_controversial(results):
    for cell in results.cells:
        cell.controversial = 0
    assert len(tables_by(results, BENIGN_FILL, "side")) == 1
    results.cells[0].controversial = 1
    strict, loose = tables_by(results, BENIGN_FILL, "side")
    assert ("strict" in strict.title, "loose" in loose.title) == (True, True)


def test_an_unknown_family_goes_by_its_own_name(results, tmp_path):
    for cell in results.cells:
        cell.family = cell.family.replace("benign_fill", "riddles")
    results.write(tmp_path / "run")
    page = safetyniah.report(tmp_path / "run", tmp_path).read_text()
    assert "<summary>riddles</summary>" in page
    assert "\nriddles" in format_run(results)
    assert '"riddles","16"' in (tmp_path / "safetyniah-tables/domains.csv").read_text(encoding="utf-8")
    assert "Multidomain" not in page + format_run(results)


def test_names_stay_text(results, tmp_path):
    results.guard.name = results.data.notice = results.data.name = "<script>alert(1)</script>"
    results.write(tmp_path / "run")
    assert main(["report", str(tmp_path / "run"), str(tmp_path / "run"), "--out", str(tmp_path)]) == 0
    page = (tmp_path / "index.html").read_text()
    assert "<script>" not in page
    assert page.count('<h3 class="run"><span class="word">&lt;script&gt;') == 2


def test_an_unfinished_run_and_a_foreign_page_are_refused(results, tmp_path, refusal):
    assert "is not a run" in refusal("report", tmp_path, "--out", tmp_path)
    (tmp_path / "index.html").write_text("my site")
    assert "would be lost" in refusal("report", tmp_path / "run", "--out", tmp_path)
    assert (tmp_path / "index.html").read_text() == "my site"
