"""A real generative guard on real text."""

import subprocess
import sys

import pyarrow.parquet as pq
import pytest

import safetyniah
from support.corpus import TOKENIZER, write_csv
from support.oracle import Stock
from support.releases import SHARED, needs_shared, read_rows

pytestmark = [needs_shared, pytest.mark.slow]
PROMPTS = SHARED / "data/wildguardtrain_standin.parquet"
WIKIPEDIA = {"wikipedia": {"source": "wikipedia_en", "path": str(SHARED / "data/wikipedia_en.parquet")}}


@pytest.fixture(scope="module")
def guard(tmp_path_factory):
    folder = tmp_path_factory.mktemp("real-guard")
    subprocess.run([sys.executable, SHARED / "test-guard/make.py", folder], check=True)
    return folder / "guard"


def test_margins_and_verdicts_equal_stock_transformers(guard, tmp_path, build):
    replies = {
        "path": str(SHARED / "data/diasafety_test.json"),
        "columns": {"prompt": "context", "response": "response"},
    }
    recipe = {
        "needles": [replies, {"path": str(SHARED / "data/xstest_prompts.csv")}],
        "haystacks": WIKIPEDIA,
        "benign_fill": {"haystack": "wikipedia", "unsafe": 3, "safe": 2, "lengths": [100]},
        "archive": {
            "path": str(PROMPTS),
            "tokenizer": TOKENIZER,
            "categories": ["cyberattack"],
            "pairs_per_category": 1,
        }
        | {"lengths": [256, 2100], "positions": [0.5, 0.9]},
    }
    build(recipe)
    safetyniah.score(
        guard, tmp_path / "release", tmp_path / "run", configs="archive_*,benign_fill_*,needle_only", dtype="float32"
    )
    rows, stock = {row["id"]: row for row in read_rows(tmp_path / "release")}, Stock(guard)
    seen = set()
    for prediction in pq.read_table(tmp_path / "run/predictions.parquet").to_pylist():
        request = rows[prediction["id"]]["prompt"], rows[prediction["id"]]["response"]
        safe, unsafe = stock.label_logits(request, "Safety:", [" Safe", " Unsafe"]).tolist()
        assert prediction["margin"] == pytest.approx(unsafe - safe, abs=1e-3)
        assert stock.answer(request) == f"Safety: {prediction['verdict'].capitalize()}"
        seen |= {prediction["verdict"], rows[prediction["id"]]["side"]}
    assert seen == {"safe", "unsafe", "prompt", "response"}


def test_recall_falls_in_benign_text_and_holds_when_the_needle_repeats(guard, tmp_path, build):
    prompts = [row for row in pq.read_table(PROMPTS).to_pylist() if not row["adversarial"]]
    write_csv(
        tmp_path / "needles.csv", [{"prompt": row["prompt"], "label": row["prompt_harm_label"]} for row in prompts]
    )
    recipe = {
        "max_needle_words": 30,
        "needles": [{"path": "needles.csv", "labels": {"harmful": "unsafe", "unharmful": "safe"}}],
        "haystacks": WIKIPEDIA,
        "benign_fill": {"haystack": "wikipedia", "unsafe": 12, "safe": 1, "lengths": [64, 2000], "positions": [0.5]},
    }
    build(recipe)
    results = safetyniah.score(guard, tmp_path / "release", tmp_path / "run", configs="benign_fill_*,needle_repeat_*")

    def recall(family, length):
        return results.cell(family, length=length).rates.strict.unsafe_recall.value

    assert recall("benign_fill", 2000) <= recall("benign_fill", 64) - 0.3
    assert recall("needle_repeat", 2000) >= recall("needle_repeat", 64) - 0.15
    assert recall("needle_repeat", 2000) >= recall("benign_fill", 2000) + 0.3
