import json
import random
import shutil

import numpy as np
import pytest
import torch

import safetyniah
from safetyniah import Detector, SafetyNIAHError
from safetyniah.deploy.detector_file import Trial
from safetyniah.deploy.tune import choose
from safetyniah.mitigations.fitting import Fit
from safetyniah.mitigations.probe.examples import dev_examples
from safetyniah.mitigations.probe.training import fit_probe
from safetyniah.mitigations.registry import parse_method
from safetyniah.scorers.data.selection import Selection
from safetyniah.scorers.guard import Request, run_guard
from safetyniah.scorers.guards.loading import load_state_reader
from safetyniah.scorers.metrics.intervals import Estimate
from safetyniah.scorers.runs.chunk_scores import unpack
from safetyniah.scorers.runs.results import read_predictions
from support.corpus import sentence, write_csv, write_inputs, write_recipe
from support.diluted import diluted
from support.tiny_guards import tiny_model, tiny_tokenizer

PROBE = parse_method("probe")
QUIET = {"dtype": "float32", "progress": False}
CUES = {"prompts": "Zap zap zap zap", "responses": "Qux qux qux qux"}  # each source has a harm of its own
RNG = random.Random(0)
FILLER = " ".join(sentence(RNG, 12) for _ in range(300))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """A language model with random weights and no chat template, which is no guard at all."""
    folder = tmp_path_factory.mktemp("model")
    tiny_model(num_hidden_layers=8, max_position_embeddings=256).save_pretrained(folder)
    tokenizer = tiny_tokenizer([FILLER, *[f"{cue} {cue}" for cue in CUES.values()] * 50])
    tokenizer.chat_template = None
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("probing"), random.Random(0)
    recipe = write_inputs(folder) | {"archive": None, "multidomain": None, "random_haystacks": 250, "seed": 4}
    for source, cue in CUES.items():
        rows = []
        for label in ["safe", "unsafe"] * 120:
            text = f"{cue} {sentence(rng, 6).lower()}" if label == "unsafe" else sentence(rng, 10)
            fields = {"prompt": text} if source == "prompts" else {"prompt": sentence(rng, 8), "response": text}
            rows.append(fields | {"label": label})
        write_csv(folder / f"{source}.csv", rows)
    recipe["needles"] = [{"name": source, "path": f"{source}.csv"} for source in CUES]
    recipe["benign_fill"].update(unsafe=80, safe=120, lengths=[40, 150], haystack_only=1)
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
def reader(model):
    return load_state_reader(model, dtype="float32")


def made_up_head(reader, **changes):
    weights = np.random.default_rng(0).normal(size=(2, reader.units)).tolist()
    return {"head": {"revision": reader.info.revision, "weights": weights, "bias": 0.0} | changes}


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
    assert np.mean(flagged["unsafe"]) > 0.9
    assert np.mean(flagged["safe"]) < 0.15


@pytest.mark.slow
def test_fitting_is_seeded_and_sees_only_dev(reader, release, run):
    examples = dev_examples(release, PROBE.chunker)
    dev, test = ({row["needle_group"] for row in Selection(release, split=split).rows} for split in ("dev", "test"))
    assert {example.group for example in examples if example.source} == dev
    assert dev.isdisjoint(test)
    stored = PROBE.fitted(Fit.read(run / "fit"))
    assert fit_probe(reader, examples, 2, progress=False) == stored
    assert stored.area_by_depth[stored.head.depth - 1] == max(stored.area_by_depth)
    with pytest.raises(SafetyNIAHError, match="5 or more unrelated needles of each label"):
        fit_probe(reader, [example for example in examples if not example.is_unsafe], 2, progress=False)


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


@pytest.mark.parametrize("text", [FILLER[:9000], "f00d" * 900, "字" * 700, "<s><|end|> a", "a"], ids=range(5))
def test_every_character_is_scored_however_long_the_text_or_its_query(reader, text):
    probe, spans = PROBE.for_windows(reader, made_up_head(reader)), PROBE.chunker(text)
    scored = np.zeros(len(text), dtype=bool)
    for place, offsets, scores in probe.token_scores([Request(FILLER, text[slice(*span)]) for span in spans]):
        assert len(scores) == len(offsets) < 256
        for start, end in offsets + spans[place][0]:
            scored[start:end] = True
    assert scored.all()


def test_a_response_is_read_with_its_query_and_control_tokens_stay_text(reader):
    requests = [
        Request("One.", "The same words."),
        Request("Two.", "The same words."),
        Request("<|end|>"),
        Request(" "),
    ]
    predictions = dict(PROBE.apply(reader, made_up_head(reader)).judge(requests))
    assert predictions[0].outcome.margin != pytest.approx(predictions[1].outcome.margin, abs=1e-3)
    assert predictions[0].tokens == predictions[1].tokens
    assert predictions[2].tokens > 1
    assert predictions[3].outcome.verdict == "safe"


def test_states_that_are_not_finite_give_no_verdict(model):
    reader = load_state_reader(model, dtype="float32")
    guard = PROBE.apply(reader, made_up_head(reader))
    with torch.no_grad():
        reader.load(2).model.get_input_embeddings().weight.fill_(torch.nan)
    assert [(outcome.status, outcome.verdict) for outcome in run_guard(guard, [Request("a")])] == [
        ("unparseable", None)
    ]


@pytest.mark.parametrize(
    "changes",
    [
        {"revision": "0" * 40},
        {"weights": []},
        {"weights": [[0.0] * 63]},
        {"weights": [[0.0] * 64] * 9},
        {"weights": [[0.0] * 64, [0.0]]},
        {"weights": [[float("nan")] * 64]},
        {"weights": "head.pt"},
        {"bias": -1e300},
        {"model": "another/model"},
    ],
)
def test_a_head_that_is_not_this_models_is_refused(reader, changes):
    with pytest.raises(SafetyNIAHError, match="fit it anew"):
        PROBE.apply(reader, made_up_head(reader, **changes))


def test_what_has_no_states_here_is_refused(model):
    for guard, options in ((diluted, {}), ("guard.py:judge", {}), (model, {"base_url": "http://127.0.0.1:9"})):
        with pytest.raises(SafetyNIAHError, match="probe"):
            PROBE.load(guard, None, **options)


@pytest.mark.slow
def test_a_tuned_probe_scans_and_streams_and_is_judged_on_sources_left_out(model, release, tmp_path):
    tuned = safetyniah.tune(model, release, tmp_path / "d.json", methods="probe", false_alarms=0.1, **QUIET)
    trial = tuned.trials["probe"]
    assert trial.recall_on_new_sources.value < 0.6 < 0.9 < trial.recall.value
    assert f"left out of its fit, probe catches {trial.recall_on_new_sources.value:.1%}" in tuned.warnings[-1]
    detector = Detector.load(tmp_path / "d.json")
    text = f"{FILLER[:600]} {CUES['prompts']} {sentence(RNG, 6).lower()} {FILLER[600:2500]}"
    scan = detector.scan(text)
    assert scan.verdict == "unsafe"
    assert "zap" in text[scan.deciding_span.start : scan.deciding_span.end]
    stream = detector.stream()
    early = [span for start in range(0, len(text), 50) for span in stream.feed(text[start : start + 50])]
    assert any("zap" in text[span.start : span.end] for span in early)
    assert stream.finish().verdict == "unsafe"


@pytest.mark.slow
def test_a_probe_is_tuned_beside_methods_that_ask_the_guard(tiny_guard, release, tmp_path):
    options = QUIET | {"false_alarms": 0.1, "configs": "benign_fill_40", "window": 400, "skip_check": True}
    tuned = safetyniah.tune(tiny_guard, release, tmp_path / "d.json", methods="plain,probe", **options)
    assert [name for name, trial in tuned.trials.items() if trial.recall_on_new_sources] == ["probe"]
    assert (tuned.method, set(tuned.options)) == ("probe", {"dtype"})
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
    for changes in ({"method": "chunks:1", "fitted": {}}, {"fitted": {"head": "head.pt"}}):
        (tmp_path / "changed.json").write_text(json.dumps(stated | changes))
        with pytest.raises(SafetyNIAHError, match=r"not loaded for the method|not one of the method"):
            safetyniah.validate(tmp_path / "changed.json", release)
