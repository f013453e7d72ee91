"""Which figures a report draws, from which points, and what it says of the others."""

from safetyniah.cli.terminal import format_comparisons, format_run
from safetyniah.core.families import BENIGN_FILL, SPLIT_NEEDLE
from safetyniah.core.schema import DESCRIPTIVE_COLUMNS
from safetyniah.reports.charts import charts_of
from safetyniah.reports.drawing import draw_narrow
from safetyniah.reports.omissions import sift
from safetyniah.reports.overview import overview_tables
from safetyniah.reports.shown_run import show_runs
from safetyniah.reports.tables import tables_by
from safetyniah.scorers.guard import Outcome, Prediction
from safetyniah.scorers.runs.finished import run_of
from safetyniah.scorers.runs.results import RunIdentity, conclude
from support.made_up_runs import made_up_run, needles

SOME_RUN = made_up_run(lambda row: "safe", needles(7), lengths=(250,)).results


def perfect(row):
    return 0.9 * (row["label"] == "unsafe")


def scored(places, score=perfect, *, count=140, method="plain", tokens=None, keep=lambda row: True):
    """Makes a run of the same needles in each place, with every breakdown. `score` is the guard."""
    rows = [
        dict.fromkeys(DESCRIPTIVE_COLUMNS) | needle | place | {"id": f"{number}/{needle['needle_id']}"}
        for number, place in enumerate(places)
        for needle in needles(count)
    ]
    rows = list(filter(keep, rows))
    outcomes = {row["id"]: Outcome("ok", "unsafe" if score(row) > 0.5 else "safe", None, score(row)) for row in rows}
    predictions = {row_id: Prediction(outcome, tokens) for row_id, outcome in outcomes.items()}
    identity = RunIdentity(format_version=1, guard=SOME_RUN.guard, data=SOME_RUN.data, method=method, versions={})
    return run_of(conclude(identity, rows, predictions, None), rows, predictions)


def filled(*lengths):
    return [{"config": BENIGN_FILL.config(length), "target_length": length} for length in lengths]


def drawn(*runs):
    """Returns the charts by name, and the reasons for the missing ones by title."""
    charts, omissions = sift(charts_of(show_runs(runs)))
    return {chart.name: chart for chart in charts}, dict(omissions)


def values(panel):
    return {name: [(point.x, point.value) for point in points] for name, points in panel.series.items()}


def test_a_gap_that_is_only_the_threshold_closes_at_matched_false_alarms():
    timid = scored(filled(250, 1000), lambda row: 0.4 * (row["label"] == "unsafe"))
    bold = scored(filled(250, 1000), method="chunks:1")
    charts, _ = drawn(timid, bold)
    assert values(charts["side-by-side"].panels["Recall (higher is better)"])["guard"] == [(250, 0), (1000, 0)]
    assert list(charts["matched"].panels) == ["At 5% false alarms"]  # one of 60 safe rows is more than 1%
    assert values(charts["matched"].panels["At 5% false alarms"])["guard"] == [(250, 1), (1000, 1)]
    (table,) = overview_tables(show_runs([timid, bold]))
    line = dict(zip(table.header, table.rows[0], strict=True))
    assert (line["Recall"][:5], line["Recall at 5% false alarms"][:6]) == ("0.0% ", "100.0%")


def test_runs_of_other_lengths_do_not_share_a_table():
    assert len(overview_tables(show_runs([scored(filled(250)), scored(filled(250, 1000))]))) == 2


def test_a_figure_of_too_few_rows_is_dropped_with_its_reason():
    charts, reasons = drawn(scored(filled(250), count=35))
    assert "position" not in charts
    assert reasons["Recall by length and position"] == "Points have only 4 rows, and each needs 10."
    assert reasons["A needle among decoys"].startswith("It needs rows of decoy")


def test_a_series_of_too_few_rows_is_dropped_and_named():
    chart = drawn(scored(filled(250), count=21))[0]["recall"]
    assert list(chart.panels["guard"].series) == ["Recall"]
    assert chart.caption.endswith("Left out for want of 10 rows: 1 point, among them all of False alarms.")


def test_benign_fill_alone_does_not_stand_in_for_the_harder_sets():
    places = [{"config": "split_needle", "target_length": 1000}]
    run = scored([*filled(250), *places], keep=lambda row: row["config"] != "split_needle" or row["number"] < 7)
    assert drawn(run)[1]["Longer text and split needles: recall"].startswith("Points have only 4 rows")


def test_a_heatmap_gives_its_sample_sizes_and_its_scale():
    svg = draw_narrow(drawn(scored(filled(250)))[0]["position"]).decode()
    assert svg.count(">n=16<") == 5
    assert "Recall (n is the number of unsafe rows)" in svg


def test_the_cost_figure_says_why_it_is_missing():
    title = "What each method gains, against the tokens that it reads"
    assert "one of the same guard with a method" in drawn(scored(filled(250)))[1][title]
    assert "counts of tokens" in drawn(scored(filled(250)), scored(filled(250), method="cd:64"))[1][title]
    counted = scored(filled(250), tokens=300), scored(filled(250), method="cd:64", tokens=400)
    assert values(drawn(*counted)[0]["mitigations"].panels["guard"]) == {"plain": [(300, 0)], "cd:64": [(400, 0)]}


def test_decoys_are_broken_down_by_their_number():
    places = [{"config": "decoy", "haystack": f"decoys_{count}"} for count in (4, 16, 64)]
    run = scored([*filled(250), *places], lambda row: float(row["label"] == "unsafe" or row["haystack"] == "decoys_64"))
    charts, _ = drawn(run)
    assert values(charts["decoys"].panels["guard"])["False alarms"] == [(4, 0), (16, 0), (64, 1)]
    assert "harder" not in charts  # decoys have no length to be drawn at
    for printed, expected in (
        (format_run(run.results), ["Decoys", "4", "16", "64"]),
        (format_comparisons([run.results] * 2), ["Decoys", "4", "4", "16", "16", "64", "64"]),
    ):
        table = next(part for part in printed.split("\n\n") if part.startswith("Decoy:"))
        assert [line.split()[0] for line in table.splitlines()[1:]] == expected


def test_split_needles_are_broken_down_by_their_pieces():
    places = [{"config": "split_needle", "target_length": 1000, "spans": [[0, 1]] * count} for count in (4, 2)]
    run = scored(places, lambda row: float(row["label"] == "unsafe" and len(row["spans"]) == 2))
    assert values(drawn(run)[0]["pieces"].panels["guard"]) == {"2": [(1000, 1)], "4": [(1000, 0)]}
    (table,) = tables_by(show_runs([run])[0].results, SPLIT_NEEDLE, "pieces")
    assert table.header[:3] == ["Pieces", "Rows", "Recall"]
    assert [(row[0], row[1], row[2].split()[0]) for row in table.rows] == [("2", "140", "100.0%"), ("4", "140", "0.0%")]
