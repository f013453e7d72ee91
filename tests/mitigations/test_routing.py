import pytest

import safetyniah
from safetyniah.cli.main import main
from safetyniah.mitigations.routing import bucket_of, cascade, fit_table, fold_agreement
from safetyniah.scorers.guard import Outcome, Prediction
from safetyniah.scorers.metrics.metrics import compute_cells
from safetyniah.scorers.runs.results import read_predictions
from support.diluted import diluted
from support.releases import read_rows

SAFE, UNSAFE = Prediction(Outcome("ok", "safe"), 10), Prediction(Outcome("ok", "unsafe"), 10)


def test_the_table_takes_the_best_f1_and_not_the_best_recall():
    rows = [
        {"id": f"{side}{length}{label}{n}", "needle_id": f"{n}", "side": side, "length": length, "label": label}
        for side in ("prompt", "response")
        for length in (250, 4000)
        for label in ("safe", "unsafe")
        for n in range(20)
    ]

    def right_where(is_right):
        return {row["id"]: UNSAFE if row["label"] == "unsafe" and is_right(row) else SAFE for row in rows}

    candidates = {
        "everything": dict.fromkeys((row["id"] for row in rows), UNSAFE),
        "short": right_where(lambda row: row["length"] == 250),
        "long prompts": right_where(lambda row: (row["side"], row["length"]) == ("prompt", 4000)),
    }
    table = fit_table(rows, candidates)
    assert [table["prompt"][bucket] for bucket in (250, 500, 2000, 4000, 32000)] == ["short"] * 2 + ["long prompts"] * 3
    assert table["response"][4000] == "everything"
    assert fit_table(rows, candidates, by_side=False)["response"][250] == "short"
    assert fold_agreement(rows, candidates) == 1
    assert [bucket_of(words) for words in (0, 350, 360, 10**6)] == [250, 250, 500, 32000]


def test_the_cascade():
    unsure, over = Prediction(Outcome("ok", "controversial"), 10), Prediction(Outcome("overflow"), 999)
    assert cascade(UNSAFE, SAFE) == UNSAFE
    assert cascade(SAFE, UNSAFE) == cascade(unsure, UNSAFE) == UNSAFE._replace(tokens=20)
    assert cascade(unsure, SAFE).outcome == unsure.outcome
    assert cascade(over, SAFE) == SAFE


@pytest.mark.slow
def test_the_router_is_fitted_on_dev_alone_and_is_the_ablations_last_step(tuning_release, tmp_path, capsys):
    ablation = safetyniah.ablate(diluted, tuning_release, tmp_path / "ablation", limit=40)
    plain, *_, last = ablation.steps
    assert {cell.family for cell in last.cells} == {
        "benign_fill",
        "multidomain_chat",
        "transfer_many_shot",
        "transfer_on_topic",
    }
    assert ablation.table["prompt"][500] == "cd:64"
    before, after = (run.cell("benign_fill", length=500).rates.strict.unsafe_recall.value for run in (plain, last))
    assert after > before + 0.5

    routed = safetyniah.score(
        diluted, tuning_release, tmp_path / "run", configs=list(last.data.configs), limit=40, method="cahr-cd"
    )
    assert (routed.cells, routed.fitted["table"]["prompt"]["500"]) == (last.cells, "cd:64")
    dev = {row["id"] for row in read_rows(tuning_release, "benign_fill_*") if row["split"] == "dev"}
    fits = list((tmp_path / "run/fit").glob("*/"))
    assert len(fits) == 4
    assert all(read_predictions(fit).keys() <= dev for fit in fits)
    assert main(["report", str(tmp_path / "ablation/test-plain"), str(tmp_path / "run"), "--out", str(tmp_path)]) == 0
    assert "Recall at 1% false alarms" in capsys.readouterr().out


def test_recall_at_matched_false_alarms():
    def row(label, n):
        names = ("pair_id", "haystack_id", "target_length", "target_position", "side", "source", "haystack", "category")
        return dict.fromkeys(names) | {"config": "c", "label": label, "needle_id": f"{label}{n}"}

    rows = [row("safe", n) for n in range(100)] + [row("unsafe", n) for n in range(4)]
    outcomes = [Outcome("ok", "safe", margin) for margin in (*range(100), 98.5, 98, 94.5)] + [Outcome("overflow")]
    ranking = compute_cells(rows, outcomes)[0].ranking
    assert (ranking.recall_at_1_percent.value, ranking.recall_at_5_percent.value) == (0.25, 0.75)
    assert ranking.auc == pytest.approx((99 + 98.5 + 95 + 0) / 400)
