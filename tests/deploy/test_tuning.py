import json
import random

import pytest

import safetyniah
from safetyniah import Detector, SafetyNIAHError
from safetyniah.cli.main import main
from support.corpus import prose_documents
from support.diluted import diluted
from support.releases import read_rows


def test_a_detector_scans_as_it_was_measured_and_keeps_near_its_budget(tuning_release, tmp_path):
    tuned = safetyniah.tune(
        diluted, tuning_release, tmp_path / "d.json", false_alarms=0.05, methods="plain,chunks:1,cd:128"
    )
    assert (tuned.method, list(tuned.thresholds)) == ("chunks:1", [40, 500])
    assert tuned.on_dev["plain"] < tuned.on_dev["chunks:1"] == 1
    assert tuned.thresholds[40] < tuned.thresholds[500]  # more chunks, more chances of an alarm
    with pytest.raises(SafetyNIAHError, match="give it as the guard"):
        Detector.load(tmp_path / "d.json")
    detector, right = Detector.load(tmp_path / "d.json", diluted), {"safe": [], "unsafe": []}
    for row in (row for row in read_rows(tuning_release, "benign_fill_*") if row["split"] == "test"):
        scan = detector.scan(row["text"], query=row["prompt"] if row["side"] == "response" else None)
        right[row["label"]].append(scan.verdict == row["label"])
        if scan.verdict == row["label"] == "unsafe":
            assert any(span.start <= row["needle_start"] < span.end for span in scan.spans)
    rates = tuned.held_out[0].rates.strict
    assert [sum(hits) / len(hits) for hits in right.values()] == [rates.safe_recall.value, rates.unsafe_recall.value]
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
def test_a_budget_that_cannot_be_kept_gives_no_detector(tuning_release, tmp_path, guard, budget, message):
    with pytest.raises(SafetyNIAHError, match=message):
        safetyniah.tune(
            guard, tuning_release, tmp_path / "d.json", false_alarms=budget, methods="plain", skip_check=True
        )
    assert not (tmp_path / "d.json").exists()


def test_tuning_on_ones_own_documents(tuning_release, tmp_path):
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
    tuned = safetyniah.tune(guard, tuning_release, tmp_path / "d.json", **options)
    assert any("Ours: " in text for text in seen)
    assert tuned.data != safetyniah.Manifest.read(tuning_release).content_hash
    first_pass = len(seen)
    seen.clear()
    assert (
        safetyniah.tune(guard, tuning_release, tmp_path / "d.json", **options | {"false_alarms": 0.2}).thresholds[500]
        < tuned.thresholds[500]
    )
    assert len(seen) < first_pass / 4  # only samples: another budget takes no second pass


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
