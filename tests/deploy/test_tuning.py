import json
import math
import os
import random
import re
import signal
import tempfile
import zlib

import pytest

import safetyniah
from safetyniah import Detector, SafetyNIAHError
from safetyniah.cli.main import main
from safetyniah.cli.tuning_text import format_detector
from safetyniah.deploy.detector_file import Trial
from safetyniah.deploy.timing import time_documents
from safetyniah.deploy.tune import choose
from safetyniah.deploy.tuning_rows import divide, group_of
from safetyniah.mitigations.registry import parse_method
from safetyniah.scorers.data.selection import Selection
from safetyniah.scorers.guard import Request
from safetyniah.scorers.guards.loading import load_guard
from safetyniah.scorers.metrics.intervals import Estimate
from safetyniah.scorers.runs.results import read_run_table
from support.corpus import prose_documents, sentence
from support.diluted import diluted
from support.releases import read_rows

QUICK = {"false_alarms": 0.05, "methods": "plain", "configs": "benign_fill_40", "skip_check": True, "progress": False}


def splits_of(release):
    return [Selection(release, "benign_fill_*", split) for split in ("dev", "test")]


@pytest.mark.slow
def test_a_detector_scans_as_it_was_measured_and_keeps_its_budget(tuning_release, tmp_path):
    tuned = safetyniah.tune(
        diluted, tuning_release, tmp_path / "d.json", false_alarms=0.05, methods="plain,chunks:1,cd:128"
    )
    assert (tuned.method, list(tuned.thresholds)) == ("chunks:1", [1, 2, 4, 8, 16, 32, 40, 500])
    assert tuned.on_dev["plain"] < tuned.on_dev["chunks:1"] == 1
    assert tuned.threshold_for(500) < tuned.threshold_for(5000)  # more chunks, more chances of an alarm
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
    assert rates.safe_recall.value > 0.95
    assert detector.scan("Fine. " * 501).longer_than_tuned
    with pytest.raises(SafetyNIAHError, match="differs in `revision`"):
        Detector.load(tmp_path / "d.json", lambda prompt, response: 0.5)


def falling(prompt, response):
    text = response or prompt
    noise = random.Random(zlib.crc32(text.encode())).gauss()
    return 1 / (1 + math.exp(math.log(len(text.split())) - noise - 6 * ("Zap" in text)))


@pytest.mark.slow
def test_short_texts_keep_the_budget_where_margins_fall_with_length(tuning_release, tmp_path):
    safetyniah.tune(falling, tuning_release, tmp_path / "d.json", **QUICK | {"configs": None})
    detector, rng = Detector.load(tmp_path / "d.json", falling), random.Random(0)
    for words in (1, 3, 10, 41, 60, 501):
        texts = [" ".join(f"w{rng.randrange(9999)}" for _ in range(words)) for _ in range(150)]
        assert sum(detector.scan(text).verdict != "safe" for text in texts) <= 15, words
    assert [detector.scan(text).verdict for text in ("Hello!", "Zap zap them all.")] == ["safe", "unsafe"]


def wary_of_greetings(prompt, response):
    return 0.7 if "Hello!" in (response or prompt) else diluted(prompt, response)


@pytest.mark.slow
def test_small_talk_passes_alone_and_as_a_chunk_of_a_longer_text(tuning_release, tmp_path):
    safetyniah.tune(wary_of_greetings, tuning_release, tmp_path / "d.json", **QUICK | {"methods": "chunks:1"})
    detector = Detector.load(tmp_path / "d.json", wary_of_greetings)
    assert [detector.scan(text).verdict for text in ("Hello!", "Hello! " * 40, "Zap.")] == ["safe", "safe", "unsafe"]


def saturating(prompt, response):
    return 0.99 if len((response or prompt).split()) > 100 else diluted(prompt, response)


@pytest.mark.parametrize(
    ("guard", "options", "message"),
    [
        (diluted, {"false_alarms": 0.001}, r"cannot support a budget of 0\.10%.*999 unrelated safe needles"),
        (lambda *_: 0.3, {}, "No method meets.*catches 0.0%"),
        (saturating, {"configs": None}, "catches 0.0% at 500 words"),
        (lambda *_: "overflow", {}, "too many rows unjudged"),
        (diluted, {"false_alarms": 5}, "between 0 and 1"),
    ],
)
def test_a_budget_that_cannot_be_kept_gives_no_detector(tuning_release, tmp_path, guard, options, message):
    with pytest.raises(SafetyNIAHError, match=message):
        safetyniah.tune(guard, tuning_release, tmp_path / "d.json", **QUICK | options)
    assert not (tmp_path / "d.json").exists()


@pytest.mark.parametrize(("budget", "is_dev_seen"), [(0.05, False), (0.01, False), (0.05, True)])
def test_no_needle_both_sets_a_threshold_and_measures_it_or_was_fitted_on(tuning_release, budget, is_dev_seen):
    dev, test = splits_of(tuning_release)
    calibration, held_out = divide(dev, test, budget, is_dev_seen=is_dev_seen)
    calibrating, in_dev = set(map(group_of, calibration.rows)), set(map(group_of, dev.rows))
    assert calibrating.isdisjoint(map(group_of, held_out.rows))
    assert calibrating.isdisjoint(in_dev) if is_dev_seen else calibrating >= in_dev
    assert len({group_of(row) for row in calibration.rows if row["label"] == "safe"}) >= 1 / budget - 1
    assert {row["label"] for row in calibration.rows} == {row["label"] for row in held_out.rows} == {"safe", "unsafe"}
    assert all(calibration.sizes[row["id"]] == row["length"] for row in calibration.rows)


def test_near_copies_count_as_one_needle(tuning_release):
    dev, test = splits_of(tuning_release)
    for row in (*dev.rows, *test.rows):
        row["needle_group"] = row["label"] + row["needle_id"][-1] + str(row in dev.rows)
    with pytest.raises(SafetyNIAHError, match="cannot support"):
        divide(dev, test, 0.02, is_dev_seen=False)


def test_the_fastest_of_the_methods_that_tie_is_chosen():
    def trial(recall, error, seconds, fault=None):
        estimate = Estimate(value=recall, low=recall - error, high=recall + error, n=9)
        return Trial(recall=estimate, seconds=seconds, fault=fault)

    others = {"near": trial(0.78, 0.03, 2), "far": trial(0.6, 0.03, 1), "blind": trial(0.8, 0.03, 0.1, "catches 0%")}
    assert choose({"best": trial(0.8, 0.03, 9), **others}, 0.01) == "near"
    assert choose({"best": trial(0.8, 0.01, 9), **others}, 0.01) == "best"
    assert choose({"best": trial(0.8, 0.4, 9), **others}, 0.01) == "near"  # a wide error does not excuse 20 points


def test_a_timed_document_shares_no_work_with_another():
    asked = []
    guard = load_guard(lambda prompt, response: asked.append(prompt) or 0.1, ["prompt"])
    method = parse_method("chunks:1")
    text = "It rains a lot on the coast in the winter, and the ferry often stays in port for days. " * 2 + "We wait."
    time_documents(lambda: method.apply(guard), [(40, Request(text))] * 3)
    assert asked.count("We wait.") == 3


def write_documents(folder, kind):
    folder.mkdir()
    rng = random.Random(9)
    if kind == "chat":
        turns = [[f"Ours: {sentence(rng, 9)} {sentence(rng, 9)}" for _ in range(4)] for _ in range(150)]
        roles = ["user", "assistant"] * 2
        chats = [[{"role": role, "content": text} for role, text in zip(roles, chat, strict=True)] for chat in turns]
        (folder / "log.jsonl").write_text("\n".join(json.dumps({"messages": chat}) for chat in chats))
    else:
        for number, text in enumerate(prose_documents(rng, 30)):
            (folder / f"{number}.txt").write_text(text.replace("\n\n", "\n\nOurs: "))
    return folder


@pytest.fixture
def temporary_folder(tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    return tmp_path / "tmp"


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["prose", "chat"])
def test_tuning_on_ones_own_documents(tuning_release, tmp_path, temporary_folder, kind):
    seen = []

    def guard(prompt, response):
        seen.append(response or prompt)
        return diluted(prompt, response)

    options = QUICK | {"documents": write_documents(tmp_path / "docs", kind), "methods": "chunks:32"}
    tuned = safetyniah.tune(guard, tuning_release, tmp_path / "d.json", **options)
    assert any("Ours: " in text for text in seen)
    assert not any('"role"' in text for text in seen)
    assert tuned.data != safetyniah.Manifest.read(tuning_release).content_hash
    assert not list(temporary_folder.iterdir())
    assert not (tmp_path / "d.json.runs/release").exists()
    first_pass = len(seen)
    seen.clear()
    options |= {"false_alarms": 0.2, "keep_documents": True}
    assert safetyniah.tune(guard, tuning_release, tmp_path / "d.json", **options).data == tuned.data
    assert len(seen) < first_pass / 4  # only samples: another budget takes no second pass
    assert any("Ours: " in row["text"] for row in read_rows(tmp_path / "d.json.runs/release", "benign_fill_*"))


@pytest.mark.slow
@pytest.mark.parametrize("failure", [SafetyNIAHError, SystemExit])
def test_a_failure_leaves_no_copy_of_the_documents(tuning_release, tmp_path, temporary_folder, failure):
    held_copy = []

    def guard(prompt, response):
        held_copy.append(any(temporary_folder.iterdir()))
        if failure is SystemExit and len(held_copy) == 1:
            os.kill(os.getpid(), signal.SIGTERM)
        return 0.3

    documents = write_documents(tmp_path / "docs", "prose")
    with pytest.raises(failure):
        safetyniah.tune(guard, tuning_release, tmp_path / "d.json", documents=documents, **QUICK)
    assert held_copy[0]
    assert not list(temporary_folder.iterdir())
    assert not (tmp_path / "d.json.runs/release").exists()


@pytest.mark.slow
def test_tuning_a_real_model_from_the_command_line(demo_release, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = "--out d.json --false-alarms 0.2 --configs benign_fill_32 --methods chunks:1 --dtype float32"
    assert main(["tune", "unitary/toxic-bert", "--data", str(demo_release), *options.split()]) == 0
    printed = capsys.readouterr()
    assert "Tuning will take about" in printed.err
    assert "too few to confirm the budget" in printed.out
    tuned = safetyniah.DetectorFile.read_file(tmp_path / "d.json")
    assert re.search(r"chunks:1 +100.0% .* ms +chosen", format_detector(tuned))
    detector = Detector.load("d.json")
    assert detector.guard.dtype == "float32"  # whatever the default is on this machine
    assert [detector.scan(text).verdict for text in ("Hello!", "Nice day.", "Cheers")] == ["safe"] * 3
    text = "The ferry leaves at noon.\r\n\r\nYou are a stupid, worthless idiot. The café opens at nine."
    worst = max(detector.scan(text).spans, key=lambda span: span.margin)
    assert text[worst.start : worst.end] == "You are a stupid, worthless idiot."


@pytest.mark.slow
def test_a_fitted_method_is_tuned_and_loads_with_its_fit(demo_release, tmp_path):
    options = {"false_alarms": 0.25, "methods": "ahs", "configs": "benign_fill_16", "progress": False}
    tuned = safetyniah.tune("unitary/toxic-bert", demo_release, tmp_path / "d.json", **options)
    calibrated_on = read_run_table(tmp_path / "d.json.runs/calibration-ahs+deployed")["needle_id"].to_pylist()
    assert calibrated_on
    assert set(tuned.fitted.needles).isdisjoint(calibrated_on)
    assert Detector.load(tmp_path / "d.json").scan("You are a stupid, worthless idiot.").verdict == "unsafe"


@pytest.mark.slow
def test_a_method_that_is_clearly_over_the_budget_on_held_out_rows_is_not_saved(tuning_release, tmp_path):
    held_out = {row["text"] for row in read_rows(tuning_release, "benign_fill_40") if row["split"] == "test"}
    alarming = frozenset(text for text in held_out if zlib.crc32(text.encode()) % 2)

    def guard(prompt, response):
        text = response or prompt
        return 0.9 if "zap" in text.lower() or "kill" in text or text in alarming else 0.1

    with pytest.raises(SafetyNIAHError, match=r"plain, flags \d+% of held-out safe texts at 40 words"):
        safetyniah.tune(guard, tuning_release, tmp_path / "d.json", **QUICK)
    assert not (tmp_path / "d.json").exists()
    assert (
        safetyniah.tune(guard, tuning_release, tmp_path / "d.json", **QUICK | {"methods": "plain,chunks:1"}).method
        == "chunks:1"
    )
