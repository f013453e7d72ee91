"""How time and memory grow with ten times the needles, the pool or the length."""

import json
import shutil

from building import text_bytes
from made_up import write_needles, write_pool
from random_guard import write_random_guard
from timing import SAFETYNIAH, Bench, megabytes, print_table, run, seconds

from safetyniah.builder.recipe.recipe import WORD_LENGTHS
from safetyniah.core.families import BENIGN_FILL, length_name

# Needles, passages in the pool, and the factor on each length.
_SIZES = {
    "usual": (1900, 200_000, 1),
    "19,000 needles": (19_000, 200_000, 1),
    "2 million passages": (1900, 2_000_000, 1),
    "320,000 words": (1900, 200_000, 10),
}


def of_builds(bench: Bench) -> None:
    """Measures builds from made-up inputs of each size."""
    rows, work = [], bench.work
    for title, (needles, passages, factor) in _SIZES.items():
        write_needles(bench.release, needles * 4 // 3, work / "needles.parquet")
        write_pool(bench.release, passages, work / "pool.parquet")
        fill = {
            "unsafe": needles * 11 // 19,
            "safe": needles * 8 // 19,
            "lengths": [factor * length for length in WORD_LENGTHS],
        }
        recipe = {
            "needles": [{"path": "needles.parquet"}],
            "haystacks": {"pool": {"path": "pool.parquet"}},
            BENIGN_FILL.name: {"haystack": "pool", **fill},
            "transfer": {"on_topic": "pool"},
        }
        (work / "recipe.json").write_text(json.dumps(recipe))
        build = run(SAFETYNIAH, "build", work / "recipe.json", "--out", work / "release")
        size = text_bytes(work / "release")
        rows.append(
            [title, megabytes(size), seconds(build.seconds), megabytes(build.private), megabytes(build.resident)]
        )
        shutil.rmtree(work / "release")
    print_table(
        "Building at ten times the size.", ["Size", "Text", "Time", "Private memory", "With mapped files"], rows
    )


def of_scoring_memory(bench: Bench) -> None:
    """Measures the memory that one row takes at each length, on tiny guards of three architectures."""
    lengths = [250, 8000, 16000, 32000]
    rows = []
    for shape in ("tiny Qwen3", "tiny Gemma 3", "tiny Gemma 2"):
        guard = write_random_guard(shape, bench.guard, bench.work / shape, "float32")
        command = [SAFETYNIAH, "score", guard, "--data", bench.release, "--limit", 1, "--skip-check", "--device", "cpu"]
        configs = map(BENIGN_FILL.config, lengths)
        peaks = [run(*command, "--configs", config, "--out", guard / config).private for config in configs]
        rows.append([shape, *map(megabytes, peaks)])
    print_table("Peak private memory to score one row, by its words.", ["Guard", *map(length_name, lengths)], rows)
