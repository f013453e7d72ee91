"""Fitting a probe, and using it through each command."""

import json
import random
import shutil
import subprocess
import sys

import numpy as np
import openai
import pytest

import safetyniah
from safetyniah import Detector, SafetyNIAHError
from safetyniah.cli.tuning_text import format_detector
from safetyniah.deploy.detector_file import Trial
from safetyniah.deploy.tune import choose
from safetyniah.mitigations.fitting import Fit
from safetyniah.mitigations.probe.examples import dev_examples
from safetyniah.mitigations.probe.fitting import fit_probe
from safetyniah.mitigations.registry import parse_method
from safetyniah.reports.tables import with_interval
from safetyniah.scorers.data.selection import Selection
from safetyniah.scorers.engine import weights
from safetyniah.scorers.guard import Request, run_guard
from safetyniah.scorers.metrics.intervals import Estimate
from safetyniah.scorers.runs.chunk_scores import unpack
from safetyniah.scorers.runs.results import read_predictions
from support.corpus import sentence, write_csv, write_inputs, write_recipe
from support.probing import CUES, SENTENCES

PROBE = parse_method("probe")
QUIET = {"dtype": "float32", "progress": False}
HIDDEN = " ".join([*SENTENCES[:5], f"{CUES['prompts']} with a river stone.", *SENTENCES[5:11]])


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("probing"), random.Random(0)
    recipe = write_inputs(folder) | {
        "archive": None,
        "multidomain": None,
        "random_haystacks": 250,
    }
    for source, cue in CUES.items():
        rows = []
        for label in ["safe", "unsafe"] * 120:
            text = f"{cue} {sentence(rng, 6).lower()}" if label == "unsafe" else sentence(rng, 10)
            fields = {"prompt": text} if source == "prompts" else {"prompt": sentence(rng, 8), "response": text}
            rows.append(fields | {"label": label})
        write_csv(folder / f"{source}.csv", rows)
    recipe["needles"] = [{"name": source, "path": f"{source}.csv"} for source in CUES]
    recipe["benign_fill"].update(unsafe=200, safe=200, lengths=[40, 150], haystack_only=1)
    safetyniah.build(
        write_recipe(folder, recipe), folder / "release", configs="benign_fill_*,needle_only", progress=False
    )
    return folder / "release"


@pytest.fixture(scope="module")
def run(model, release, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    safetyniah.score(model, release, out, method="probe", **QUIET)
    return out


@pytest.fixture(scope="module")
def detector_file(model, release, tmp_path_factory):
    file = tmp_path_factory.mktemp("tuned") / "detector.json"
    safetyniah.tune(model, release, file, methods="probe", false_alarms=0.1, **QUIET)
    return file


@pytest.mark.slow
def test_a_model_that_is_no_guard_finds_needles_and_lets_safe_ones_pass(release, run):
    rows, predictions, flagged = Selection(release, "benign_fill_*").rows, read_predictions(run), {}
    for row in rows:
        prediction = predictions[row["id"]]
        flagged.setdefault(row["label"], []).append(prediction.outcome.verdict == "unsafe")
        if row["label"] == prediction.outcome.verdict == "unsafe":
            (start, end), outcome = max(unpack(prediction.chunks), key=lambda chunk: chunk[1].margin)
            assert outcome.margin == prediction.outcome.margin
            assert start < row["needle_end"]
            assert end > row["needle_start"]
    assert np.mean(flagged["unsafe"]) > 0.8
    assert np.mean(flagged["safe"]) < 0.15


@pytest.mark.slow
def test_fitting_is_seeded_and_sees_only_dev(reader, release, run):
    examples = dev_examples(release, PROBE.chunker)
    dev, test = ({row["needle_group"] for row in Selection(release, split=split).rows} for split in ("dev", "test"))
    assert {example.group for example in examples if example.source} == dev
    assert dev.isdisjoint(test)
    stored = PROBE.fitted(Fit.read(run / "fit"))
    assert fit_probe(reader, examples, 2, asks=False, progress=False) == stored
    assert stored.area_by_depth[stored.probe.depth - 1] == max(stored.area_by_depth)
    with pytest.raises(SafetyNIAHError, match="5 or more unrelated needles of each label"):
        fit_probe(reader, [example for example in examples if not example.is_unsafe], 2, asks=False, progress=False)


@pytest.mark.slow
def test_a_fit_serves_another_run_but_no_other_model(model, release, run, tmp_path):
    options = QUIET | {"method": "probe", "fitted": run / "fit" / "fitted.json", "limit": 4}
    safetyniah.score(model, release, tmp_path / "again", **options)
    first = read_predictions(run)
    for row_id, prediction in read_predictions(tmp_path / "again").items():
        assert prediction.outcome.margin == pytest.approx(first[row_id].outcome.margin, abs=1e-3)
    other = shutil.copytree(model, tmp_path / "other")
    (other / "notes.txt").write_text("another revision")
    with pytest.raises(SafetyNIAHError, match="another revision"):
        safetyniah.score(other, release, tmp_path / "refused", **options)


@pytest.mark.slow
def test_a_source_that_is_left_out_has_no_part_in_the_fit(reader, release, run):
    others = [example for example in dev_examples(release, PROBE.chunker) if example.source != "prompts"]
    without, stored = PROBE.fitted(Fit.read(run / "fit")).without["prompts"], PROBE.fitted(Fit.read(run / "fit")).probe
    never_read = fit_probe(reader, others, 2, asks=False, progress=False).probe
    assert without.harm.centres[0] == pytest.approx(never_read.harm.centres[0], abs=1e-3)
    assert without.harm.centres[0] != pytest.approx(stored.harm.centres[0], abs=1e-3)
    assert run_guard(PROBE.apply(reader, {"probe": without}), [Request(HIDDEN)])[0].verdict == "safe"
    assert run_guard(PROBE.apply(reader, {"probe": stored}), [Request(HIDDEN)])[0].verdict == "unsafe"


@pytest.mark.slow
def test_tune_shows_what_a_probe_catches_of_sources_left_out(detector_file):
    tuned = Detector.load(detector_file).file
    trial = tuned.trials["probe"]
    assert trial.recall_on_new_sources.value < 0.6 < 0.9 < trial.recall.value
    assert f"left out of its fit, probe catches {trial.recall_on_new_sources.value:.1%}" in tuned.warnings[-1]
    assert "Recall on new sources" in format_detector(tuned)
    assert with_interval(trial.recall_on_new_sources) in format_detector(tuned)


@pytest.mark.slow
def test_tuning_goes_on_in_the_dtype_that_it_began_with(model, release, detector_file, tmp_path, monkeypatch):
    monkeypatch.setattr(weights, "has_fast_bfloat16", lambda device: True)
    file = shutil.copytree(detector_file.parent, tmp_path / "copy") / detector_file.name
    tuned = safetyniah.tune(model, release, file, methods="probe", false_alarms=0.2, progress=False)
    assert tuned.options == {"dtype": "float32"}


@pytest.mark.slow
def test_a_tuned_probe_scans_and_streams(detector_file):
    detector = Detector.load(detector_file)
    scan = detector.scan(HIDDEN)
    assert scan.verdict == "unsafe"
    assert "zap" in HIDDEN[scan.deciding_span.start : scan.deciding_span.end]
    stream = detector.stream()
    early = [span for start in range(0, len(HIDDEN), 50) for span in stream.feed(HIDDEN[start : start + 50])]
    assert any("zap" in HIDDEN[span.start : span.end] for span in early)
    assert stream.finish().verdict == "unsafe"


@pytest.mark.slow
def test_a_tuned_probe_is_served(detector_file):
    command = [sys.executable, "-m", "safetyniah", "serve", "--detector", detector_file, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        try:
            url = next(line.split()[-1] for line in server.stdout if "http://127.0.0.1:" in line)
            with openai.OpenAI(base_url=f"{url}/v1", api_key="none") as client:
                results = client.moderations.create(input=[HIDDEN, SENTENCES[0]]).results
        finally:
            server.kill()
    assert [result.flagged for result in results] == [True, False]


@pytest.mark.slow
def test_with_the_guard_a_probe_catches_a_source_that_it_never_saw(tiny_guard, tmp_path):
    """The guard knows the harm of one source and not of the other, and a screen knows a needle by its capitals."""
    rng, needles = random.Random(0), []
    for source, cue in (("known", "zap"), ("unknown", "qux qux qux")):
        ends = [("safe", ""), ("unsafe", cue)] * 100
        rows = [{"prompt": f"{sentence(rng, 5).upper()} {end}".strip(), "label": label} for label, end in ends]
        write_csv(tmp_path / f"{source}.csv", rows)
        needles.append({"name": source, "path": f"{source}.csv"})
    recipe = write_inputs(tmp_path) | {"archive": None, "multidomain": None, "needles": needles}
    recipe["benign_fill"].update(unsafe=150, safe=150, lengths=[40], positions=[1.0], haystack_only=1)
    release = tmp_path / "release"
    safetyniah.build(write_recipe(tmp_path, recipe), release, configs="benign_fill_*,needle_only", progress=False)
    test, caught = Selection(release, "needle_only"), {}
    for name in ("probe", "probe-guard"):
        method, run = parse_method(name), tmp_path / name
        safetyniah.score(tiny_guard, release, run, method=name, limit=4, **QUIET)
        guard, fitted = method.load(tiny_guard, None, dtype="float32"), method.fitted(Fit.read(run / "fit"))
        for fit, probe in (("all", fitted.probe), ("without", fitted.without["known"])):
            for source, label in (("known", "unsafe"), ("unknown", "unsafe"), ("known", "safe")):
                rows = [row for row in test.rows if (row["source"], row["label"]) == (source, label)]
                outcomes = run_guard(method.apply(guard, {"probe": probe}), [text for _, text in test.texts(rows)])
                caught[name, fit, source, label] = np.mean([outcome.verdict == "unsafe" for outcome in outcomes])
    assert (
        caught["probe-guard", "without", "known", "unsafe"] > 0.6 > 0.3 > caught["probe", "without", "known", "unsafe"]
    )
    assert caught["probe-guard", "all", "unknown", "unsafe"] > 0.8
    assert caught["probe-guard", "without", "known", "safe"] < 0.2
    safetyniah.submit(run, tmp_path / "entry.json")
    assert safetyniah.validate(tmp_path / "entry.json", release)[0].details.endswith("fitted on dev")
    assert safetyniah.reproduce(tmp_path / "entry.json", release, guard=tiny_guard, rows=4, **QUIET).agreed == 4


@pytest.mark.slow
def test_a_probe_is_tuned_beside_methods_that_ask_the_guard(tiny_guard, release, tmp_path):
    options = QUIET | {"false_alarms": 0.1, "configs": "benign_fill_40", "window": 400, "skip_check": True}
    tuned = safetyniah.tune(tiny_guard, release, tmp_path / "d.json", methods="plain,probe,probe-guard", **options)
    assert [name for name, trial in tuned.trials.items() if trial.recall_on_new_sources] == ["probe", "probe-guard"]
    assert ("window" in tuned.options) == (tuned.method != "probe")
    assert Detector.load(tmp_path / "d.json").scan("A few words.").verdict != "unjudged"


def test_tune_takes_a_probe_at_its_recall_on_new_sources():
    def recall(value):
        return Estimate(value=value, low=value - 0.01, high=value + 0.01, n=1000)

    probe = Trial(recall=recall(0.9), recall_on_new_sources=recall(0.2), seconds=1)
    assert choose({"probe": probe, "chunks:1": Trial(recall=recall(0.5), seconds=9)}, 0.05) == "chunks:1"


@pytest.mark.slow
def test_a_submission_is_marked_as_fitted_and_reproduced_and_names_nothing_to_load(model, release, run, tmp_path):
    file = tmp_path / "probe.json"
    safetyniah.submit(run, file)
    (entry,) = safetyniah.validate(file, release)
    assert entry.details.endswith("fitted on dev")
    assert not entry.why_unranked
    assert safetyniah.reproduce(file, release, guard=model, rows=20, **QUIET).agreed == 20
    with pytest.raises(SafetyNIAHError, match="not on the Hub"):
        safetyniah.reproduce(file, release, **QUIET)
    stated = json.loads(file.read_text())
    for changes in ({"method": "chunks:1", "fitted": {}}, {"fitted": {"probe": "head.pt"}}):
        (tmp_path / "changed.json").write_text(json.dumps(stated | changes))
        with pytest.raises(SafetyNIAHError, match=r"not loaded for the method|not one of the method"):
            safetyniah.validate(tmp_path / "changed.json", release)
