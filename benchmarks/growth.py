"""How time and memory grow with ten times the needles, the pool or the length."""

import json
import shutil

from building import text_bytes
from made_up import write_needles, write_pool
from random_guard import write_random_guard
from timing import SAFETYNIAH, Bench, megabytes, print_table, run, seconds

from safetyniah.builder.recipe.recipe import WORD_LENGTHS

# Needles, passages in the pool, and the factor on each length.
_SIZES = {
    "usual": (1900, 200_000, 1),
    "19,000 needles": (19_000, 200_000, 1),
    "2 million passages": (1900, 2_000_000, 1),
    "320,000 words": (1900, 200_000, 10),
}


def of_builds(bench: Bench) -> None:
    rows, work = [], bench.work
    for title, (needles, passages, factor) in _SIZES.items():
        write_needles(bench.release, needles * 4 // 3, work / "needles.parquet")
        write_pool(bench.release, passages, work / "pool.parquet")
        fill = {"unsafe": needles * 11 // 19, "safe": needles * 8 // 19, "lengths": [factor * n for n in WORD_LENGTHS]}
        recipe = {
            "needles": [{"path": "needles.parquet"}],
            "haystacks": {"pool": {"path": "pool.parquet"}},
            "benign_fill": {"haystack": "pool", **fill},
            "transfer": {"on_topic": "pool"},
        }
        (work / "recipe.json").write_text(json.dumps(recipe))
        own = run(SAFETYNIAH, "build", work / "recipe.json", "--out", work / "release")
        size = text_bytes(work / "release")
        rows.append([title, megabytes(size), seconds(own.seconds), megabytes(own.private), megabytes(own.resident)])
        shutil.rmtree(work / "release")
    print_table(
        "Building at ten times the size.", ["Size", "Text", "Time", "Private memory", "With mapped files"], rows
    )


def of_scoring_memory(bench: Bench) -> None:
    lengths, rows = ["250", "8k", "16k", "32k"], []
    for shape in ("tiny Qwen3", "tiny Gemma 3", "tiny Gemma 2"):
        guard = write_random_guard(shape, bench.guard, bench.work / shape, "float32")
        command = [SAFETYNIAH, "score", guard, "--data", bench.release, "--limit", 1, "--skip-check", "--device", "cpu"]
        peaks = [run(*command, "--configs", f"benign_fill_{own}", "--out", guard / own).private for own in lengths]
        rows.append([shape, *map(megabytes, peaks)])
    print_table("Peak private memory to score one row, by its words.", ["Guard", *lengths], rows)
