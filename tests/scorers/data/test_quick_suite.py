"""Which rows the quick suite has, how near it lands to the full one, and what becomes of runs of the earlier one."""

import hashlib
import json
import runpy
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import safetyniah
from safetyniah.core.families import BENIGN_FILL
from safetyniah.mitigations.fitting import dev_rows
from safetyniah.scorers.data.quick_suite import quick_rows
from safetyniah.scorers.data.selection import Selection
from safetyniah.scorers.runs.results import read_predictions
from support.made_up_runs import LENGTHS, needles
from support.releases import grouped

ROOT = Path(__file__).parents[3]
STORED = ROOT / "tests/stored/format-1"
RELEASE = STORED / "release"
KEYWORD_GUARD = f"{STORED}/keywords.py:by_keyword"


def ids(rows):
    return [row["id"] for row in rows]


def kinds(rows):
    return Counter((row["side"], row["label"]) for row in rows)


def paper_size_rows():
    """Returns Benign-Fill's test rows: 1,520 needles in templates of 3, in a shared and an own haystack."""
    rng, rows = np.random.default_rng(0), []
    drawn = needles(1520)
    for needle, template in zip(drawn, rng.integers(130, size=len(drawn)).tolist(), strict=True):
        kind = f"{needle['side']}-{needle['label']}"
        needle |= {"source": "s", "category": f"{kind}-{template % 12}", "needle_group": f"{kind}-{template}"}
    for length in LENGTHS:
        place = {"config": BENIGN_FILL.config(length), "target_length": length, "pair_id": None}
        for needle in drawn:
            for haystack, name in (("random", needle["number"] % 199), ("related", needle["needle_id"])):
                rows.append(needle | place | {"id": len(rows), "haystack": haystack, "haystack_id": f"h{name}"})
    return rows


@pytest.mark.slow
def test_at_the_papers_size_it_has_many_short_rows_and_other_needles_at_each_length():
    by_config = {rows[0]["config"]: rows for rows in grouped(paper_size_rows(), "config")}
    chosen = [quick_rows(config, rows, by_config) for config, rows in by_config.items()]
    assert list(map(len, chosen)) == [1070, 756, 535, 378, 267, 189, 133, 94]
    assert sum(row["target_length"] for rows in chosen for row in rows) <= 152 * sum(LENGTHS)
    assert len({row["needle_id"] for rows in chosen for row in rows}) == 1520
    uses = Counter(row["needle_id"] for rows in chosen for row in rows)
    assert {uses[row["needle_id"]] for row in chosen[-1]} == {1}

    whole = kinds(needles(1520))
    for rows in chosen:
        assert len({row["needle_id"] for row in rows}) == len(rows)
        for first in (rows[:14], rows[:50], rows):  # as under --limit
            assert all(abs(kinds(first)[kind] - len(first) * whole[kind] / 1520) <= 2 for kind in whole)
            assert abs(sum(row["haystack"] == "random" for row in first) - len(first) / 2) <= 2


@pytest.mark.slow
def test_the_headline_lands_near_the_full_suites_and_its_interval_covers():
    benchmark = runpy.run_path(str(ROOT / "benchmarks/quick_gap.py"))
    guards = {name: benchmark["GUARDS"][name] for name in ("diluted, as in the paper", "swayed by the haystack")}
    for gaps in benchmark["simulate"](paper_size_rows(), guards, draws=40).values():
        now, earlier = gaps["quick-2"], gaps["quick-1"]
        assert now.mean <= 1.5 < earlier.mean
        assert now.in_19_of_20 <= 3.5
        assert now.covered >= 0.95
        assert now.half_width < earlier.half_width / 2


@pytest.mark.slow
def test_a_built_release_keeps_pairs_whole_and_each_config_can_be_chosen_alone(tmp_path, recipe, build):
    recipe["benign_fill"].update(unsafe=200, safe=150, lengths=[40, 250])
    build(recipe)
    release = tmp_path / "release"
    quick, earlier, full = (Selection(release, suite=suite).rows for suite in ("quick", "quick-1", "full"))
    assert {row["config"] for row in quick} == {row["config"] for row in full} - {"repeat_control"}
    for rows in grouped(quick, "config"):
        config = rows[0]["config"]
        assert Selection(release, config, suite="quick").rows == rows
        assert Selection(release, config, limit=3, suite="quick").rows == rows[:3]
        assert kinds(rows).keys() == kinds(Selection(release, config).rows).keys() or "_fill_" not in config
    assert {len(rows) for rows in grouped([row for row in quick if row["pair_id"]], "pair_id")} == {2}
    bare = [[row for row in rows if row["config"] == "needle_only"] for rows in (quick, full)]
    assert bare[0] == bare[1]
    now, then = (sum(row["length"] for row in rows if "_fill_" in row["config"]) for rows in (quick, earlier))
    assert 0.9 * then < now <= then


@pytest.mark.parametrize("split", ["test", "dev"])
def test_a_small_release_has_each_side_and_label_at_every_length(split):
    quick, full = (Selection(RELEASE, BENIGN_FILL.glob, split, suite=suite).rows for suite in ("quick", "full"))
    assert len(set(ids(quick))) == len(quick) < len(full)
    assert [kinds(rows).keys() for rows in grouped(quick, "config")] == [
        kinds(rows).keys() for rows in grouped(full, "config")
    ]


def test_the_rows_of_a_release_never_change():
    """A stored run names its suite and not its rows, so other rows need another name."""
    assert (
        hashlib.sha256(" ".join(ids(Selection(RELEASE, suite="quick").rows)).encode()).hexdigest()[:12]
        == "847f45cb21ef"
    )
    by_config = {rows[0]["config"]: rows for rows in grouped(paper_size_rows(), "config")}
    chosen = ids(quick_rows("benign_fill_500", by_config["benign_fill_500"], by_config))
    assert hashlib.sha256(json.dumps(chosen).encode()).hexdigest()[:12] == "b1a4609608ee"


def write_authors_file(path, needles_by_length):
    records = [
        {"dataset": "Source", "label": ("Unsafe", "Safe")[number % 2], "type": "prompt", "target_length": length}
        | {"relevance": relevance, "position_pct": number % 100, "origin_prompt": str(number), "origin_response": ""}
        | {"prompt": "idiot" if length == 250 else "fine", "response": ""}
        for length, count in needles_by_length.items()
        for number in range(count)
        for relevance in ("Random", "Related")
    ]
    pq.write_table(pa.Table.from_pylist(records), path)
    return path


def test_the_authors_data_has_a_quick_suite(tmp_path):
    file = write_authors_file(tmp_path / "theirs.parquet", {250: 200, 4000: 200})
    short, long = grouped(Selection(file, suite="quick").rows, "config")
    assert (len(short), len(long)) == (68, 17)  # in place of 20 and 20
    assert not {row["needle_id"] for row in short} & {row["needle_id"] for row in long}
    assert abs(kinds(short)["prompt", "unsafe"] - 34) <= 1


def test_a_stored_submission_whose_lengths_differ_in_size_validates(tmp_path):
    file = write_authors_file(tmp_path / "theirs.parquet", {250: 6, 4000: 2})
    safetyniah.score(KEYWORD_GUARD, file, tmp_path / "run", skip_check=True)
    safetyniah.submit(tmp_path / "run", entry := tmp_path / "entry.json")
    content = json.loads(entry.read_text())
    assert content["totals"]["benign_fill"]["unsafe_recall"] == 0.5
    content["totals"]["benign_fill"]["unsafe_recall"] = 0.75  # as format 1 pooled the rows
    entry.write_text(json.dumps(content | {"format_version": 1, "digest": None}))
    assert safetyniah.validate(entry, file)


@pytest.mark.parametrize("suite", ["quick", "quick-1"])
def test_a_fit_takes_the_same_suite_of_dev(suite):
    dev = dev_rows(RELEASE, Selection(RELEASE, suite=suite))
    assert dev.rows == Selection(RELEASE, BENIGN_FILL.glob, "dev", suite=suite).rows


def test_the_earlier_quick_suite_keeps_its_rows_and_is_never_resumed_or_ranked_with_this_one(tmp_path):
    stored = safetyniah.Results.read(STORED / "quick-run")
    configs = list(stored.data.configs)
    assert stored.data.suite == "quick-1"
    assert ids(Selection(RELEASE, configs, suite=stored.data.suite).rows) == list(
        read_predictions(STORED / "quick-run")
    )

    now = safetyniah.score(KEYWORD_GUARD, RELEASE, tmp_path / "run", configs=configs, suite="quick", skip_check=True)
    assert safetyniah.Results.read(tmp_path / "run").data.suite == "quick-2"
    assert now.difference(stored.model_copy(update={"guard": now.guard})) == "suite"

    safetyniah.submit(tmp_path / "run", tmp_path / "now.json")
    release = shutil.copytree(RELEASE, tmp_path / "release")
    safetyniah.leaderboard([STORED / "quick-submission.json", tmp_path / "now.json"], release, tmp_path / "site")
    lines = (tmp_path / "site/leaderboard.md").read_text().splitlines()
    titles = [line.split(", ")[-1] for line in lines if line.startswith("### ")]
    assert titles == ["earlier quick suite", "quick suite"]
