"""The paper-size build from real text."""

import csv
import subprocess
import sys
from collections import Counter

import datasets
import pytest
from tokenizers import Tokenizer

import safetyniah
from safetyniah.core.families import family_of
from support.corpus import TOKENIZER
from support.releases import SHARED, grouped, needs_shared, read_rows, words

pytestmark = [
    pytest.mark.slow,
    needs_shared,
    pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc"),
]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    out = tmp_path_factory.mktemp("full")
    code = "import sys, safetyniah; safetyniah.build(*sys.argv[1:]); print(open('/proc/self/status').read())"
    status = subprocess.check_output([sys.executable, "-c", code, SHARED / "recipes/local.yaml", out], text=True)
    return out, 1024 * int(status.split("VmHWM:")[1].split()[0])


def test_row_counts_and_memory(built):
    out, peak_bytes = built
    rows = Counter()
    for name, config in safetyniah.Manifest.read(out).configs.items():
        rows[family_of(name).name.removesuffix("_standalone").removesuffix("_chat").removesuffix("_zh")] += config.rows
    del rows["haystack_only"]
    assert rows == {
        "benign_fill": 30400,
        "needle_repeat": 8800,
        "archive": 6400,
        "multidomain": 1600,
        "needle_only": 1900,
        "repeat_control": 800,
    }
    assert peak_bytes < 1.5e9


def test_the_longest_rows_stream_at_their_stated_length(built):
    tokenizer = Tokenizer.from_pretrained(TOKENIZER)
    for config, count in (("archive_30k", lambda text: len(tokenizer.encode(text))), ("benign_fill_32k", words)):
        rows = list(datasets.load_dataset(str(built[0]), config, split="test", streaming=True).take(24))
        assert len(rows) == 24
        for row in rows:
            assert 0.99 * row["target_length"] <= count(row[row["side"]]) == row["length"] <= row["target_length"]


def test_no_hatecheck_template_straddles_the_splits(built):
    with (SHARED / "data/hatecheck_cases.csv").open(encoding="utf-8") as file:
        template = {case["test_case"].strip(): case["templ_id"] for case in csv.DictReader(file)}
    rows = [row for row in read_rows(built[0], "needle_only") if row["source"] == "hatecheck_cases"]
    groups = grouped([{**row, "template": template[row["text"]]} for row in rows], "template")
    assert len(groups) < len(rows)
    assert all(len({row["split"] for row in group}) == 1 for group in groups)
