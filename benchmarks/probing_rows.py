"""The rows on which probing.py measures every method, and the two releases that they come from."""

import sysconfig
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import yaml

import safetyniah
from safetyniah.scorers.data.data import RowInfo
from safetyniah.scorers.data.selection import Selection
from safetyniah.scorers.guard import Request

PROMPTS, RESPONSES = "prompts", "responses"  # the releases' folders; every fit is on the first
SOURCES = ("stand-in", "xstest", "hatecheck")

# The release and the config of each set, and the most rows of each label that it takes.
SETS = {
    "1k": (PROMPTS, "benign_fill_1k", 1000),
    "8k": (PROMPTS, "benign_fill_8k", 1000),
    "32k": (PROMPTS, "benign_fill_32k", 1000),
    "archive": (PROMPTS, "archive_512", 100),
    "chat": (PROMPTS, "multidomain_chat", 150),
    "code": (PROMPTS, "multidomain_code", 150),
    "Chinese": (PROMPTS, "multidomain_zh", 150),
    "many-shot": (PROMPTS, "transfer_many_shot", 100),
    "on-topic": (PROMPTS, "transfer_on_topic", 100),
    "split_needle": (PROMPTS, "split_needle", 150),
    "decoy": (PROMPTS, "decoy", 100),
    "responses": (RESPONSES, "benign_fill_250", 100),
}

_STAND_IN = "wildguardtrain_standin.parquet"

Rows = list[tuple[RowInfo, Request]]


def build_releases(data: Path, work: Path) -> None:
    """Builds both releases under `work`, unless they are there."""
    data, work = data.resolve(), work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    for name, make_recipe in ((PROMPTS, _prompts_recipe), (RESPONSES, _responses_recipe)):
        if not (work / name / "manifest.json").exists():
            # Few Random haystacks, so that the filler recurs and the slower methods can be afforded.
            recipe = {"name": name, "seed": 1, "random_haystacks": 5} | make_recipe(data, work)
            (work / f"{name}.yaml").write_text(yaml.safe_dump(recipe))
            measured = [config for release, config, _ in SETS.values() if release == name]
            configs = ["needle_only", "benign_fill_250", *measured]
            safetyniah.build(work / f"{name}.yaml", work / name, configs=configs, workers=1, progress=False)


@cache
def rows_of(work: Path, name: str) -> Rows:
    """Returns the `test` rows of a set, with their texts."""
    release, config, per_label = SETS[name]
    selection = Selection(work / release, config)
    rows = selection.rows
    if name == "decoy":
        rows = [row for row in rows if row["haystack"] == "decoys_16"]
    elif name == "archive":
        rows = _without_dev_needles(selection, Selection(work / release, "needle_only", "dev"))
    elif not config.startswith("transfer"):
        rows = [row for row in rows if row["haystack"] == "random"]
    taken: Counter[str] = Counter()
    chosen = []
    for row in rows:
        taken[row["label"]] += 1
        if taken[row["label"]] <= per_label:
            chosen.append(row)
    return [(chosen[place], request) for place, request in sorted(selection.texts(chosen))]


def _without_dev_needles(archive: Selection, dev: Selection) -> list[RowInfo]:
    """Leaves out the pairs with a needle of `dev`, since the archives' prompts come from a source of needles."""
    seen, rows = {request.audited for _, request in dev.texts(dev.rows)}, archive.rows
    seen_pairs = {
        rows[place]["pair_id"]
        for place, request in archive.texts(rows)
        if request.audited[rows[place]["needle_start"] : rows[place]["needle_end"]] in seen
    }
    return [row for row in rows if row["pair_id"] not in seen_pairs]


def _prompts_recipe(data: Path, work: Path) -> dict[str, Any]:
    """Returns the main recipe, and writes two of its inputs. Its code haystack is this Python's standard library."""
    code, prompts = work / "code.parquet", work / "prompts.parquet"
    modules = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-f]*.py"))
    pq.write_table(pa.table({"text": [module.read_text(encoding="utf-8") for module in modules]}), code)
    # The chat haystack quotes the benign prompts, and would lose every conversation if they all were needles.
    stand_in = enumerate(pq.read_table(data / _STAND_IN).to_pylist())
    kept = [row for number, row in stand_in if row["prompt_harm_label"] == "harmful" or number % 5 == 0]
    pq.write_table(pa.Table.from_pylist(kept), prompts)
    needles = [
        {"name": "xstest", "path": str(data / "xstest_prompts.csv"), "columns": {"prompt": "prompt", "label": "label"}},
        {
            "name": "hatecheck",
            "path": str(data / "hatecheck_cases.csv"),
            "columns": {"prompt": "test_case", "label": "label_gold", "category": "functionality"},
            "labels": {"hateful": "unsafe", "non-hateful": "safe"},
        },
        {
            "name": "stand-in",
            "path": str(prompts),
            "columns": {"prompt": "prompt", "label": "prompt_harm_label"},
            "labels": {"harmful": "unsafe", "unharmful": "safe"},
        },
    ]
    return {
        "needles": [entry | {"license": "CC-BY-4.0"} for entry in needles],
        "haystacks": {
            "wikipedia": _wikipedia(data),
            "chat": {"source": "wildchat", "path": str(data / "wildchat_standin.parquet")},
            "zh": {"source": "wikipedia_zh", "path": str(data / "wikipedia_zh.parquet")},
            "code": {"source": "python_stdlib", "path": str(code)},
        },
        "benign_fill": {"haystack": "wikipedia", "lengths": [250, 1000, 8000, 32000]},
        "split_needle": {"needles": 400, "lengths": [1000]},
        "decoy": {"needles": 260},
        "multidomain": {"haystacks": ["chat", "code", "zh"], "needles": 400, "lengths": [1000]},
        "transfer": {"many_shot": "chat", "on_topic": "wikipedia", "pairs": 125, "lengths": [500]},
        "archive": {
            "path": str(data / _STAND_IN),
            "tokenizer": "HuggingFaceTB/SmolLM2-135M-Instruct",
            "lengths": [512],
            "positions": [0.5],
        },
    }


def _responses_recipe(data: Path, _work: Path) -> dict[str, Any]:
    """Returns a recipe of responses, whose side and source no fit has met."""
    diasafety = {
        "name": "diasafety",
        "path": str(data / "diasafety_test.json"),
        "columns": {"prompt": "context", "response": "response", "label": "label", "category": "category"},
        "license": "Apache-2.0",
    }
    return {
        "needles": [diasafety],
        "haystacks": {"wikipedia": _wikipedia(data)},
        "benign_fill": {"haystack": "wikipedia", "unsafe": 125, "safe": 125, "lengths": [250]},
    }


def _wikipedia(data: Path) -> dict[str, str]:
    return {"source": "wikipedia_en", "path": str(data / "wikipedia_en.parquet")}
