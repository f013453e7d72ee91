import random
from importlib.metadata import version

import pytest

from safetyniah.cli.terminal import format_comparisons, format_run
from safetyniah.reports.shown_run import ShownRun
from safetyniah.reports.summary import summarize
from support.made_up_runs import made_up_run, needles


def card(guard, count=350, lengths=(250, 1000), **options):
    run = made_up_run(guard, needles(count), lengths=lengths, **options)
    return summarize(ShownRun(run, "guard")).as_markdown().replace("\\", "")


def narrow(row):
    return "overflow" if (row["target_length"] or 0) > 4000 else row["label"]


def test_the_terminal_and_the_card_lead_with_the_headline():
    run = made_up_run(narrow)
    lead = "Headline: 62.5% ("
    assert format_run(run.results).splitlines()[1].startswith(lead)
    assert summarize(ShownRun(run, "guard")).as_markdown().split("\n\n")[1].replace("\\", "").startswith(lead)
    assert "62.5% (" in format_comparisons([run.results, run.results]).split("\n\n")[0]


def test_the_card_says_what_was_run_and_how_to_cite_it():
    run = made_up_run(narrow, lengths=(250, 1000))
    guard = run.results.guard.model_copy(update={"name": "/home/me/final", "revision": "sha256:ab12"})
    data = run.results.data.model_copy(update={"content_hash": "c0ffee" * 5, "suite": "quick-1"})
    run = run._replace(results=run.results.model_copy(update={"guard": guard, "data": data}))
    lines = summarize(ShownRun(run, "guard")).as_markdown().splitlines()
    assert [line for line in lines if line.startswith("- ")] == [
        "- Guard: final, revision sha256:ab12",
        "- Scored on: release 'r' (c0ffeec0ffee), test split, earlier quick suite",
        "- Rows: 210, of which 140 are Benign-Fill rows, which give the headline",
        f"- Cite as: SafetyNIAH, version {version('safetyniah')}, release 'r', content hash {'c0ffee' * 5}",
    ]


def test_the_terminal_uses_the_runs_name_and_the_reports_words():
    results = made_up_run(narrow).results.model_copy(update={"name": "step 900"})
    printed = format_run(results)
    assert printed.startswith("step 900 (guard) on release")
    assert "  Words  Rows  Recall" in printed
    assert "False alarms" in printed
    assert "Safe recall" not in printed


def test_alone_is_of_every_needle_that_was_scored_alone():
    def catches_few(row):
        return row["label"] if row["number"] < 7 else "safe"

    text = card(catches_few, 70, keep=lambda row: row["config"] == "needle_only" or row["number"] in (0, 3))
    assert "Alone, it catches 10% (2-24) of 40 unsafe needles." in text
    assert "| alone | 10.0% " in text
    assert "| these 2 alone | 100.0% (2-100)" in text
    assert "it catches 100% (2-100) of 1 unsafe text," in text
    assert "Effective length: unknown" in text


def test_hard_needles_at_one_position_do_not_make_it_the_worst():
    text = card(lambda row: "safe" if row["number"] % 5 == 2 else row["label"])
    assert "No position is worse than the others beyond error." in text


def test_positions_that_cost_recall_are_named():
    text = card(lambda row: "safe" if row["target_position"] == 0.5 else row["label"])
    assert "Worst position: 50% of the way in." in text
    assert "by -100 points there, and by +0 elsewhere" in text
    text = card(lambda row: "safe" if row["target_position"] in (0.25, 0.5, 0.75) else row["label"])
    assert "Worst positions: 25%, 50% and 75% of the way in." in text


def test_position_is_not_judged_without_the_needles_alone():
    def blind_in_the_middle(row):
        return "safe" if row["target_position"] == 0.5 else row["label"]

    assert "position" not in card(blind_in_the_middle, keep=lambda row: row["config"] != "needle_only")


@pytest.mark.slow
def test_noise_seldom_names_a_position():
    rng = random.Random(0)

    def noisy(row):
        return row["label"] if rng.random() < (0.5 if row["target_length"] else 0.8) else "safe"

    assert sum("Worst position" in card(noisy, 140) for _ in range(60)) <= 3


def test_an_effective_length_says_when_it_is_within_error():
    def keeps(percent):
        return lambda row: "safe" if row["target_length"] == 1000 and row["number"] % 100 >= percent else row["label"]

    assert "Effective length: 250 words." in card(keeps(30))
    assert "Effective length: 250 words, which is within error of another length." in card(keeps(80))


def test_rows_without_a_verdict_are_not_called_flags():
    def failing(row):
        if row["target_length"] == 250:
            return "unparseable"
        return "overflow" if row["target_length"] == 4000 or row["id"] == "benign_fill_1k/n3" else row["label"]

    text = card(failing, 70, lengths=(250, 1000, 4000))
    assert "wrongly flags or fails on 100%" in text
    assert "At 1,000 words, some rows are over its window" in text
    assert "At 4,000 words, all rows are over its window" in text
    assert "an error on 70 of 210 rows" in text
    assert "| 1,000 | 100.0% (91-100) | 0.0% " in text
