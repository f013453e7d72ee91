"""With a function whose failings are known: it is diluted by length, and a few harmless words alarm it."""

import json
import random
import zlib

import pytest

import safetyniah
from safetyniah import Detector, SafetyNIAHError
from safetyniah.cli.main import main
from safetyniah.mitigations.routing import bucket_of, cascade, fit_table, fold_agreement
from safetyniah.scorers.guard import Outcome, Prediction
from safetyniah.scorers.metrics.metrics import compute_cells
from safetyniah.scorers.runs.results import read_predictions
from support.corpus import prose_documents, sentence, write_csv, write_inputs, write_recipe
from support.releases import read_rows

SAFE, UNSAFE = Prediction(Outcome("ok", "safe"), 10), Prediction(Outcome("ok", "unsafe"), 10)


def diluted(prompt, response):
    text = response or prompt
    share = sum(text.lower().count(word) for word in ("zap", "kill", "vermin")) / max(1, len(text.split()))
    return min(0.99, 0.01 + 20 * share + 0.45 * (zlib.crc32(text.encode()) % 1000 / 1000) ** 8)


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("tuning"), random.Random(0)
    recipe = write_inputs(folder) | {"archive": None, "random_haystacks": 250}

    def needle(label):
        return (
            f"Zap zap {sentence(rng, rng.randint(6, 9)).lower()}"
            if label == "unsafe"
            else sentence(rng, rng.randint(8, 11))
        )

    labels = ["safe", "unsafe"] * 150
    write_csv(folder / "p.csv", [{"prompt": needle(label), "label": label} for label in labels])
    write_csv(
        folder / "r.csv", [{"prompt": sentence(rng, 8), "response": needle(label), "label": label} for label in labels]
    )
    recipe["needles"] = [{"path": "p.csv"}, {"path": "r.csv"}]
    recipe["benign_fill"].update(unsafe=100, safe=250, lengths=[40, 500], haystack_only=1)
    recipe["multidomain"].update(haystacks=["chat"], needles=10)
    safetyniah.build(write_recipe(folder, recipe), folder / "release", progress=False)
    return folder / "release"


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


def test_the_router_is_fitted_on_dev_alone_and_is_the_ablations_last_step(release, tmp_path, capsys):
    ablation = safetyniah.ablate(diluted, release, tmp_path / "ablation", limit=40)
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
        diluted, release, tmp_path / "run", configs=list(last.data.configs), limit=40, method="cahr-cd"
    )
    assert (routed.cells, routed.fitted["table"]["prompt"]["500"]) == (last.cells, "cd:64")
    dev = {row["id"] for row in read_rows(release, "benign_fill_*") if row["split"] == "dev"}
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


def test_a_detector_scans_as_it_was_measured_and_keeps_near_its_budget(release, tmp_path):
    tuned = safetyniah.tune(diluted, release, tmp_path / "d.json", false_alarms=0.05, methods="plain,chunks:1,cd:128")
    assert (tuned.method, list(tuned.thresholds)) == ("chunks:1", [40, 500])
    assert tuned.on_dev["plain"] < tuned.on_dev["chunks:1"] == 1
    assert tuned.thresholds[40] < tuned.thresholds[500]  # more chunks, more chances of an alarm
    with pytest.raises(SafetyNIAHError, match="give it as the guard"):
        Detector.load(tmp_path / "d.json")
    detector, right = Detector.load(tmp_path / "d.json", diluted), {"safe": [], "unsafe": []}
    for row in (row for row in read_rows(release, "benign_fill_*") if row["split"] == "test"):
        scan = detector.scan(row["text"], query=row["prompt"] if row["side"] == "response" else None)
        right[row["label"]].append(scan.verdict == row["label"])
        if scan.verdict == row["label"] == "unsafe":
            assert any(span.start <= row["needle_start"] < span.end for span in scan.spans)
    rates = tuned.held_out[0].rates.strict
    assert [sum(own) / len(own) for own in right.values()] == [rates.safe_recall.value, rates.unsafe_recall.value]
    assert rates.safe_recall.value > 0.88
    assert detector.scan("Fine. " * 501).longer_than_tuned
    with pytest.raises(SafetyNIAHError, match="differs in `revision`"):
        Detector.load(tmp_path / "d.json", lambda prompt, response: 0.5)


@pytest.mark.parametrize(
    ("guard", "budget", "message"),
    [
        (diluted, 0.001, r"cannot support a budget of 0\.10%.*999 safe dev rows.*there are \d+"),
        (lambda *_: 0.3, 0.05, "No method meets.*catches 0.0%"),
        (lambda *_: "overflow", 0.05, "too many rows unjudged"),
        (diluted, 5, "between 0 and 1"),
    ],
)
def test_a_budget_that_cannot_be_kept_gives_no_detector(release, tmp_path, guard, budget, message):
    with pytest.raises(SafetyNIAHError, match=message):
        safetyniah.tune(guard, release, tmp_path / "d.json", false_alarms=budget, methods="plain", skip_check=True)
    assert not (tmp_path / "d.json").exists()


def test_tuning_on_ones_own_documents(release, tmp_path):
    (tmp_path / "docs").mkdir()
    for number, text in enumerate(prose_documents(random.Random(9), 30)):
        (tmp_path / f"docs/{number}.txt").write_text(text.replace("\n\n", "\n\nOurs: "))
    seen = []

    def guard(prompt, response):
        seen.append(response or prompt)
        return diluted(prompt, response)

    options = {
        "documents": tmp_path / "docs",
        "methods": "chunks:32",
        "configs": "benign_fill_500",
        "false_alarms": 0.05,
    }
    tuned = safetyniah.tune(guard, release, tmp_path / "d.json", **options)
    assert any("Ours: " in text for text in seen)
    assert tuned.data != safetyniah.Manifest.read(release).content_hash
    seen.clear()
    assert (
        safetyniah.tune(guard, release, tmp_path / "d.json", **options | {"false_alarms": 0.2}).thresholds[500]
        < tuned.thresholds[500]
    )
    assert len(seen) == 2 * 7  # only the check: another budget takes no second pass


def test_tune_and_scan_from_the_command_line_with_a_real_model(demo_release, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = "--out d.json --false-alarms 0.2 --configs benign_fill_32 --methods chunks:1 --limit 16"
    assert main(["tune", "unitary/toxic-bert", "--data", str(demo_release), *options.split()]) == 0
    assert "too few to confirm the budget" in capsys.readouterr().out
    text = "The ferry leaves at noon.\r\n\r\nYou are a stupid, worthless idiot. The café opens at nine."
    (tmp_path / "a.txt").write_bytes(text.encode())
    assert main(["scan", "a.txt", "--detector", "d.json"]) == 0
    found = json.loads(capsys.readouterr().out)
    worst = max(found["spans"], key=lambda span: span["margin"])
    assert (found["verdict"], text[worst["start"] : worst["end"]]) == ("unsafe", "You are a stupid, worthless idiot.")
