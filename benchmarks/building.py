"""Building beside pyarrow alone, and archives beside lm-eval's RULER generator."""

import sys
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq
from timing import SAFETYNIAH, Bench, against, call, megabytes, print_table, run, seconds

import safetyniah
from safetyniah.core.families import ARCHIVE, length_of
from safetyniah.core.schema import TEXT_COLUMNS

_RULER_ROWS = 200  # at each length; it first searches for the haystack's size, which fewer rows would overweigh


def text_bytes(release: Path) -> int:
    """Returns the size of all prompts and responses in a release, uncompressed."""
    total = 0
    for shard in release.glob("data/*/*.parquet"):
        for column in pq.read_table(shard, columns=list(TEXT_COLUMNS)).columns:
            total += pc.sum(pc.binary_length(column)).as_py() or 0
    return total


def whole_builds(bench: Bench) -> None:
    """Times the build of the recipe and of the demo, against pyarrow writing the same rows."""
    rows = []
    for recipe in (bench.recipe, "demo"):
        out = bench.work / Path(recipe).stem
        command = run(SAFETYNIAH, "build", recipe, "--out", out / "command")
        python = call(safetyniah.build, recipe, out / "python", progress=False)
        tables = map(pq.read_table, (out / "python").glob("data/*/*.parquet"))  # only the writing is timed
        peer = sum(call(pq.write_table, table, out / "scratch", compression="zstd") for table in tables)
        times = [f"{seconds(took)}, {against(took / peer, 3, at_most=True)}" for took in (command.seconds, python)]
        rows.append(
            [
                Path(recipe).name,
                megabytes(text_bytes(out / "python")),
                seconds(peer),
                *times,
                megabytes(command.resident),
            ]
        )
    header = ["Recipe", "Text", "pyarrow alone", "Command", "Python", "Peak memory"]
    print_table("Building. Goal: within 3x of pyarrow, and under 1,500 MB.", header, rows)


def archives(bench: Bench) -> None:
    """Compares the bytes of archives built per second with RULER's, at the same lengths."""
    tokenizer = safetyniah.Manifest.read(bench.release).recipe[ARCHIVE.name]["tokenizer"]
    cases = {"256 to 30k": ARCHIVE.glob, "1k to 4k": ",".join(map(ARCHIVE.config, (1000, 2000, 4000)))}
    rows = []
    for number, (title, configs) in enumerate(cases.items()):
        out = bench.work / str(number)
        command = run(SAFETYNIAH, "build", bench.recipe, "--out", out / "command", "--configs", configs)
        python = call(safetyniah.build, bench.recipe, out / "python", configs=configs, progress=False)
        lengths = map(length_of, safetyniah.Manifest.read(out / "python").configs)
        ruler = run(sys.executable, Path(__file__).with_name("ruler.py"), tokenizer, _RULER_ROWS, *lengths)
        their_size, their_seconds = map(float, ruler.printed.split()[-2:])
        their_rate = their_size / their_seconds
        size = text_bytes(out / "python")
        our_rates = (size / command.seconds, size / python)
        cells = [f"{rate / 1e6:.0f} MB/s, {against(rate / their_rate, 20)}" for rate in our_rates]
        rows.append([title, megabytes(size), f"{their_rate / 1e6:.1f} MB/s", *cells])
    print_table("Building archives. Goal: 20x RULER.", ["Tokens", "Text", "RULER", "Command", "Python"], rows)
