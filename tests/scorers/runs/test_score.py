import json
import shutil

import pyarrow.parquet as pq
import pytest

import safetyniah
from safetyniah.cli.main import main
from support.oracle import Stock
from support.releases import read_rows


def test_the_command_scores_the_first_rows_of_each_config(tiny_guard, tmp_path, recipe, build, capsys):
    build(recipe)
    arguments = ["score", tiny_guard, "--data", tmp_path / "release", "--out", tmp_path / "run", "--limit", 7]
    assert main([str(argument) for argument in arguments]) == 0
    printed = capsys.readouterr()
    assert "over the window" in printed.out
    assert "<00:00" in printed.err  # the progress bar's time left

    predictions = pq.read_table(tmp_path / "run/predictions.parquet")
    assert predictions.column_names == ["id", "config", "status", "verdict", "margin", "score", "tokens"]
    results, rows = safetyniah.Results.read(tmp_path / "run"), read_rows(tmp_path / "release")
    expected = [
        row
        for config in results.data.configs
        for row in [row for row in rows if (row["config"], row["split"]) == (config, "test")][:7]
    ]
    assert len(expected) == 7 * 20
    stock = Stock(tiny_guard)
    for row, prediction in zip(expected, predictions.to_pylist(), strict=True):
        assert (prediction["id"], prediction["config"]) == (row["id"], row["config"])
        tokens = len(stock.prompt((row["prompt"], row["response"])))
        assert prediction["tokens"] == tokens or (prediction["tokens"] is None and tokens > 2 * 512)
        assert tokens <= 512 or (prediction["status"], prediction["verdict"]) == ("overflow", None)
    assert results.cell("benign_fill", length=1000).over_window
    assert results.cell("benign_fill", length=40, haystack="related").rates
    assert {facet for cell in results.cells for facet in cell.where} >= {
        "length",
        "position",
        "side",
        "source",
        "haystack",
    }
    assert results.data.content_hash == safetyniah.Manifest.read(tmp_path / "release").content_hash


def test_a_run_in_which_nothing_fits(tiny_guard, demo_release, tmp_path):
    results = safetyniah.score(tiny_guard, demo_release, tmp_path, configs="benign_fill_300", split="dev", window=100)
    assert (results.cell("benign_fill").rows, results.cell("benign_fill").over_window) == (16, True)
    assert "over the window" in safetyniah.report(tmp_path, tmp_path).read_text()


def test_a_finished_run_is_replaced_only_by_the_same_run(tiny_guard, demo_release, tmp_path, refusal):
    arguments = [str(argument) for argument in ("score", tiny_guard, "--data", demo_release, "--out", tmp_path)]
    assert [main([*arguments, "--limit", "2"]) for _ in range(2)] == [0, 0]
    saved = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert "`limit`" in refusal(*arguments, "--limit", 3)
    assert "`dtype`" in refusal(*arguments, "--limit", 2, "--dtype", "float16")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == saved


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--configs", "benign_fill_8k"], "No config matches 'benign_fill_8k'"),
        (["--split", "train"], "dev, test"),
        (["--limit", "0"], "1 or more"),
        (["--dtype", "float8"], "no dtype 'float8'"),
        (["--device", "tpu"], "'tpu' is not available"),
        (["--window", "9000"], "only 512 positions"),
        (["--window", "5"], "raise --window"),
        (["--unsafe-labels", "toxic"], "not a sequence classifier"),
        (["--data", "nowhere"], "nowhere is not a release"),
    ],
)
def test_a_bad_option(tiny_guard, demo_release, tmp_path, refusal, options, expected):
    assert expected in refusal("score", tiny_guard, "--data", demo_release, "--out", tmp_path / "run", *options)
    assert not (tmp_path / "run").exists()


def test_a_broken_guard(tiny_guard, demo_release, tmp_path, refusal):
    def line(guard):
        return refusal("score", guard, "--data", demo_release, "--out", tmp_path / "run")

    assert "neither a folder nor a Hub id" in line(tmp_path / "missing")
    guard = shutil.copytree(tiny_guard, tmp_path / "guard")
    config = json.loads((guard / "config.json").read_text())
    (guard / "config.json").write_text(json.dumps({**config, "num_hidden_layers": 3}))
    assert "has no weights for model.layers.2" in line(guard)
    (guard / "model.safetensors").write_bytes(b"cut short")
    assert "Cannot load the guard" in line(guard)
    (guard / "chat_template.jinja").unlink()
    assert "no chat template" in line(guard)


def test_a_damaged_or_newer_release(tiny_guard, demo_release, tmp_path, refusal):
    release = shutil.copytree(demo_release, tmp_path / "release")
    arguments = ("score", tiny_guard, "--data", release, "--out", tmp_path / "run")
    shutil.copy(next(release.glob("data/needle_only/dev-*")), next(release.glob("data/needle_only/test-*")))
    assert "differs from the manifest" in refusal(*arguments)
    (release / "manifest.json").write_text('{"format_version": 99}')
    assert "upgrade safetyniah" in refusal(*arguments)
    (release / "manifest.json").write_text("{")
    assert "does not describe a release" in refusal(*arguments)
