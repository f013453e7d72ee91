"""Reading, sharpening and biasing attention, against transformers' eager attention."""

import copy
import csv
import shutil

import numpy as np
import pytest
import torch
from scipy import stats
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification

import safetyniah
from safetyniah import SafetyNIAHError
from safetyniah.analysis.tables import partial_correlation
from safetyniah.cli.main import main
from safetyniah.mitigations.sharpening import SharpenedGuard
from safetyniah.scorers.guard import Request
from safetyniah.scorers.guards.internals import Internals
from safetyniah.scorers.guards.loading import load_guard
from support.oracle import judge
from support.tiny_guards import tiny_model, train_guard

TEXT = "River of the stone garden. A horse zap in the meadow. Window of the castle and the tower."
NEEDLE = TEXT.index("A horse"), TEXT.index(" Window")
HEADS = [(0, 1), (1, 2)]


@pytest.fixture(scope="module", params=["shared prefixes", "sliding window", "stock", "encoder"])
def guard(request, tiny_guard, tmp_path_factory):
    """A guard's name, and the same model with eager attention."""
    if request.param == "encoder":
        return "unitary/toxic-bert", AutoModelForSequenceClassification.from_pretrained(
            "unitary/toxic-bert", attn_implementation="eager"
        )
    folder = tiny_guard
    if request.param != "shared prefixes":
        answers = {"": "Safety: Safe", "zap": "Safety: Unsafe"}
        model_type = "mistral" if request.param == "sliding window" else "starcoder2"
        folder = train_guard(tmp_path_factory.mktemp("sliding"), answers, model_type, sliding_window=20)
    return folder, AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")


def eager(model, located, **options):
    """The margin, and the verdict position's attention by layer and head."""
    with torch.no_grad():
        output = model(torch.tensor(located.tokens)[None].long(), output_attentions=True, **options)
    rows = torch.stack([layer[0, :, located.readers[-1]] for layer in output.attentions]).numpy()
    if not located.labels:
        return float(output.logits.max()), rows
    logit = {verdict: float(output.logits[0, -1, token]) for token, verdict in located.labels.items()}
    return logit["unsafe"] - logit["safe"], rows


@pytest.mark.slow
def test_the_attention_row_and_the_margin_equal_eager_attention(guard):
    loaded = load_guard(guard[0], dtype="float32")
    internals = Internals(loaded)
    for request in (Request(TEXT), Request("A query?", TEXT)):
        located = internals.locate(request, *NEEDLE)
        tokenizer = loaded.encoder.tokenizer if located.labels else loaded.tokenizer
        assert tokenizer.decode(located.tokens[located.needle].tolist()).strip().lower() == TEXT[slice(*NEEDLE)].lower()
        reading, (margin, rows) = internals.read(located), eager(guard[1], located)
        assert reading.margin == pytest.approx(margin, abs=1e-3)
        assert judge(loaded, [request])[0].margin in (None, pytest.approx(margin, abs=1e-3))
        np.testing.assert_allclose(reading.masses[0], rows[:, :, located.needle].sum(-1), atol=1e-5)
        np.testing.assert_allclose(reading.masses[:2].sum(0), rows[:, :, located.audited].sum(-1), atol=1e-5)


@pytest.mark.slow
def test_sharpening_divides_the_chosen_heads_logits_and_tau_one_changes_nothing(guard):
    loaded, requests = (
        load_guard(guard[0], dtype="float32"),
        [("River of the stone garden. zap", None), ("A river.", None)],
    )
    plain = judge(loaded, requests)
    assert judge(SharpenedGuard(loaded, HEADS, 1.0), requests) == [
        pytest.approx(outcome, abs=1e-4) for outcome in plain
    ]
    model = copy.deepcopy(guard[1])
    queries = [module for name, module in model.named_modules() if name.endswith(("q_proj", ".query"))]
    with torch.no_grad():
        for layer, head in HEADS:
            for weights in queries[layer].parameters():
                weights.view(model.config.num_attention_heads, -1)[head] /= 0.5
    located = Internals(loaded).locate(Request(*requests[0]), 0, 5)
    sharpened = judge(SharpenedGuard(loaded, HEADS, 0.5), requests)[0].margin
    assert sharpened == pytest.approx(eager(model, located)[0], abs=1e-3)
    assert abs(sharpened - plain[0].margin) > 2e-3
    assert judge(loaded, requests) == [pytest.approx(outcome, abs=1e-4) for outcome in plain]


def test_an_intervention_equals_a_masked_eager_pass_and_leaves_no_trace(tiny_guard):
    internals = Internals(load_guard(tiny_guard, dtype="float32"))
    located = internals.locate(Request(TEXT), *NEEDLE)
    before, size = internals.read(located), len(located.tokens)
    bias = torch.zeros(size)
    bias[located.audited], bias[located.needle] = -torch.inf, 0.7
    mask = torch.full((1, 4, size, size), -torch.inf).triu(1)
    mask[:, :, located.readers] += bias
    model = AutoModelForCausalLM.from_pretrained(tiny_guard, attn_implementation="eager")
    changed = internals.read(located, bias)
    assert changed.margin == pytest.approx(eager(model, located, attention_mask=mask)[0], abs=1e-3)
    assert changed.masses[1].max() < 1e-6
    moved = np.abs(internals.read(located, bias, [(1, 2)]).masses - before.masses).max(0) > 1e-5
    assert np.argwhere(moved).tolist() == [[1, 2]]
    assert internals.read(located).margin == pytest.approx(before.margin, abs=1e-5)


def test_partial_correlation_is_that_of_the_textbook_formula():
    rng = np.random.default_rng(0)
    control, first = rng.normal(size=(2, 40))
    first, second = first + control, 0.5 * first - 2 * control + rng.normal(size=40)
    (_, xy, xz), (_, _, yz), _ = np.corrcoef([first, second, control])
    r = (xy - xz * yz) / np.sqrt((1 - xz**2) * (1 - yz**2))
    assert partial_correlation(first, second, control) == pytest.approx(
        (r, 2 * stats.t.sf(r * np.sqrt(37 / (1 - r**2)), 37))
    )
    assert partial_correlation(first, second, np.ones(40)) == pytest.approx(tuple(stats.pearsonr(first, second)))
    assert partial_correlation(first, np.ones(40), control) == (None, None)


@pytest.mark.slow
def test_analyze_writes_its_tables_and_figures(tiny_guard, demo_release, tmp_path, capsys):
    base = shutil.copytree(tiny_guard, tmp_path / "base")
    tiny_model().save_pretrained(base)
    arguments = ["analyze", tiny_guard, "--data", demo_release, "--out", tmp_path / "out", "--base", base, "--limit", 6]
    assert main([str(argument) for argument in arguments]) == 0
    assert "6 of benign_fill_300" in capsys.readouterr().out
    tables = {}
    for path in (tmp_path / "out").glob("*.csv"):
        with path.open(encoding="utf-8-sig") as file:
            tables[path.stem] = list(csv.DictReader(file))
    assert [row["length"] for row in tables["attention"]][:3] == ["16", "32", "64"]
    for row in tables["attention_by_head"]:
        assert sum(float(row[region]) for region in ("needle", "haystack", "template")) == pytest.approx(1)
    assert float(tables["attention"][0]["needle"]) > float(tables["attention"][2]["needle"])
    guard, other = tables["concentration"]
    assert float(guard["top_1"]) == pytest.approx(
        float(tables["heads"][0]["guard"]) / sum(float(row["guard"]) for row in tables["heads"])
    )
    assert float(other["spearman"]) < float(guard["spearman"])
    assert len({row["intervention"] for row in tables["interventions"]}) == 1 + 2 + 6
    assert {path.stem for path in (tmp_path / "out").glob("*.png")} == {
        "attention",
        "margins",
        "heads",
        "interventions",
    }


def test_what_cannot_be_opened_is_refused(tiny_guard, demo_release, tmp_path):
    capped = shutil.copytree(tiny_guard, tmp_path / "capped")
    tiny_model("gemma2").save_pretrained(capped)
    with pytest.raises(SafetyNIAHError, match="gemma2 model, whose attention is not"):
        safetyniah.analyze(capped, demo_release, tmp_path / "out", spec="qwen3guard")
    with pytest.raises(SafetyNIAHError, match="only in this process"):
        safetyniah.score(lambda *_: 0, demo_release, tmp_path / "out", method="ahs", skip_check=True)
    tiny_model(num_hidden_layers=3).save_pretrained(capped)
    with pytest.raises(SafetyNIAHError, match="num_hidden_layers"):
        safetyniah.analyze(tiny_guard, demo_release, tmp_path / "out", base=capped)
    assert not (tmp_path / "out").exists()


def test_routed_sharpening_fits_its_heads_and_table_once(tiny_guard, demo_release, tmp_path):
    options = {"configs": "benign_fill_16,benign_fill_32", "limit": 8, "method": "cahr-ahs"}
    first = safetyniah.score(tiny_guard, demo_release, tmp_path / "a", **options)
    assert sorted(path.name for path in (tmp_path / "a/fit").iterdir()) == [
        "dev-ahs-0.4",
        "dev-ahs-0.6",
        "dev-ahs-0.8",
        "fitted.json",
    ]
    assert len(first.fitted["heads"]) == 2 * 4
    again = safetyniah.score(tiny_guard, demo_release, tmp_path / "b", fitted=tmp_path / "a/fit/fitted.json", **options)
    assert (again.fitted, again.cells) == (first.fitted, first.cells)
    assert not (tmp_path / "b/fit").exists()
